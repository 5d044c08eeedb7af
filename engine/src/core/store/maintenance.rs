//! The right to change the control file. It is apart from the writer's lock and held briefly, so
//! an operator can trim beside a running service.

use super::file::LogFile;
use super::folder::Folder;
use super::live::LivePublisher;
use super::locks;
use super::two_copies::TwoCopyValue;
use crate::format::control::{self, Control};
use crate::format::names;
use crate::io::disk::{Access, Lock};
use crate::{Error, Result};

pub struct Maintenance<'a> {
    pub folder: &'a Folder,
    /// Change it, then call [`Maintenance::store`].
    pub control: Control,
    /// The control file, opened for this occasion, so that the lock excludes other threads too.
    pub file: LogFile,
    pub live: LivePublisher,
    cell: TwoCopyValue,
}

impl<'a> Maintenance<'a> {
    /// Takes the lock, and finishes an update that was interrupted, so `control` is durable.
    pub fn begin(folder: &'a Folder) -> Result<Self> {
        folder.check_running().and_then(|()| folder.check_names())?;
        let file = folder.open_file(names::CONTROL, Access::Write)?;
        locks::acquire(&file, Lock::Maintenance)?;
        // The holder before us may have been another thread of this handle, and may have failed.
        folder.check_running()?;
        let cell = TwoCopyValue::load(&file, control::MAGIC, control::COPY_BYTES)?;
        let control = folder.decode_control(cell.newest())?;
        let mut maintenance = Self { folder, control, file, live: LivePublisher::open(&*folder.disk)?, cell };
        if !maintenance.cell.is_settled() || !maintenance.live.glance()?.is_settled() {
            maintenance.store()?;
        }
        Ok(maintenance)
    }

    /// Makes `control` durable.
    pub fn store(&mut self) -> Result<()> {
        let mut value = Vec::new();
        self.control.encode(&mut value);
        let mut store = || -> Result<(), Error> {
            self.live.set_generation(self.folder.disk.random(), false)?;
            self.cell.store(&self.file, &value)?;
            self.live.set_generation(self.folder.disk.random(), true)
        };
        self.folder.vital(store())
    }
}
