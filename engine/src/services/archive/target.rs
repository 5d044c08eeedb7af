//! The folder that a restore fills. It holds no log until its very last step.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::core::commit::encode::builder::name_segments;
use crate::core::store::file::LogFile;
use crate::core::store::locks;
use crate::core::upkeep::create::{self, NewLog};
use crate::format::names;
use crate::io::disk::linux::LinuxDisk;
use crate::io::disk::{Access, Caching, Disk, Lock};
use crate::options::DEFAULT_LOCK_TIMEOUT;
use crate::services::consumers::transfer;
use crate::{Error, Result};

pub struct Target {
    disk: Box<dyn Disk>,
    /// Where the folder goes in the end, if it is being filled under another name.
    destination: Option<PathBuf>,
    /// It keeps other restores out by its lock, and new logs by its name.
    _marker: LogFile,
}

impl Target {
    /// A folder that does not exist yet is filled beside its place, so that even a kill leaves nothing there.
    pub fn open(path: &Path) -> Result<Self> {
        let Some(name) = path.file_name().filter(|_| fs::symlink_metadata(path).is_err()) else {
            return Self::claim(Box::new(LinuxDisk::open(path, true)?), None);
        };
        let hidden: OsString = [".".as_ref(), name, ".restoring".as_ref()].into_iter().collect();
        Self::claim(Box::new(LinuxDisk::open(&path.with_file_name(hidden), true)?), Some(path.to_owned()))
    }

    /// Refuses what [`Target::open`] would, and creates nothing.
    pub fn check(path: &Path) -> Result<()> {
        if path.exists() { check_vacant(&LinuxDisk::open(path, false)?) } else { Ok(()) }
    }

    pub fn claim(disk: Box<dyn Disk>, destination: Option<PathBuf>) -> Result<Self> {
        let check = || match &destination {
            Some(path) if path.exists() => Err(occupied(path)),
            Some(_) => Ok(()),
            None => check_vacant(&*disk),
        };
        check()?;
        let marker = LogFile::open(&*disk, names::RESTORING, Access::Create, Caching::Cached)?;
        locks::acquire(&marker, Lock::Writer, DEFAULT_LOCK_TIMEOUT)?;
        // The restore that had the lock may have finished.
        check()?;
        let target = Self { disk, destination, _marker: marker };
        target.clear();
        target.sync()?;
        Ok(target)
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    /// Turns the built segments into a log. `describe` is told the new control file's identity.
    pub fn finish(&self, built: &[u64], describe: impl FnOnce(u64) -> NewLog) -> Result<()> {
        let is_ours = create::create(self.disk(), |identity| {
            name_segments(self.disk(), built, || Ok(()))?;
            self.sync().map(|()| describe(identity))
        })?;
        if !is_ours {
            return Err(occupied(self.disk.path()));
        }
        self.sync()?;
        if let Some(path) = &self.destination {
            // This fails if something has taken the place meanwhile.
            fs::rename(self.disk.path(), path).map_err(|error| Error::allocating("create", path, error))?;
        }
        let _ = self.disk.remove(names::RESTORING);
        self.sync()?;
        self.disk
            .sync_ancestors()
            .map_err(|error| Error::io("sync the folders above", self.disk.path(), error))
    }

    /// Leaves things as they were before the restore.
    pub fn abandon(self) {
        let has_moved = self.destination.is_some() && !self.disk.path().exists();
        if has_moved {
            return;
        }
        self.clear();
        if self.sync().is_ok() {
            let _ = self.disk.remove(names::RESTORING);
        }
        if self.destination.is_some() {
            let _ = [&self.disk.path().join(names::CONSUMERS), self.disk.path()].map(fs::remove_dir);
        }
    }

    /// Removes what a restore has written, unless that is a log in its final place.
    pub fn clear(&self) {
        let names = self.disk.list().unwrap_or_default();
        let is_log = self.destination.is_none() && names.iter().any(|name| name == names::CONTROL);
        for name in &names {
            let is_of_log = names::parse_segment(name).is_some()
                || names::parse_id_table(name).is_some()
                || [names::CONTROL, names::NEW_CONTROL, names::LIVE, names::LOCK].contains(&name.as_str());
            if names::parse_new_segment(name).is_some() || is_of_log && !is_log {
                let _ = self.disk.remove(name);
            }
        }
        if !is_log {
            transfer::remove_all(self.disk());
        }
    }

    fn sync(&self) -> Result<()> {
        self.disk.sync_folder().map_err(|error| Error::io("sync", self.disk.path(), error))
    }
}

/// Segments without a control file may be all that is left of somebody's log.
fn check_vacant(disk: &dyn Disk) -> Result<()> {
    let names = disk.list().map_err(|error| Error::io("list", disk.path(), error))?;
    let has = |wanted| names.iter().any(|name| name == wanted);
    let has_segments = names.iter().any(|name| names::parse_segment(name).is_some());
    if has(names::CONTROL) || has_segments && !has(names::RESTORING) {
        Err(occupied(disk.path()))
    } else {
        Ok(())
    }
}

fn occupied(path: &Path) -> Error {
    Error::Exists { path: path.to_owned() }
}
