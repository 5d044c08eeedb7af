//! The sign by which other processes know that an archiver runs on a cadence, and will answer their requests.

use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::core::store::live::LivePublisher;
use crate::format::envelope::Format;
use crate::format::names;
use crate::io::disk::{Access, Lock};

pub struct ArchiverSign {
    live: LivePublisher,
    /// A writer of firmlog 0.1 looks for the sign here.
    _control: Option<LogFile>,
}

impl ArchiverSign {
    /// `None` if another archiver shows it, or this process may not.
    pub fn show(folder: &Folder) -> Option<Self> {
        let live = LivePublisher::open(&*folder.disk)
            .ok()
            .filter(|live| live.try_sign(Lock::Archiver).unwrap_or(false))?;
        let control = (folder.format() == Format::One)
            .then(|| folder.open_file(names::CONTROL, Access::Write).ok())
            .flatten();
        Some(Self {
            live,
            _control: control.filter(|control| control.try_lock(Lock::Archiver).unwrap_or(false)),
        })
    }

    /// False once the file that carries it has been replaced.
    pub fn is_shown(&self) -> bool {
        self.live.is_current().unwrap_or(false)
    }
}
