//! okaywal: one file, zeroed ahead, and no checkpoints. A batch is an entry and a record is a chunk.

use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use okaywal::{Configuration, Entry, EntryId, LogManager, ReadChunkResult, SegmentReader, WriteAheadLog};

use super::{Appender, Plan, Replay, Store, cycling};
use crate::payload::{Digest, Payload};

/// Opening is the only way to read the whole log, so recovery does the replay.
#[derive(Debug, Default)]
struct Replayer {
    records: u64,
    digest: Arc<Mutex<Digest>>,
    record: Vec<u8>,
}

impl LogManager for Replayer {
    fn recover(&mut self, entry: &mut Entry<'_>) -> io::Result<()> {
        let mut digest = self.digest.lock().expect("nobody panicked");
        while digest.records < self.records {
            let ReadChunkResult::Chunk(mut chunk) = entry.read_chunk()? else { break };
            self.record.resize(chunk.bytes_remaining() as usize, 0);
            chunk.read_exact(&mut self.record)?;
            if !chunk.check_crc()? {
                return Err(io::Error::other("a checksum is wrong"));
            }
            digest.add(&self.record);
        }
        Ok(())
    }

    fn checkpoint_to(&mut self, _: EntryId, _: &mut SegmentReader, _: &WriteAheadLog) -> io::Result<()> {
        Err(io::Error::other("checkpoints are off"))
    }
}

fn configuration(dir: &Path) -> Configuration {
    Configuration::default_for(dir).checkpoint_after_bytes(u64::MAX).buffer_bytes(1 << 20)
}

pub fn open(dir: &Path, plan: Plan) -> Result<WriteAheadLog> {
    let mut configuration = configuration(dir);
    if let Some(bytes) = plan.room_bytes {
        // An eighth more, for the framing.
        configuration = configuration.preallocate_bytes((bytes + bytes / 8).try_into()?);
    }
    Ok(configuration.open(Replayer::default())?)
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

pub fn replay(dir: &Path, records: u64) -> Result<Replay> {
    let digest = Arc::<Mutex<Digest>>::default();
    let log = configuration(dir).open(Replayer { records, digest: digest.clone(), record: Vec::new() })?;
    let digest = *digest.lock().expect("nobody panicked");
    Ok((digest, Box::new(log)))
}
