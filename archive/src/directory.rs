//! A directory as a store, and what `LocalFileSystem` leaves to its caller.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

pub fn open(path: &Path, create: bool) -> io::Result<(Arc<dyn ObjectStore>, Guard)> {
    if create {
        fs::create_dir_all(path)?;
        // Whoever made them may not have lived to sync them. One that cannot be read was not made here.
        for folder in fs::canonicalize(path)?.ancestors().map_while(|folder| File::open(folder).ok()) {
            folder.sync_all().or_else(|error| match error.kind() {
                io::ErrorKind::InvalidInput | io::ErrorKind::ReadOnlyFilesystem => Ok(()),
                _ => Err(error),
            })?;
        }
    }
    let guard = Guard { identity: Arc::new(Mutex::new(identity(path)?)), path: fs::canonicalize(path)? };
    Ok((Arc::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true)), guard))
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => Ok((metadata.dev(), metadata.ino())),
        Ok(_) => Err(io::Error::other("it is not a directory")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(io::Error::other("there is no such directory; check the path, and that it is mounted"))
        }
        Err(error) => Err(error),
    }
}

#[derive(Clone)]
pub struct Guard {
    path: PathBuf,
    identity: Arc<Mutex<(u64, u64)>>,
}

impl Guard {
    /// In a directory that is gone, every object would look missing.
    pub fn check_exists(&self) -> io::Result<()> {
        identity(&self.path).map(drop)
    }

    /// Without this, an unmounted archive would be made anew on the drive below it. One failure is
    /// enough: after it the engine checks the chain's end before it writes again.
    pub fn before_create(&self) -> io::Result<()> {
        let now = identity(&self.path)?;
        if std::mem::replace(&mut *self.identity.lock().unwrap_or_else(PoisonError::into_inner), now) != now {
            return Err(io::Error::other("the directory was replaced or unmounted while in use"));
        }
        Ok(())
    }

    pub fn after_create(&self, name: &str, is_new: bool) -> io::Result<()> {
        if is_new {
            // As in a log's own folder, a command run as root locks nobody out.
            let (folder, object) = (fs::metadata(&self.path)?, self.path.join(name));
            let _ = File::open(&object).and_then(|file| {
                file.set_permissions(fs::Permissions::from_mode(folder.mode() & 0o444 | 0o600))
            });
            let _ = lchown(object, Some(folder.uid()), Some(folder.gid()));
        } else {
            // Its maker may have died between naming it and syncing the name.
            File::open(&self.path)?.sync_all()?;
        }
        // Uploads that were killed leave these behind, and none of them can win the name any more.
        let staged = |number| self.path.join(format!("{name}#{number}"));
        let _ = (1..).try_for_each(|number| fs::remove_file(staged(number)));
        Ok(())
    }
}
