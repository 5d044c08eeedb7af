//! Where a chain starts and ends, and finding a place in it without reading it all.

use std::ops::Range;

use super::{Chain, Entry};
use crate::format::names;
use crate::format::object::{Extent, FENCE_BYTES, Label, Object};
use crate::{Error, Result};

/// A summary, so that its size does not grow with the chain.
#[derive(Default)]
pub struct Listing {
    /// The numbers that must all be there.
    pub sequences: Range<u64>,
    /// The lowest that is there and is no fence. An interrupted prune leaves some before the start.
    pub oldest: Option<u64>,
    pub fences: Vec<u64>,
    pub pruned_notices: Vec<u64>,
}

impl Listing {
    /// `sequences` without the missing objects at its start.
    pub fn present(&self) -> Range<u64> {
        self.oldest.unwrap_or(0).max(self.sequences.start)..self.sequences.end
    }

    /// Whether the oldest objects are gone without a prune.
    pub fn has_expired(&self) -> bool {
        self.present() != self.sequences
    }
}

/// The result of a bisection.
pub struct Found {
    /// Everything before this is too early. What follows may be fences, or unreadable.
    pub sequence: u64,
    /// The first readable label that is not too early.
    pub label: Option<(u64, Extent)>,
}

impl Chain {
    pub fn list(&self) -> Result<Listing> {
        let mut listing = self.list_once()?;
        // A listing is no snapshot. During a prune it can miss both the objects and their notice.
        while listing.has_expired() {
            let earlier = std::mem::replace(&mut listing, self.list_once()?);
            if earlier.sequences.start == listing.sequences.start {
                break;
            }
        }
        Ok(listing)
    }

    /// Runs `work` on a listing. What a prune removes meanwhile looks lost, so then it runs again.
    pub fn with_listing<T>(&self, mut work: impl FnMut(&Listing) -> Result<T>) -> Result<T> {
        loop {
            let listing = self.list_existing()?;
            match work(&listing) {
                Err(error) if self.is_prunes_work(&error, &listing)? => {}
                result => return result,
            }
        }
    }

    /// Whether `error` may be about an object that a prune has removed since `listing`.
    pub fn is_prunes_work(&self, error: &Error, listing: &Listing) -> Result<bool> {
        Ok(matches!(error, Error::Corrupt { .. }) && self.list()?.sequences.start > listing.sequences.start)
    }

    fn list_once(&self) -> Result<Listing> {
        let (replies, mut listing) = (self.store.list(), Listing::default());
        while let Some((name, bytes)) = self.wait(&replies)? {
            listing.pruned_notices.extend(names::parse_pruned(&name));
            let Some(sequence) = names::parse_object(&name) else { continue };
            listing.sequences.end = listing.sequences.end.max(sequence + 1);
            if bytes == FENCE_BYTES as u64 {
                listing.fences.push(sequence);
            } else {
                listing.oldest = Some(listing.oldest.map_or(sequence, |oldest| oldest.min(sequence)));
            }
        }
        listing.fences.sort_unstable();
        if let Some(&start) = listing.pruned_notices.iter().max() {
            listing.sequences = start..listing.sequences.end.max(start + 1);
        }
        Ok(listing)
    }

    /// How many of `sequences` exist, and their size. Fences count too.
    pub fn count(&self, sequences: &Range<u64>) -> Result<(u64, u64)> {
        let (replies, mut objects, mut total_bytes) = (self.store.list(), 0, 0u64);
        while let Some((name, bytes)) = self.wait(&replies)? {
            if names::parse_object(&name).is_some_and(|sequence| sequences.contains(&sequence)) {
                (objects, total_bytes) = (objects + 1, total_bytes.saturating_add(bytes));
            }
        }
        Ok((objects, total_bytes))
    }

    /// Like `list`, where there has to be an archive.
    pub fn list_existing(&self) -> Result<Listing> {
        let listing = Some(self.list()?).filter(|listing| !listing.sequences.is_empty());
        listing.ok_or_else(|| self.failed("there is no archive here; check the address"))
    }

    /// The last object before `end` that is not a fence.
    pub fn last_object(&self, end: u64) -> Result<Box<Object>> {
        for sequence in (0..end).rev() {
            if let Entry::Object(object) = self.entry(sequence)? {
                return Ok(object);
            }
        }
        Err(self.missing(0))
    }

    /// Damage is in the way only where the answer may lie in it.
    pub fn bisect(&self, sequences: Range<u64>, is_too_early: impl Fn(&Extent) -> bool) -> Result<Found> {
        let (Range { start: mut low, end: mut high }, mut label) = (sequences, None);
        while low < high {
            let middle = low + (high - low) / 2;
            match self.first_extent(middle..high)? {
                Some((sequence, extent)) if is_too_early(&extent) => low = sequence + 1,
                found => (high, label) = (middle, found.or(label)),
            }
        }
        Ok(Found { sequence: low, label })
    }

    /// The first readable label that is not a fence's, unless a long run of others comes before it.
    pub fn first_extent(&self, sequences: Range<u64>) -> Result<Option<(u64, Extent)>> {
        Ok(self.first_label(sequences)?.map(|(label, extent)| (label.sequence, extent)))
    }

    pub fn first_label(&self, sequences: Range<u64>) -> Result<Option<(Label, Extent)>> {
        for sequence in sequences.take(64) {
            match self.label(sequence).map(|label| label.extent.map(|extent| (label, extent))) {
                Ok(Some(found)) => return Ok(Some(found)),
                Ok(None) | Err(Error::Corrupt { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
