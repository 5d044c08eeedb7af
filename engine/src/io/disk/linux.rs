//! A real folder.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Instant, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{self, OFlag, PosixFadviseAdvice};
use nix::sys::stat::Mode;
use nix::unistd::{self, UnlinkatFlags};

use super::linux_descriptor::Descriptor;
use super::linux_file::{self, LinuxFile};
use super::linux_sockets::LinuxSockets;
use super::sockets::Sockets;
use super::{Access, Caching, Disk, File, Home, Metadata, Queue, backend, ownership};
use crate::io::descriptor::above_standard;
use crate::io::fork::PrivateFile;
use crate::io::lock;
use crate::io::stat::stat;
use crate::io::thread;
use crate::{Error, Io, Result};

const FOLDER: OFlag = OFlag::O_RDONLY.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);
/// Direct I/O is aligned to this, and a torn write must harm nothing beyond it.
const ALIGNMENT_BYTES: usize = 4096;

pub struct LinuxDisk {
    path: PathBuf,
    /// The host may change its working directory.
    absolute_path: PathBuf,
    /// Every name is resolved from here.
    folder: Arc<Descriptor>,
    /// Whether this is the folder that the log was last written in. A log of format 1 does not say.
    is_home: Mutex<Option<bool>>,
    /// The files that [`Disk::close`] closes.
    opened: Mutex<Vec<Weak<LinuxFile>>>,
}

impl LinuxDisk {
    pub fn open(path: &Path, create: bool) -> Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(Error::InvalidArgument("the log's path is empty; name a folder".to_owned()));
        }
        let absolute_path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        if !path.exists() {
            check_not_an_address(path)?;
            if create {
                ownership::create_folders(&absolute_path)
                    .map_err(|error| Error::allocating("create the folder", path, error))?;
            }
        }
        match PrivateFile::open(|| Ok(fcntl::open(path, FOLDER, Mode::empty())?)) {
            Ok(folder) => Ok(Self::new(path.to_owned(), absolute_path, folder)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::NotFound { path: path.to_owned() })
            }
            Err(error) => Err(Error::io("open the folder", path, error)),
        }
    }

    fn new(path: PathBuf, absolute_path: PathBuf, folder: PrivateFile) -> Self {
        Self {
            path,
            absolute_path,
            folder: Arc::new(Descriptor::new(folder, None)),
            is_home: Mutex::default(),
            opened: Mutex::default(),
        }
    }

    fn folder_metadata(&self) -> io::Result<Metadata> {
        Ok(linux_file::metadata(self.folder.with(stat)?, false))
    }

    fn adopt(&self, file: PrivateFile, flags: OFlag) -> LinuxFile {
        let descriptor = Descriptor::new(file, Some((Arc::downgrade(&self.folder), flags)));
        LinuxFile::new(descriptor, flags.contains(OFlag::O_DIRECT))
    }

    /// Creates `name` with the folder's owner, group and permissions, unless it exists.
    fn create(&self, name: &str, for_writers: bool) -> io::Result<()> {
        let file = match self.folder.open_within(name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
            result => result?,
        };
        check_block_size(&file).inspect_err(|_| drop(self.remove(name)))?;
        ownership::pass_on_to_file(&self.folder.with(fs::File::metadata)?, &file, for_writers)
    }

    fn open_existing(&self, name: &str, access: Access, caching: Caching) -> io::Result<LinuxFile> {
        let flags = match access {
            Access::Read => OFlag::O_RDONLY,
            Access::Write | Access::Create | Access::Locks | Access::CreateForLocks => OFlag::O_RDWR,
        };
        if caching == Caching::Direct {
            match self.folder.open_within(name, flags | OFlag::O_DIRECT) {
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
                result => {
                    let file = result?;
                    return check_block_size(&file).map(|()| self.adopt(file, flags | OFlag::O_DIRECT));
                }
            }
        }
        let file = self.folder.open_within(name, flags)?;
        if caching == Caching::Direct && access != Access::Read {
            // After a failed sync the cache holds pages that the drive never got. Recovery must not see them.
            let _ = fcntl::posix_fadvise(&*file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
        }
        Ok(self.adopt(file, flags))
    }

    /// `cp -al` fills another folder with the very files of the log, and writing to them there would change
    /// the log. Where the log does not name its own folder, a file that is older than this one gives it away.
    fn check_not_borrowed(&self, file: &LinuxFile) -> io::Result<()> {
        let (file, is_home) = (file.metadata()?, *lock(&self.is_home));
        let is_older =
            || Ok::<_, io::Error>(file.born_ns.is_some() && file.born_ns < self.folder_metadata()?.born_ns);
        if file.links > 1 && is_home.map_or_else(is_older, |is_home| Ok(!is_home))? {
            let cause = "it is a hard link to another log's file, so this folder can only be read; to change it, \
                         remove the other links, or first copy it with `cp -a --reflink=never`";
            return Err(io::Error::new(io::ErrorKind::ReadOnlyFilesystem, cause));
        }
        Ok(())
    }
}

/// `s3://bucket/log` would otherwise make a folder named `s3:`. Some callers fold the two slashes into one.
fn check_not_an_address(path: &Path) -> Result<()> {
    let is_scheme =
        |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match path.to_string_lossy().split_once(":/") {
        Some((scheme, _)) if is_scheme(scheme) => Err(Error::InvalidArgument(format!(
            "a log lives in a local folder, and \"{scheme}://...\" is an address; name a folder, and set an \
             archive to copy its records to S3"
        ))),
        _ => Ok(()),
    }
}

fn check_block_size(file: &fs::File) -> io::Result<()> {
    match stat(file)?.direct_alignment_bytes.unwrap_or(0) {
        ..=ALIGNMENT_BYTES => Ok(()),
        bytes => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!(
                "the drive has blocks of {} KiB, so a torn write could harm acknowledged records next to it; \
                 use a drive with blocks of 4 KiB or less",
                bytes >> 10
            ),
        )),
    }
}

impl Disk for LinuxDisk {
    fn path(&self) -> &Path {
        &self.path
    }

    fn open(&self, name: &str, access: Access, caching: Caching) -> io::Result<Arc<dyn File>> {
        if let Access::Create | Access::CreateForLocks = access {
            self.create(name, access == Access::CreateForLocks)?;
        }
        let file = Arc::new(self.open_existing(name, access, caching)?);
        if access != Access::Read {
            self.check_not_borrowed(&file)?;
        }
        // The others may have writes in flight, and are closed by the work that opened them.
        if access == Access::Read || access == Access::Write && caching == Caching::Cached {
            let mut opened = lock(&self.opened);
            if opened.len() == opened.capacity() {
                opened.retain(|file| file.strong_count() > 0);
            }
            opened.push(Arc::downgrade(&file));
        }
        Ok(file)
    }

    fn subfolder(&self, name: &str, create: bool) -> io::Result<Box<dyn Disk>> {
        let subfolder = match self.folder.open_within(name, FOLDER) {
            Err(error) if create && error.kind() == io::ErrorKind::NotFound => {
                self.folder.with(|folder| match nix::sys::stat::mkdirat(folder, name, Mode::S_IRWXU) {
                    Ok(()) | Err(Errno::EEXIST) => Ok(()),
                    Err(errno) => Err(errno.into()),
                })?;
                let subfolder = self.folder.open_within(name, FOLDER)?;
                ownership::pass_on_to_subfolder(&self.folder.with(fs::File::metadata)?, &subfolder)?;
                subfolder
            }
            result => result?,
        };
        let subfolder = Self::new(self.path.join(name), self.absolute_path.join(name), subfolder);
        Ok(Box::new(Self { is_home: Mutex::new(*lock(&self.is_home)), ..subfolder }))
    }

    fn duplicate(&self) -> io::Result<Box<dyn Disk>> {
        let folder = self.folder.open_within(".", FOLDER)?;
        Ok(Box::new(Self::new(self.path.clone(), self.absolute_path.clone(), folder)))
    }

    fn sockets(&self) -> io::Result<Arc<dyn Sockets>> {
        Ok(Arc::new(LinuxSockets::new(self.folder.clone())?))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in self
            .folder
            .with(|folder| above_standard(|| Ok(Dir::openat(folder, ".", FOLDER, Mode::empty())?)))?
        {
            // A name that is not UTF-8 is not ours.
            names.extend(entry?.file_name().to_str().map(str::to_owned));
        }
        Ok(names)
    }

    fn length(&self, name: &str) -> io::Result<u64> {
        let stat =
            |folder: &fs::File| nix::sys::stat::fstatat(folder, name, fcntl::AtFlags::AT_SYMLINK_NOFOLLOW);
        self.folder.with(|folder| Ok(stat(folder)?.st_size as u64))
    }

    fn home(&self) -> io::Result<Home> {
        let path = crc32c::crc32c(fs::canonicalize(&self.absolute_path)?.as_os_str().as_encoded_bytes());
        Ok(Home { folder: self.folder_metadata()?.identity, path: path.into() })
    }

    fn note_home(&self, home: Home) {
        *lock(&self.is_home) = self.folder_metadata().ok().map(|folder| folder.identity == home.folder);
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.folder.with(|folder| Ok(fcntl::renameat(folder, from, folder, to)?))
    }

    fn link(&self, from: &str, to: &str) -> io::Result<bool> {
        self.folder.with(|folder| match unistd::linkat(folder, from, folder, to, fcntl::AtFlags::empty()) {
            Err(nix::errno::Errno::EPERM | nix::errno::Errno::EOPNOTSUPP | nix::errno::Errno::ENOSYS) => {
                Ok(false)
            }
            linked => Ok(linked.map(|()| true)?),
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.folder.with(|folder| Ok(unistd::unlinkat(folder, name, UnlinkatFlags::NoRemoveDir)?))
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.folder.with(fs::File::sync_all)
    }

    fn sync_ancestors(&self) -> io::Result<()> {
        let (mut child, mut way_up) = (self.folder.with(fs::File::metadata)?, String::from(".."));
        let mut ancestors = Vec::new();
        loop {
            let parent = match self.folder.open_within(&way_up, FOLDER) {
                // A folder that we may not read cannot be synced by itself.
                Err(error) if error.raw_os_error() == Some(libc::EACCES) => {
                    return self.folder.with(|folder| Ok(unistd::syncfs(folder)?));
                }
                result => result?,
            };
            let metadata = parent.metadata()?;
            if metadata.dev() != child.dev() || metadata.ino() == child.ino() {
                // Side by side, they cost one wait however deep the folder lies.
                return thread::side_by_side(&ancestors, thread::Width::Full, |folder: &PrivateFile| {
                    folder.sync_all()
                })
                .into_iter()
                .collect();
            }
            ancestors.push(parent);
            (child, way_up) = (metadata, way_up + "/..");
        }
    }

    fn is_displaced_by(&self, name: &str) -> bool {
        let place = |folder: io::Result<fs::Metadata>| folder.ok().map(|folder| (folder.dev(), folder.ino()));
        let places =
            place(fs::metadata(&self.absolute_path)).zip(place(self.folder.with(fs::File::metadata)));
        places.is_some_and(|(there, here)| there != here) && self.absolute_path.join(name).exists()
    }

    fn close(&self) {
        self.folder.close();
        let opened = std::mem::take(&mut *lock(&self.opened));
        opened.iter().filter_map(Weak::upgrade).for_each(|file| file.close());
    }

    fn queue(&self, io: Io) -> Result<(Box<dyn Queue>, String)> {
        backend::choose(io)
    }

    fn free_bytes(&self) -> Option<u64> {
        let volume = self.folder.with(|folder| Ok(nix::sys::statvfs::fstatvfs(folder)?));
        let volume = volume.ok().filter(|volume| volume.blocks() > 0)?;
        Some(volume.blocks_available().saturating_mul(volume.fragment_size()))
    }

    fn now_ns(&self) -> i64 {
        now_ns()
    }

    fn random(&self) -> u64 {
        // SipHash under a key from the kernel. A forked child shares the key, hence the process id.
        RandomState::new().hash_one((std::process::id(), Instant::now()))
    }

    fn allows_threads(&self) -> bool {
        true
    }
}

pub fn now_ns() -> i64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since_epoch.as_nanos()).unwrap_or(i64::MAX)
}
