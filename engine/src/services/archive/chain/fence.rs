//! Taking a chain from its owner.

use super::Chain;
use crate::format::envelope::Format;
use crate::format::object::Label;
use crate::{LogId, Result};

/// After so many lost races in a row, the owner is probably further ahead than the next number.
const RACES_PER_SEARCH: usize = 4;

impl Chain {
    /// Races the owner for the chain's next number, which is `sequence` or later, until it wins one.
    pub fn fence(&self, mut sequence: u64, log_id: LogId, written_ns: i64) -> Result<u64> {
        let mut refusals = 0;
        loop {
            sequence = self.first_free(sequence)?;
            for _ in 0..RACES_PER_SEARCH {
                let mut bytes = Vec::new();
                Label { sequence, log_id, written_ns, extent: None }.encode(Format::One, &mut bytes);
                let created = self.wait(&self.create(sequence, bytes));
                if matches!(created, Ok(true)) {
                    return Ok(sequence);
                }
                // An answer can get lost after the store has taken the fence. And S3 can refuse a
                // PUT because of another that then fails, so the number may still be free.
                match self.find_label(sequence) {
                    Ok(Some(label)) if label.log_id == log_id => return Ok(sequence),
                    Ok(Some(_)) => sequence += 1,
                    found => {
                        created.and(found)?;
                        refusals += 1;
                        self.pause_after(refusals)?;
                    }
                }
            }
        }
    }

    /// A number that was free a moment ago, and follows one that is taken. The one before `from` is.
    pub fn first_free(&self, mut from: u64) -> Result<u64> {
        let mut stride = 1;
        loop {
            match self.find_label(from + stride - 1)? {
                Some(_) => (from, stride) = (from + stride, 2 * stride),
                None if stride == 1 => return Ok(from),
                None => stride = (stride / 4).max(1),
            }
        }
    }
}
