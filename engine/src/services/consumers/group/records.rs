//! Reading the records that a group hands out.

use std::sync::Arc;

use crate::core::read::view::View;
use crate::core::read::views::Views;
use crate::{Error, Reader, Record, Result};

/// Passing over this much of what other workers took costs about as much as a new reader.
const PASSED_BYTES: u64 = 256 << 10;
/// Every worker reads all that it passes over, so long reads by many of them would hold up their syncs.
const READ_BYTES: usize = 128 << 10;
/// What passing over a record costs on top of its own bytes.
const RECORD_COST_BYTES: u64 = 64;

/// A reader that is kept from one claim to the next, since the next new record is mostly in its memory.
#[derive(Default)]
pub struct Records {
    reader: Option<Reader>,
    /// That of the live state when the reader was made. A trim or a repair changes it.
    generation: u64,
    last_record_bytes: u64,
}

impl Records {
    /// Shows `take` the record at `position`, which `view` has.
    pub fn read<T>(
        &mut self,
        views: &Arc<Views>,
        view: &View,
        position: u64,
        take: impl FnOnce(Record<'_>) -> T,
    ) -> Result<T> {
        let is_current = std::mem::replace(&mut self.generation, view.glance.generation) == self.generation;
        let kept =
            self.reader.take().filter(|_| is_current).and_then(|reader| self.advance(reader, position));
        let mut reader = match kept {
            Some(reader) => reader,
            None => Reader::new(views.clone(), Some(position))?.with_reads_up_to(READ_BYTES),
        };
        let record = reader.next_record()?.ok_or_else(|| Error::beyond_end(position, position))?;
        self.last_record_bytes = record.data.len() as u64;
        let taken = take(record);
        // A reader keeps as much memory as its largest record took.
        self.reader = (self.last_record_bytes <= PASSED_BYTES).then_some(reader);
        Ok(taken)
    }

    fn advance(&self, mut reader: Reader, position: u64) -> Option<Reader> {
        let passed = position.checked_sub(reader.position())?;
        if passed.saturating_mul(self.last_record_bytes + RECORD_COST_BYTES) > PASSED_BYTES {
            return None;
        }
        (0..passed).try_for_each(|_| reader.next_record().ok().flatten().map(drop))?;
        Some(reader)
    }
}
