//! What a `DIR|URL` argument names: a log, or an archive without its log.

use std::path::Path;

use firmlog::{Archive, Clock, Error, Log, ReadOptions, Reader, Result};

use crate::archiving;

pub enum Place {
    Log(Log),
    Archive(Archive),
}

impl Place {
    /// A folder without a log is taken for an archive.
    pub fn open(place: &Path, open_log: impl FnOnce(&Path) -> Result<Log>) -> Result<Self> {
        if !archiving::is_address(place) {
            match open_log(place) {
                Err(Error::NotFound { .. }) => {}
                opened => return opened.map(Self::Log),
            }
        }
        open_archive(place).map(Self::Archive)
    }

    /// Like `open`, for commands that are mostly given a log. A folder that holds neither is a missing log.
    pub fn find(place: &Path, open_log: impl FnOnce(&Path) -> Result<Log>) -> Result<Self> {
        if archiving::is_address(place) {
            return open_archive(place).map(Self::Archive);
        }
        let no_log = match open_log(place) {
            Err(error @ Error::NotFound { .. }) => error,
            opened => return opened.map(Self::Log),
        };
        match open_archive(place).and_then(|archive| archive.earliest_position().map(|_| archive)) {
            Err(Error::Archive { .. } | Error::InvalidArgument(_) | Error::TooLarge { .. }) => Err(no_log),
            opened => opened.map(Self::Archive),
        }
    }

    pub fn log(&self) -> Option<&Log> {
        if let Self::Log(log) = self { Some(log) } else { None }
    }

    pub fn read_with(&self, options: &ReadOptions) -> Result<Reader> {
        match self {
            Self::Log(log) => log.read_with(options),
            Self::Archive(archive) => archive.read_with(options),
        }
    }

    pub fn earliest_position(&self) -> Result<u64> {
        match self {
            Self::Log(log) => log.earliest_position(),
            Self::Archive(archive) => archive.earliest_position(),
        }
    }

    /// With `archived`, a log also searches its trimmed records.
    pub fn position_at(&self, when_ns: i64, clock: Clock, archived: bool) -> Result<u64> {
        match self {
            Self::Log(log) if archived => log.position_at_archived(when_ns, clock),
            Self::Log(log) => log.position_at(when_ns, clock),
            Self::Archive(archive) => archive.position_at(when_ns, clock),
        }
    }

    /// Whether `--archive` reaches further back.
    pub fn has_archive(&self) -> bool {
        self.log().is_some_and(|log| archiving::is_set(log).unwrap_or(false))
    }
}

fn open_archive(place: &Path) -> Result<Archive> {
    let complaint =
        || Error::InvalidArgument("there is no log there, and an archive's address must be UTF-8".into());
    Archive::open(place.to_str().ok_or_else(complaint)?, firmlog_archive::connect)
}
