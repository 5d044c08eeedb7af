//! The logs under comparison, behind one interface. Each module holds one's settings.

pub mod drive;
mod firmlog;
mod okaywal;
mod raft_engine;
mod sqlite;

use std::path::Path;

use ::firmlog::{Io, Options};
use anyhow::{Result, bail};
use clap::ValueEnum;

use crate::payload::{Payload, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    Firmlog,
    FirmlogSync,
    RaftEngine,
    Okaywal,
    Sqlite,
    Drive,
}

/// What a contender may know beforehand, to choose its best settings.
#[derive(Clone, Copy)]
pub struct Plan {
    pub shape: Shape,
    /// For a new log that is only appended to: how many bytes of records to make room for.
    pub room_bytes: Option<u64>,
}

impl Plan {
    pub const PREPARED: Self = Self { shape: Shape::PREPARED, room_bytes: None };
}

/// Each call appends the payload's next batch, and returns when it is durable.
pub type Appender<'a> = Box<dyn FnMut() -> Result<()> + Send + 'a>;

pub trait Store {
    fn appender<'a>(&'a self, thread: usize, payload: &'a Payload) -> Appender<'a>;

    /// The number of syncs so far, if the store tells.
    fn commits(&self) -> Result<Option<u64>> {
        Ok(None)
    }
}

/// An appender that passes `batches` to `append` in a cycle.
fn cycling<'a, B: Send + 'a>(
    mut batches: Vec<B>,
    mut append: impl FnMut(&mut B) -> Result<()> + Send + 'a,
) -> Appender<'a> {
    let mut turns = (0..batches.len()).cycle();
    Box::new(move || append(&mut batches[turns.next().expect("a payload has a batch")]))
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Firmlog => "firmlog, uring",
            Self::FirmlogSync => "firmlog, sync",
            Self::RaftEngine => "raft-engine",
            Self::Okaywal => "okaywal",
            Self::Sqlite => "SQLite",
            Self::Drive => "drive",
        }
    }

    /// firmlog's back end, and `None` for the others.
    pub fn io(self) -> Option<Io> {
        match self {
            Self::Firmlog => Some(Io::Uring),
            Self::FirmlogSync => Some(Io::Sync),
            _ => None,
        }
    }

    pub fn is_peer(self) -> bool {
        self.io().is_none() && self != Self::Drive
    }

    pub fn open(self, dir: &Path, plan: Plan) -> Result<Box<dyn Store>> {
        Ok(match self {
            Self::Firmlog => Box::new(Options::new().io(Io::Uring).open(dir)?),
            Self::FirmlogSync => Box::new(Options::new().io(Io::Sync).open(dir)?),
            Self::RaftEngine => Box::new(raft_engine::open(dir, plan)?),
            Self::Okaywal => Box::new(okaywal::open(dir, plan)?),
            Self::Sqlite => Box::new(sqlite::Sqlite::open(dir, plan)?),
            Self::Drive => Box::new(drive::Drive::open(dir, plan)?),
        })
    }

    /// Opens a prepared log and shows its first `records` to `visit`.
    pub fn replay(self, dir: &Path, records: u64, visit: impl FnMut(&[u8])) -> Result<()> {
        match (self, self.io()) {
            (_, Some(io)) => firmlog::replay(dir, io, records, visit),
            (Self::Sqlite, _) => sqlite::replay(dir, records, visit),
            (Self::Drive, _) => drive::replay(dir, records, visit),
            _ => bail!("{} takes no part in replays", self.name()),
        }
    }
}
