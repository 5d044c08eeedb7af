//! Finding a log, or making one. A log exists from the moment its control file has its name.

use super::file::{LogFile, unless_missing};
use super::folder::list_segments;
use super::live::LivePublisher;
use super::locks;
use super::two_copies::TwoCopyValue;
use crate::format::control::{self, Control};
use crate::format::names;
use crate::io::disk::{Access, Buffer, Caching, Disk, Lock};
use crate::{Error, LogId, Result};

pub fn open_control(disk: &dyn Disk, may_create: bool) -> Result<LogFile> {
    if let Some(control) = find(disk, names::CONTROL)? {
        return Ok(control);
    }
    let check_no_restore = || match find(disk, names::RESTORING)? {
        None => Ok(()),
        Some(_) if !may_create => Err(Error::NotFound { path: disk.path().to_owned() }),
        Some(_) => Err(Error::InvalidArgument(format!(
            "a restore into {:?} is running or was interrupted; let it finish, or run it again",
            disk.path()
        ))),
    };
    check_no_restore()?;
    let has_segments = !list_segments(disk)?.is_empty();
    if may_create && !has_segments {
        create(disk, |_| check_no_restore().map(|()| Control::new(new_id(disk))))?;
    }
    find(disk, names::CONTROL)?.ok_or_else(|| match has_segments {
        false => Error::NotFound { path: disk.path().to_owned() },
        true => Error::Corrupt {
            path: disk.path().join(names::CONTROL),
            positions: 0..0,
            cause: "it is missing, yet the folder holds segments; restore the folder from a backup"
                .to_owned(),
        },
    })
}

pub fn new_id(disk: &dyn Disk) -> LogId {
    LogId(((u128::from(disk.random()) << 64) | u128::from(disk.random())).to_be_bytes())
}

/// False if another process was first. Otherwise `control` runs while no other can be, and is told
/// the identity of the file.
pub fn create(disk: &dyn Disk, control: impl FnOnce(u64) -> Result<Control>) -> Result<bool> {
    // It can be gone again before it is open, if another process has just given it its name.
    let new = unless_missing(LogFile::open(disk, names::NEW_CONTROL, Access::Create, Caching::Direct))?;
    let Some(new) = new else { return Ok(false) };
    locks::acquire(&new, Lock::Maintenance)?;
    if find(disk, names::CONTROL)?.is_some() {
        let _ = disk.remove(names::NEW_CONTROL);
        return Ok(false);
    }
    let filled = fill_and_name(disk, &new, &control(new.metadata()?.identity)?);
    // Removing it could let a second creator rename a third one's half-made file.
    if matches!(filled, Err(Error::NoSpace { .. })) {
        new.shrink(0)?;
    }
    filled.map(|()| true)
}

fn find(disk: &dyn Disk, name: &str) -> Result<Option<LogFile>> {
    unless_missing(LogFile::open(disk, name, Access::Read, Caching::Direct))
}

fn fill_and_name(disk: &dyn Disk, new: &LogFile, control: &Control) -> Result<()> {
    // Every block is written now, so that no later change of it needs free space.
    let zeros = Buffer::new(control::FILE_BYTES).map_err(|error| new.failed("get memory for", error))?;
    new.allocate(control::FILE_BYTES as u64)?;
    new.write_new(&zeros, 0)?;

    let mut value = Vec::new();
    control.encode(&mut value);
    TwoCopyValue::blank(control::MAGIC, control::COPY_BYTES).store(new, &value)?;
    // It is there from the start, so that an operator can open it to those who may only read the log.
    // Unsynced, on ext4 without a journal, it can come back with the entries of a folder that was removed.
    disk.subfolder(names::CONSUMERS, true)
        .and_then(|consumers| consumers.sync_folder())
        .map_err(|error| Error::allocating("create", &disk.path().join(names::CONSUMERS), error))?;
    // A live state from an earlier attempt may look complete and not be durable.
    let _ = disk.remove(names::LIVE);
    LivePublisher::open(disk)?.set_generation(disk.random(), true)?;

    disk.rename(names::NEW_CONTROL, names::CONTROL)
        .map_err(|error| Error::allocating("rename", &new.path, error))?;
    disk.sync_folder().map_err(|error| Error::io("sync", disk.path(), error))
}
