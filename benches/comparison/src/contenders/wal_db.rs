//! wal-db: one file, and the group commit of its `sync`. It has no atomic batch, and cannot write room ahead.

use std::path::Path;

use anyhow::Result;
use wal_db::Wal;

use super::{Appender, Store, cycling};
use crate::payload::Payload;

pub fn open(dir: &Path) -> Result<Wal> {
    Ok(Wal::open(dir.join("log.wal"))?)
}

impl Store for Wal {
    fn appender<'a>(&'a self, _thread: usize, payload: &'a Payload) -> Appender<'a> {
        cycling(payload.batches(), |batch| {
            let (last, others) = batch.split_last().expect("a batch has a record");
            others.iter().try_for_each(|record| self.append(record).map(drop))?;
            Ok(self.append_and_sync(last).map(drop)?)
        })
    }
}
