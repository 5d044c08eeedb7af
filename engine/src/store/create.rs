//! Finding a log, or making one. A log exists from the moment its control file has its name.

use super::board::Publisher;
use super::cell::Cell;
use super::folder::list_segments;
use super::locks;
use super::named::{Named, unless_missing};
use crate::disk::{Access, Buffer, Caching, Disk, Lock};
use crate::format::control::{self, Control};
use crate::format::names;
use crate::{Error, LogId, Result};

pub fn open_control(disk: &dyn Disk, create: bool) -> Result<Named> {
    let find = || unless_missing(Named::open(disk, names::CONTROL, Access::Read, Caching::Direct));
    if let Some(control) = find()? {
        return Ok(control);
    }
    let has_segments = !list_segments(disk)?.is_empty();
    // It can be gone again before it is open, if another process has just given it its name.
    let new = || unless_missing(Named::open(disk, names::NEW_CONTROL, Access::Create, Caching::Direct));
    if create
        && !has_segments
        && let Some(new) = new()?
    {
        locks::acquire(&new, Lock::Maintenance)?;
        if find()?.is_some() {
            // Another process was first.
            let _ = disk.remove(names::NEW_CONTROL);
        } else if let Err(error) = fill_and_name(disk, &new) {
            // Removing it could let a second creator rename a third one's half-made file.
            if matches!(error, Error::NoSpace { .. }) {
                new.shrink(0)?;
            }
            return Err(error);
        }
    }
    find()?.ok_or_else(|| match has_segments {
        false => Error::NotFound { path: disk.path().to_owned() },
        true => Error::Corrupt {
            path: disk.path().join(names::CONTROL),
            positions: 0..0,
            cause: "it is missing, yet the folder holds segments; restore the folder from a backup"
                .to_owned(),
        },
    })
}

fn fill_and_name(disk: &dyn Disk, new: &Named) -> Result<()> {
    // Every block is written now, so that no later change of it needs free space.
    let zeros = Buffer::new(control::FILE_BYTES).map_err(|error| new.failed("get memory for", error))?;
    new.allocate(control::FILE_BYTES as u64)?;
    new.write_new(&zeros, 0)?;

    let id = (u128::from(disk.random()) << 64) | u128::from(disk.random());
    let mut value = Vec::new();
    Control::new(LogId(id.to_be_bytes())).encode(&mut value);
    Cell::blank(control::MAGIC, control::COPY_BYTES).store(new, &value)?;
    // It is there from the start, so that an operator can open it to those who may only read the log.
    disk.subfolder(names::CONSUMERS, true)
        .map_err(|error| Error::allocating("create", &disk.path().join(names::CONSUMERS), error))?;
    // A board from an earlier attempt may look complete and not be durable.
    let _ = disk.remove(names::BOARD);
    Publisher::open(disk)?.set_generation(disk.random(), true)?;

    disk.rename(names::NEW_CONTROL, names::CONTROL)
        .map_err(|error| Error::allocating("rename", &new.path, error))?;
    disk.sync_folder().map_err(|error| Error::io("sync", disk.path(), error))
}
