//! What a trial appends.

use crate::terminal::counted;

/// A batch of large records has fewer of them, so that it stays within this size.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Shape {
    pub threads: usize,
    pub batch_records: usize,
    pub record_bytes: usize,
}

impl Shape {
    /// Each thread appends one record a call.
    pub fn singles(threads: usize, record_bytes: Option<usize>) -> Self {
        Self { threads, batch_records: 1, record_bytes: record_bytes.unwrap_or(256) }
    }

    pub fn batches(record_bytes: Option<usize>) -> Self {
        let record_bytes = record_bytes.unwrap_or(100);
        Self { threads: 1, batch_records: (BATCH_BYTES / record_bytes).clamp(1, 1000), record_bytes }
    }

    pub fn singles_title(self) -> String {
        format!("{}, {} B", counted(self.threads as u64, "thread"), self.record_bytes)
    }

    pub fn batches_title(self) -> String {
        format!("batches of {} x {} B", self.batch_records, self.record_bytes)
    }

    /// At best, one commit holds a batch of every thread.
    pub fn commit_records(self) -> usize {
        self.threads * self.batch_records
    }

    pub fn commit_bytes(self) -> usize {
        self.commit_records() * self.record_bytes
    }
}
