//! A real folder.

use std::fs::{self, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{self, OFlag, PosixFadviseAdvice};
use nix::sys::stat::Mode;
use nix::unistd::{self, UnlinkatFlags};

use super::linux_file::LinuxFile;
use super::{Access, Caching, Disk, File, Queue, backend};
use crate::sys::fork::PrivateFile;
use crate::{Error, Io, Result};

const FOLDER: OFlag = OFlag::O_RDONLY.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

pub struct LinuxDisk {
    path: PathBuf,
    /// Every name is resolved from here, so the host may change its working directory.
    folder: fs::File,
}

impl LinuxDisk {
    pub fn open(path: &Path, create: bool) -> Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(Error::InvalidArgument("the log's path is empty; name a folder".to_owned()));
        }
        if create && !path.exists() {
            fs::create_dir_all(path).map_err(|error| Error::allocating("create the folder", path, error))?;
        }
        match fs::OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(path) {
            Ok(folder) => Ok(Self { path: path.to_owned(), folder }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::NotFound { path: path.to_owned() })
            }
            Err(error) => Err(Error::io("open the folder", path, error)),
        }
    }

    fn open_with(&self, name: &str, flags: OFlag) -> io::Result<PrivateFile> {
        // A command run as root must not follow a link that the folder's owner has planted.
        let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW;
        PrivateFile::open(|| {
            loop {
                match fcntl::openat(&self.folder, name, flags, Mode::S_IRUSR | Mode::S_IWUSR) {
                    Err(Errno::EINTR) => {}
                    result => return Ok(result?),
                }
            }
        })
    }

    /// Creates `name` with the folder's owner, group and permissions, unless it exists.
    fn create(&self, name: &str) -> io::Result<()> {
        let file = match self.open_with(name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
            result => result?,
        };
        // In a sticky folder, such as /tmp, others may add files but not touch ours.
        self.pass_on_ownership(&file, |mode| {
            mode & if mode & libc::S_ISVTX == 0 { 0o666 } else { 0o644 } | 0o600
        })
    }

    /// Only root may give a file away, only a member may set its group, and some file systems know
    /// neither. The file is usable all the same.
    fn pass_on_ownership(&self, file: &fs::File, mode: impl FnOnce(u32) -> u32) -> io::Result<()> {
        let folder = self.folder.metadata()?;
        if fchown(file, Some(folder.uid()), Some(folder.gid())).is_err() {
            let _ = fchown(file, None, Some(folder.gid()));
        }
        let _ = file.set_permissions(Permissions::from_mode(mode(folder.mode())));
        Ok(())
    }
}

impl Disk for LinuxDisk {
    fn path(&self) -> &Path {
        &self.path
    }

    fn open(&self, name: &str, access: Access, caching: Caching) -> io::Result<Arc<dyn File>> {
        if access == Access::Create {
            self.create(name)?;
        }
        let flags = if access == Access::Read { OFlag::O_RDONLY } else { OFlag::O_RDWR };
        if caching == Caching::Direct {
            match self.open_with(name, flags | OFlag::O_DIRECT) {
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
                result => return Ok(Arc::new(LinuxFile::new(result?, true))),
            }
        }
        let file = self.open_with(name, flags)?;
        if caching == Caching::Direct && access != Access::Read {
            // After a failed sync the cache holds pages that the drive never got. Recovery must not see them.
            let _ = fcntl::posix_fadvise(&*file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
        }
        Ok(Arc::new(LinuxFile::new(file, false)))
    }

    fn subfolder(&self, name: &str, create: bool) -> io::Result<Box<dyn Disk>> {
        let open = || {
            fcntl::openat(&self.folder, name, FOLDER | OFlag::O_NOFOLLOW, Mode::empty()).map(fs::File::from)
        };
        let folder = match open() {
            Err(Errno::ENOENT) if create => {
                nix::sys::stat::mkdirat(&self.folder, name, Mode::S_IRWXU)
                    .or_else(|errno| if errno == Errno::EEXIST { Ok(()) } else { Err(errno) })?;
                let folder = open()?;
                self.pass_on_ownership(&folder, |mode| mode & 0o7777)?;
                folder
            }
            result => result?,
        };
        Ok(Box::new(Self { path: self.path.join(name), folder }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::openat(&self.folder, ".", FOLDER, Mode::empty())? {
            // A name that is not UTF-8 is not ours.
            names.extend(entry?.file_name().to_str().map(str::to_owned));
        }
        Ok(names)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(fcntl::renameat(&self.folder, from, &self.folder, to)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(unistd::unlinkat(&self.folder, name, UnlinkatFlags::NoRemoveDir)?)
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.folder.sync_all()
    }

    fn sync_ancestors(&self) -> io::Result<()> {
        let mut child = self.folder.metadata()?;
        let mut way_up = PathBuf::new();
        loop {
            way_up.push("..");
            let parent = match fcntl::openat(&self.folder, &way_up, FOLDER, Mode::empty()) {
                // A folder that we may not read cannot be synced by itself.
                Err(Errno::EACCES) => return Ok(unistd::syncfs(&self.folder)?),
                result => fs::File::from(result?),
            };
            let metadata = parent.metadata()?;
            if metadata.dev() != child.dev() || metadata.ino() == child.ino() {
                return Ok(());
            }
            parent.sync_all()?;
            child = metadata;
        }
    }

    fn queue(&self, io: Io) -> Result<(Box<dyn Queue>, String)> {
        backend::choose(io)
    }

    fn free_bytes(&self) -> Option<u64> {
        let volume = nix::sys::statvfs::fstatvfs(&self.folder).ok().filter(|volume| volume.blocks() > 0)?;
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
