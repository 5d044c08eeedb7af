//! The handle's calls that copy the log.

use std::ops::ControlFlow;
use std::path::Path;

use super::Log;
use crate::services::backup::{backup, place};
use crate::services::pace::pace;
use crate::{BackupReport, Progress, Result};

impl Log {
    /// Copies the log into the folder `path`, which must not hold one. Any mode will do. It only reads the log and
    /// takes no lock on it, so it holds up no writer, trim or consumer.
    ///
    /// The copy is a log of its own, and durable when this returns. It has every record that was acknowledged before
    /// the call, unless a trim has removed that since, and the marks, ids, settings, consumers and groups. It has a
    /// new id, no archive, and its retention paused. A failure or a crash leaves a whole copy or none.
    ///
    /// Damage to anything that the copy needs is [`Error::Corrupt`](crate::Error::Corrupt).
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<BackupReport> {
        self.backup_with(path, |_| ControlFlow::Continue(()))
    }

    /// Like [`Log::backup`]. `progress` is called about every 256 KiB, and can end the backup with
    /// [`Error::Interrupted`](crate::Error::Interrupted).
    pub fn backup_with(
        &self,
        path: impl AsRef<Path>,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<BackupReport> {
        let folder = &self.views.folder;
        folder.check_running()?;
        backup(folder, place::claim(folder, path.as_ref())?, &mut pace(progress))
    }

    /// Backs up onto a disk of the caller's making.
    #[cfg(feature = "simulation")]
    pub fn backup_simulated(
        &self,
        disk: Box<dyn crate::io::disk::Disk>,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<BackupReport> {
        let folder = &self.views.folder;
        folder.check_running()?;
        backup(folder, crate::services::archive::target::Target::claim(disk, None)?, &mut pace(progress))
    }
}
