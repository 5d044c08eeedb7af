//! What the commands that reach an archive share.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use firmlog::{Archive, ArchiveStatus, Error, Log, Mode, Options};

use crate::failure::{Failure, Result};
use crate::terminal::{self, quoted};

/// Options for a handle that can reach its archive. It connects only when it needs to.
pub fn options(mode: Mode) -> Options {
    Options::new().mode(mode).connector(firmlog_archive::connect)
}

pub fn open(url: &str) -> Result<Archive> {
    Ok(Archive::open(url, firmlog_archive::connect)?)
}

/// Whether the path starts like a URL. A folder with such a name can be written as `./s3://x`.
pub fn is_address(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    memchr::memmem::find(bytes, b"://").is_some_and(|scheme_bytes| !bytes[..scheme_bytes].contains(&b'/'))
}

pub fn is_set(log: &Log) -> Result<bool> {
    match log.archive_status() {
        Err(Error::Fenced { .. }) => Ok(true),
        archive => Ok(archive?.is_some()),
    }
}

pub fn require(log: &Log, dir: &Path) -> Result<()> {
    if is_set(log)? { Ok(()) } else { Err(missing(dir)) }
}

pub fn missing(dir: &Path) -> Failure {
    Failure::usage(format!("the log has no archive; to give it one: firmlog archive set {} URL", quoted(dir)))
}

/// Says when folds start to fail and when they recover, and nothing about the retries in between.
#[derive(Default)]
pub struct FoldWatch {
    is_failing: bool,
}

impl FoldWatch {
    pub fn tell_changes(&mut self, archive: &ArchiveStatus) {
        let was_failing = std::mem::replace(&mut self.is_failing, archive.last_error.is_some());
        match &archive.last_error {
            Some(error) if !was_failing => terminal::note(format!("the last fold failed: {error}; retrying")),
            None if was_failing => terminal::note(format!(
                "folds work again; the archive ends at position {}",
                archive.archived_position
            )),
            _ => {}
        }
    }
}
