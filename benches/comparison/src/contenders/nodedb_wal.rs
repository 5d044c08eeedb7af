//! nodedb-wal: one `O_DIRECT` file behind its group committer. It has no atomic batch, and cannot write room
//! ahead.

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use nodedb_wal::group_commit::PendingWrite;
use nodedb_wal::writer::WalWriterConfig;
use nodedb_wal::{DwbMode, GroupCommitter, RecordType, WalWriter};

use super::{Appender, Store, cycling};
use crate::payload::Payload;

const PUT: u32 = RecordType::Put as u32;

pub struct NodedbWal {
    writer: Mutex<WalWriter>,
    committer: GroupCommitter,
}

impl NodedbWal {
    pub fn open(dir: &Path) -> Result<Self> {
        // The double-write buffer would cost a second write for each record and a second sync for each commit.
        let config = WalWriterConfig { dwb_mode: Some(DwbMode::Off), ..WalWriterConfig::default() };
        let writer = Mutex::new(WalWriter::open(&dir.join("log.wal"), config)?);
        Ok(Self { writer, committer: GroupCommitter::new() })
    }
}

impl Store for NodedbWal {
    fn appender<'a>(&'a self, _thread: usize, payload: &'a Payload) -> Appender<'a> {
        cycling(payload.batches(), |batch| {
            if let [record] = batch[..] {
                let payload = record.to_vec();
                let write =
                    PendingWrite { record_type: PUT, tenant_id: 0, vshard_id: 0, database_id: 0, payload };
                ensure!(self.committer.submit(&self.writer, write)?.durable, "the record is not durable");
                return Ok(());
            }
            // The committer takes one record a call.
            let mut writer = self.writer.lock().expect("nobody panicked");
            batch.iter().try_for_each(|record| writer.append(PUT, 0, 0, 0, record).map(drop))?;
            Ok(writer.sync()?)
        })
    }
}
