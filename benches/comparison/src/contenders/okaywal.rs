//! okaywal: one file, zeroed ahead, and no checkpoints. A batch is an entry and a record is a chunk.

use std::io;
use std::path::Path;

use anyhow::Result;
use okaywal::{Configuration, Entry, EntryId, LogManager, SegmentReader, WriteAheadLog};

use super::{Appender, Plan, Store, cycling};
use crate::payload::Payload;

/// Skips the entries that recovery finds.
#[derive(Debug)]
struct Manager;

impl LogManager for Manager {
    fn recover(&mut self, _: &mut Entry<'_>) -> io::Result<()> {
        Ok(())
    }

    fn checkpoint_to(&mut self, _: EntryId, _: &mut SegmentReader, _: &WriteAheadLog) -> io::Result<()> {
        Err(io::Error::other("checkpoints are off"))
    }
}

pub fn open(dir: &Path, plan: Plan) -> Result<WriteAheadLog> {
    let mut configuration =
        Configuration::default_for(dir).checkpoint_after_bytes(u64::MAX).buffer_bytes(1 << 20);
    if let Some(bytes) = plan.room_bytes {
        // An eighth more, for the framing.
        configuration = configuration.preallocate_bytes((bytes + bytes / 8).try_into()?);
    }
    Ok(configuration.open(Manager)?)
}

impl Store for WriteAheadLog {
    fn appender<'a>(&'a self, _thread: usize, payload: &'a Payload) -> Appender<'a> {
        cycling(payload.batches(), |batch| {
            let mut entry = self.begin_entry()?;
            batch.iter().try_for_each(|record| entry.write_chunk(record).map(drop))?;
            Ok(entry.commit().map(drop)?)
        })
    }
}
