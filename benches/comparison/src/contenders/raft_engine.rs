//! raft-engine: synced writes, recycled and prefilled files, no compression, a Raft group for each thread.

use std::path::Path;

use anyhow::{Context, Result};
use protobuf::well_known_types::BytesValue;
use raft_engine::{Config, Engine, LogBatch, MessageExt, ReadableSize};

use super::{Appender, Plan, Store, cycling};
use crate::payload::{Payload, Shape};

const INDEX_BYTES: usize = 8;

/// Entries must be protobuf messages that know their index. This is the leanest such message.
struct Indexed;

impl MessageExt for Indexed {
    type Entry = BytesValue;

    fn index(entry: &BytesValue) -> u64 {
        u64::from_le_bytes(*entry.value.first_chunk().expect("a record has room for its index"))
    }
}

pub fn open(dir: &Path, plan: Plan) -> Result<Engine> {
    let defaults = Config::default();
    let file_bytes = defaults.target_file_size.0;
    let engine = Engine::open(Config {
        dir: dir.to_str().context("raft-engine needs a UTF-8 path")?.into(),
        batch_compression_threshold: ReadableSize(0),
        enable_log_recycle: true,
        prefill_for_recycle: plan.room_bytes.is_some(),
        prefill_limit: plan.room_bytes.map(|bytes| ReadableSize((bytes / file_bytes + 2) * file_bytes)),
        ..defaults
    })?;
    if plan.room_bytes.is_some() {
        // A lead-in takes the log past its first file and into the recycled ones.
        let shape = Shape { threads: 1, batch_records: 1, record_bytes: 1 << 20 };
        let payload = Payload::new(shape, 0);
        let mut append = engine.appender(plan.shape.threads, &payload);
        (0..=file_bytes >> 20).try_for_each(|_| append())?;
    }
    Ok(engine)
}

impl Store for Engine {
    fn appender<'a>(&'a self, thread: usize, payload: &'a Payload) -> Appender<'a> {
        let group = thread as u64 + 1;
        let entry = |record: &&[u8]| BytesValue { value: record.to_vec(), ..BytesValue::default() };
        let batches = payload.batches().iter().map(|batch| batch.iter().map(entry).collect()).collect();
        let (mut index, mut batch) = (self.last_index(group).unwrap_or(0), LogBatch::default());
        cycling(batches, move |entries: &mut Vec<BytesValue>| {
            for entry in entries.iter_mut() {
                index += 1;
                entry.value[..INDEX_BYTES].copy_from_slice(&index.to_le_bytes());
            }
            batch.add_entries::<Indexed>(group, entries)?;
            Ok(self.write(&mut batch, true).map(drop)?)
        })
    }
}
