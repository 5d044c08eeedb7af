//! The handle's calls that read records, or ask where they are.

use super::Log;
use crate::core::read::load::Abandoned;
use crate::services::selection;
use crate::{Clock, OwnedRecord, ReadOptions, Reader, Result};

impl Log {
    /// A reader that starts at `position`, or at the earliest record.
    pub fn read(&self, position: Option<u64>) -> Result<Reader> {
        Reader::new(self.views.clone(), position)
    }

    /// A reader of the records that `options` select.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// use firmlog::{Batch, Log, ReadOptions};
    ///
    /// let log = Log::open(folder.path())?;
    /// let keys = [Some(&b"ada"[..]), Some(b"ada"), Some(b"bob")];
    /// log.append_batch(Batch::new(&["ordered", "paid", "ordered"]).keys(&keys))?;
    ///
    /// let mut newest = log.read_with(&ReadOptions::new().key("ada").last(1))?;
    /// assert_eq!(newest.next_record()?.map(|record| record.data), Some(&b"paid"[..]));
    /// # Ok(())
    /// # }
    /// ```
    pub fn read_with(&self, options: &ReadOptions) -> Result<Reader> {
        selection::read(&self.link, options)
    }

    /// The durable record at `position`, from the handle's cache or else from the drive. See
    /// [`cache_bytes`](crate::Options::cache_bytes).
    ///
    /// The errors are those of a reader: [`Trimmed`](crate::Error::Trimmed), [`Gap`](crate::Error::Gap) and
    /// [`Corrupt`](crate::Error::Corrupt). From the next position on, it is
    /// [`InvalidArgument`](crate::Error::InvalidArgument).
    pub fn get(&self, position: u64) -> Result<OwnedRecord> {
        self.views.get(position)
    }

    /// The first position that has not been trimmed.
    pub fn earliest_position(&self) -> Result<u64> {
        Ok(self.views.view()?.earliest_position())
    }

    /// One past the last durable record. It is cheap enough to poll, and never writes or waits for a lock.
    pub fn next_position(&self) -> Result<u64> {
        self.views.folder.check_open()?;
        match self.writer().map_or(Ok(None), |writer| writer.durable_end())? {
            Some(end) => Ok(end),
            None => Ok(self.views.view_with(Abandoned::Poll)?.next_position),
        }
    }

    /// How many records after the next position a crashed writer left, and this handle may not recover.
    pub fn unproven_records(&self) -> Result<u64> {
        Ok(self.views.view()?.unproven_records)
    }

    /// The first record whose time by `clock` is at or after `when_ns`, or else the next position.
    pub fn position_at(&self, when_ns: i64, clock: Clock) -> Result<u64> {
        selection::position_at(&self.link, when_ns, clock)
    }
}
