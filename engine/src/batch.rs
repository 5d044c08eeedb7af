//! Records on their way in and out.

use crate::{Error, Result, limits};

/// In [`Batch::timestamps`]: this record has no timestamp.
pub const NO_TIMESTAMP: i64 = i64::MIN;

/// One record, borrowed from its [`Reader`](crate::Reader). Times are nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// Its number in the log.
    pub position: u64,
    /// The bytes that were appended.
    pub data: &'a [u8],
    /// When the log took it: between the call that appended it and its commit. This never decreases
    /// from one record to the next.
    pub arrival_ns: i64,
    /// The writer's own timestamp, if it gave one.
    pub timestamp_ns: Option<i64>,
}

/// One record that owns its bytes, from [`Log::get`](crate::Log::get). The fields are those of [`Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OwnedRecord {
    /// Its number in the log.
    pub position: u64,
    /// The bytes that were appended.
    pub data: Vec<u8>,
    /// When the log took it.
    pub arrival_ns: i64,
    /// The writer's own timestamp, if it gave one.
    pub timestamp_ns: Option<i64>,
}

impl OwnedRecord {
    /// The same record as a reader would give it.
    pub fn as_record(&self) -> Record<'_> {
        let Self { position, ref data, arrival_ns, timestamp_ns } = *self;
        Record { position, data, arrival_ns, timestamp_ns }
    }

    /// `None` if there is no memory for the bytes.
    pub(crate) fn copy_of(record: Record<'_>) -> Option<Self> {
        let (Record { position, arrival_ns, timestamp_ns, .. }, mut data) = (record, Vec::new());
        data.try_reserve_exact(record.data.len()).ok()?;
        data.extend_from_slice(record.data);
        Some(Self { position, data, arrival_ns, timestamp_ns })
    }
}

/// Records to append atomically, and the conditions under which to do so.
#[derive(Debug)]
#[must_use]
pub struct Batch<'a, R> {
    pub(crate) records: &'a [R],
    pub(crate) timestamps: Option<&'a [i64]>,
    /// Without a value, the batch deletes the mark.
    pub(crate) mark: Option<(&'a str, Option<u64>)>,
    pub(crate) expect_mark: Option<(&'a str, Option<u64>)>,
    pub(crate) expect_position: Option<u64>,
}

// Derived, these would demand `R: Copy`.
impl<R> Copy for Batch<'_, R> {}

impl<R> Clone for Batch<'_, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, R: AsRef<[u8]>> Batch<'a, R> {
    /// A batch of these records. It may be empty, for instance to move a mark alone.
    pub fn new(records: &'a [R]) -> Self {
        Self { records, timestamps: None, mark: None, expect_mark: None, expect_position: None }
    }

    /// Gives each record a timestamp in nanoseconds since the Unix epoch, or [`NO_TIMESTAMP`].
    pub fn timestamps(self, timestamps_ns: &'a [i64]) -> Self {
        Self { timestamps: Some(timestamps_ns), ..self }
    }

    /// Commits "`source` is applied up to `value`" with the records. It is a conflict unless `value`
    /// is above the stored one, so a retried batch is never applied twice.
    pub fn mark(self, source: &'a str, value: u64) -> Self {
        Self { mark: Some((source, Some(value))), ..self }
    }

    /// Makes it a conflict unless the stored mark of `source` is `value` (`None`: there is none).
    pub fn expect_mark(self, source: &'a str, value: Option<u64>) -> Self {
        Self { expect_mark: Some((source, value)), ..self }
    }

    /// Makes it a conflict unless the first record gets this position.
    pub fn expect_position(self, position: u64) -> Self {
        Self { expect_position: Some(position), ..self }
    }

    /// Checks the batch against the limits, and returns the sum of its records' lengths.
    #[inline]
    pub(crate) fn measure(&self) -> Result<usize> {
        let count = self.records.len();
        Error::check_limit("the batch's record count", count, limits::BATCH_RECORDS)?;
        let (mut bytes, mut longest) = (0usize, 0);
        for record in self.records {
            let len = record.as_ref().len();
            bytes = bytes.saturating_add(len);
            longest = longest.max(len);
        }
        Error::check_limit("the record's size in bytes", longest, limits::RECORD_BYTES)?;
        Error::check_limit("the batch's size in bytes", bytes, limits::BATCH_BYTES)?;
        if let Some(timestamps) = self.timestamps.filter(|timestamps| timestamps.len() != count) {
            return Err(Error::InvalidArgument(format!(
                "there are {} timestamps for {count} records; give one for each",
                timestamps.len()
            )));
        }
        self.sources().try_for_each(check_source)?;
        Ok(bytes)
    }

    /// The sources whose marks decide whether this batch goes in.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &'a str> + use<'a, R> {
        self.mark.map(|mark| mark.0).into_iter().chain(self.expect_mark.map(|mark| mark.0))
    }
}

pub(crate) fn check_source(source: &str) -> Result<()> {
    if source.is_empty() {
        return Err(Error::InvalidArgument("a mark needs the name of its source".to_owned()));
    }
    Error::check_limit("the length of the mark's name in bytes", source.len(), limits::MARK_NAME_BYTES)
}
