//! The objects of a directory, one file each.
//!
//! An upload writes and syncs a *staged* file, `NAME#NUMBER`, and then makes a hard link from `NAME` to
//! it. The link fails if the name is taken, so exactly one upload wins. The number is random, so an
//! upload never links a file that another one staged.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};
use std::time::SystemTime;

use nix::errno::Errno;

use super::ownership;
use crate::host;

pub struct Files {
    path: PathBuf,
    /// The directory's device and inode at the last upload.
    identity: Mutex<(u64, u64)>,
    /// Looking for leftovers reads the whole directory, so only a client's first upload does it.
    sweep: Once,
}

/// An object that is written, but not synced or named.
pub struct Staged {
    file: File,
    path: Temporary,
    name: String,
}

/// A file that is removed when this is dropped.
struct Temporary(PathBuf);

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Files {
    pub fn open(path: &Path) -> io::Result<Self> {
        let identity = Mutex::new(identity(&examine(path)?));
        Ok(Self { path: fs::canonicalize(path)?, identity, sweep: Once::new() })
    }

    /// Comes before every request. In a directory that is gone, every object would look missing.
    pub fn check_ready(&self) -> io::Result<()> {
        host::occupy_closed_streams().and_then(|()| examine(&self.path).map(drop))
    }

    /// It leaves the sync to `publish`. Made ahead of time, that would hold up the small syncs of the upload before.
    pub fn stage(&self, name: String, bytes: Vec<u8>) -> io::Result<Staged> {
        let folder = self.check_not_replaced()?;
        // A forked process inherits the hasher's keys, so the keys alone would not do.
        let number = RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        let path = self.path.join(format!("{name}#{number}"));
        let failed = |error| explain(&format!("write {name}"), error);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path).map_err(failed)?;
        ownership::adopt_object(&file, &folder);
        let mut staged = Staged { file, path: Temporary(path), name: name.clone() };
        staged.file.write_all(&bytes).map(|()| staged).map_err(failed)
    }

    /// False if the name is taken.
    pub fn publish(&self, Staged { file, path, name }: Staged) -> io::Result<bool> {
        host::occupy_closed_streams()?;
        file.sync_all().map_err(|error| explain(&format!("write {name}"), error))?;
        drop(file);
        let is_new = self.link(&path.0, &name)?;
        drop(path);
        // The loser syncs too: the winner may have died between making the name and syncing it.
        self.sync()?;
        self.sweep.call_once(|| self.remove_leftovers());
        Ok(is_new)
    }

    /// Without this, an unmounted archive would be made anew on the drive below it. One failure is
    /// enough: after it the engine checks the chain's end before it writes again.
    fn check_not_replaced(&self) -> io::Result<Metadata> {
        let folder = examine(&self.path)?;
        let mut known = self.identity.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(&mut *known, identity(&folder)) != identity(&folder) {
            return Err(io::Error::other("the directory was replaced or unmounted while in use"));
        }
        Ok(folder)
    }

    /// False if the name is taken.
    fn link(&self, staged: &Path, name: &str) -> io::Result<bool> {
        let object = self.path.join(name);
        let Err(error) = fs::hard_link(staged, &object) else { return Ok(true) };
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::EEXIST) => Ok(false),
            // Another client saw that this upload had lost, and removed the staged file as a leftover.
            Some(Errno::ENOENT) if object.exists() => Ok(false),
            Some(Errno::EPERM | Errno::EOPNOTSUPP | Errno::ENOSYS | Errno::EMLINK) => {
                Err(io::Error::other(format!(
                    "its file system refuses hard links, which an archive needs so that no object is ever \
                     overwritten: {error}; use a directory on ext4, XFS or NFS, or s3://bucket/prefix"
                )))
            }
            _ => Err(explain(&format!("write {name}"), error)),
        }
    }

    /// Killed uploads leave their staged files behind. Only those whose name is taken are removed,
    /// because any other may belong to an upload that is still running and can still win.
    fn remove_leftovers(&self) {
        for entry in fs::read_dir(&self.path).into_iter().flatten().map_while(Result::ok) {
            if entry
                .file_name()
                .to_str()
                .and_then(staged_for)
                .is_some_and(|name| self.path.join(name).exists())
            {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    pub fn get(&self, name: &str, max_bytes: usize) -> io::Result<Option<Vec<u8>>> {
        let failed = |error| explain(&format!("read {name}"), error);
        let Some(file) = unless_missing(File::open(self.path.join(name))).map_err(failed)? else {
            return Ok(None);
        };
        let (length, mut bytes) = (file.metadata().map_err(failed)?.len().min(max_bytes as u64), Vec::new());
        host::reserve(&mut bytes, length as usize, name)?;
        file.take(length).read_to_end(&mut bytes).map_err(failed)?;
        Ok(Some(bytes))
    }

    /// It never enters a folder, which may be `lost+found` or another log's archive.
    pub fn list(&self, found: impl Fn(String, u64)) -> io::Result<()> {
        let failed = |error| explain("list the directory", error);
        for entry in fs::read_dir(&self.path).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let name = entry.file_name().into_string().ok().filter(|name| staged_for(name).is_none());
            let (Some(name), Some(mut about)) = (name, unless_missing(entry.metadata()).map_err(failed)?)
            else {
                continue;
            };
            if about.is_symlink() {
                about = fs::metadata(entry.path()).unwrap_or(about);
            }
            if !about.is_dir() {
                found(name, about.len());
            }
        }
        Ok(())
    }

    pub fn delete(&self, names: &[String]) -> io::Result<()> {
        for name in names {
            unless_missing(fs::remove_file(self.path.join(name)))
                .map_err(|error| explain(&format!("remove {name}"), error))?;
        }
        // A prune relies on the order of its requests, so a power cut must not undo an earlier one.
        self.sync()
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.path)
            .and_then(|folder| folder.sync_all())
            .map_err(|error| explain("sync the directory", error))
    }
}

/// Whoever made the folders may not have lived to sync them. One that cannot be read was not made here.
pub fn sync_ancestors(path: &Path) -> io::Result<()> {
    for folder in fs::canonicalize(path)?.ancestors().map_while(|folder| File::open(folder).ok()) {
        folder.sync_all().or_else(|error| match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem => Ok(()),
            _ => Err(explain("sync the directory", error)),
        })?;
    }
    Ok(())
}

/// The name that a staged file is meant for. `None` for any other file.
fn staged_for(file_name: &str) -> Option<&str> {
    let (name, number) = file_name.rsplit_once('#')?;
    (!name.is_empty() && number.parse::<u64>().is_ok()).then_some(name)
}

fn examine(path: &Path) -> io::Result<Metadata> {
    match unless_missing(fs::metadata(path)).map_err(|error| explain("reach the directory", error))? {
        Some(metadata) if metadata.is_dir() => Ok(metadata),
        Some(_) => Err(io::Error::other("it is not a directory")),
        None => Err(io::Error::other("there is no such directory; check the path, and that it is mounted")),
    }
}

fn identity(folder: &Metadata) -> (u64, u64) {
    (folder.dev(), folder.ino())
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub fn explain(action: &str, error: io::Error) -> io::Error {
    let way_out = match error.kind() {
        ErrorKind::PermissionDenied => "; give this user access to the directory and its files",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; free space there, or prune the archive",
        ErrorKind::ReadOnlyFilesystem => "; mount it for writing",
        _ => "",
    };
    io::Error::new(error.kind(), format!("cannot {action}: {error}{way_out}"))
}
