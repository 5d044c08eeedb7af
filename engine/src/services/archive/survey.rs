//! Where an archive's records start and end, for when no log says so.

use std::ops::Range;

use super::chain::Chain;
use super::chain::listing::Listing;
use crate::format::object::{Extent, Label};
use crate::{Error, LogId, Result};

/// A chain starts with a few objects without records. No more than these are passed over.
const EMPTY_OBJECTS: usize = 8;
/// Looking for the end passes over no more damaged objects than these.
const DAMAGED_OBJECTS: usize = 64;

#[derive(Clone)]
pub struct Survey {
    /// From the oldest object that is there.
    pub sequences: Range<u64>,
    /// If older objects are gone without a prune: the first of their numbers.
    pub expired_from: Option<u64>,
    /// The oldest label that can be read.
    oldest: Label,
    /// Of the first object with records, where a restore would start too.
    pub first: Extent,
    /// Objects before `first` are missing or damaged, so nobody knows where the records start.
    is_start_hidden: bool,
    /// The last extent that can be read.
    pub last: Extent,
    /// The damage to a later object, which hides where the records end.
    pub end_damage: Option<Error>,
    /// These two are from the newest label that can be read, which may be a fence's.
    pub log_id: LogId,
    pub written_ns: i64,
}

impl Survey {
    /// It costs a listing and a few labels.
    pub fn take(chain: &Chain) -> Result<Self> {
        chain.with_listing(|listing| {
            let survey = Self::of_listing(chain, listing)?;
            let is_pruned = survey.is_start_hidden && chain.list()?.sequences.start > listing.sequences.start;
            if is_pruned { Err(chain.missing(listing.sequences.start)) } else { Ok(survey) }
        })
    }

    fn of_listing(chain: &Chain, listing: &Listing) -> Result<Self> {
        let sequences = listing.present();
        let (oldest, extent) = chain.first_label(sequences.clone())?.ok_or_else(|| {
            chain.corrupt(sequences.start, 0..0, "neither this object nor the next ones can be read")
        })?;
        let is_start_hidden = oldest.sequence > listing.sequences.start;
        let first = match is_start_hidden {
            true => extent,
            false => first_with_records(chain, extent, oldest.sequence + 1..sequences.end)?,
        };
        let mut survey = Self {
            sequences,
            expired_from: (listing.has_expired() && first.from > 0).then_some(listing.sequences.start),
            oldest,
            first,
            is_start_hidden,
            last: first,
            end_damage: None,
            log_id: oldest.log_id,
            written_ns: oldest.written_ns,
        };
        survey.read_end(chain, &listing.fences).map(|()| survey)
    }

    /// The same with the objects that were added since, at the cost of a few labels. `None` if that takes a listing.
    pub fn renewed(&self, chain: &Chain) -> Result<Option<Self>> {
        let is_whole = |survey: &Self| !survey.is_start_hidden && survey.end_damage.is_none();
        let renew = || {
            let mut survey = self.clone();
            survey.sequences.end = chain.first_free(self.sequences.end)?;
            if survey.sequences != self.sequences {
                survey.read_end(chain, &[])?;
            }
            // This comes last, because a prune frees numbers, and one of those may have looked like the end.
            let is_unpruned = chain.find_label(self.oldest.sequence)? == Some(self.oldest);
            Ok((is_unpruned && is_whole(&survey)).then_some(survey))
        };
        let has_records = self.first.start.position < self.first.end.position;
        match is_whole(self) && has_records {
            true => {
                renew().or_else(|error| if let Error::Corrupt { .. } = error { Ok(None) } else { Err(error) })
            }
            false => Ok(None),
        }
    }

    /// What damage hides at either end counts too, so that a reader meets that damage and does not skip it.
    /// At the start that is every earlier position, and at the end one more.
    pub fn positions(&self) -> Range<u64> {
        let start = if self.is_start_hidden { 0 } else { self.first.start.position };
        start..self.last.end.position + u64::from(self.end_damage.is_some())
    }

    fn read_end(&mut self, chain: &Chain, fences: &[u64]) -> Result<()> {
        let (mut newest, mut damaged) = (None, 0);
        for sequence in self.sequences.clone().rev() {
            match chain.label(sequence) {
                Ok(label) => {
                    let Label { log_id, written_ns, .. } = *newest.get_or_insert(label);
                    let Some(last) = label.extent else { continue };
                    (self.last, self.log_id, self.written_ns) = (last, log_id, written_ns);
                    break;
                }
                // A fence hides no records.
                Err(Error::Corrupt { .. }) if fences.contains(&sequence) => {}
                Err(error @ Error::Corrupt { .. }) if damaged < DAMAGED_OBJECTS => {
                    (self.end_damage, damaged) = (Some(error), damaged + 1);
                }
                Err(error) => return Err(error),
            }
        }
        if self.last.end.position < self.first.end.position {
            return Err(chain.corrupt(self.sequences.end - 1, 0..0, "the archive ends before it starts"));
        }
        Ok(())
    }
}

/// Goes on from `extent` through the `later` objects, while they have no records.
fn first_with_records(chain: &Chain, mut extent: Extent, mut later: Range<u64>) -> Result<Extent> {
    for _ in 0..EMPTY_OBJECTS {
        let is_empty = extent.start.position == extent.end.position;
        match if is_empty { chain.first_extent(later.clone())? } else { None } {
            Some((sequence, next)) if next.from == extent.end.position => {
                (later.start, extent) = (sequence + 1, next)
            }
            _ => break,
        }
    }
    Ok(extent)
}
