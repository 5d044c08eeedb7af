//! Every size and count that firmlog bounds. Going past one is refused before anything changes.

/// The largest record.
pub const RECORD_BYTES: usize = 64 << 20;
/// The largest batch, counting the records' own bytes.
pub const BATCH_BYTES: usize = 256 << 20;
/// The most records in one batch.
pub const BATCH_RECORDS: usize = 1 << 24;
/// The longest name of a mark's source, in bytes of UTF-8.
pub const MARK_NAME_BYTES: usize = 255;
/// The room for all of a log's marks. Each takes the length of its name plus 17 bytes.
pub const MARKS_BYTES: usize = 256 << 10;
/// The smallest `segment_bytes`.
pub const MIN_SEGMENT_BYTES: u64 = 64 << 10;
/// The largest `segment_bytes`.
pub const MAX_SEGMENT_BYTES: u64 = 2 << 30;
/// How much may wait for a commit before `submit` pushes back. One larger batch is let in alone.
pub const QUEUE_BYTES: usize = 8 << 20;
/// The most separate gaps that a log records. A trim past a gap frees its place.
pub const GAPS: usize = 1024;
