//! Taking back the changes to marks that lie beyond a position of a tentative log.
//!
//! The stored table has all durable changes, and each change's frame has the value before it. So opening costs no more
//! than in an ordinary log, and only a truncation, or a handle that must not see tentative changes, reads those frames.

use super::view::View;
use crate::core::segment::Segment;
use crate::core::store::notes;
use crate::format::marks::Marks;
use crate::format::root::Active;
use crate::format::tentative::Undo;
use crate::{Error, Result};

/// The changes that put the marks back, and whether damage has left all of them readable.
pub struct Reversal {
    pub changes: Marks,
    pub is_whole: bool,
}

impl View {
    /// What turns the marks at the durable end into those as of `position`.
    pub fn reversal_to(&self, position: u64) -> Result<Reversal> {
        let mut changes = Marks::default();
        // Undos come oldest first, so the first for each source counts.
        let is_whole = self.visit_undos(position, |undo| {
            if changes.entry(&undo.source).is_none() {
                changes.note(&undo.source, undo.previous);
            }
        })?;
        Ok(Reversal { changes, is_whole })
    }

    /// The undos of the changes at `position`, if a segment starts there and has some of them. A truncation at that
    /// position keeps those changes and removes that segment.
    pub fn undos_leading(&self, position: u64) -> Result<Vec<Undo>> {
        let (mut undos, mut is_needed) = (Vec::new(), false);
        if self.tentative().is_none_or(|tentative| tentative.marks_end < position) {
            return Ok(undos);
        }
        match self.segment_at(position) {
            Err(Error::Corrupt { .. }) => false,
            segment => segment?.visit_undos(position - 1, |undo| is_needed |= undo.position == position)?,
        };
        if is_needed {
            self.visit_undos(position - 1, |undo| undos.extend((undo.position == position).then_some(undo)))?;
        }
        Ok(undos)
    }

    /// Hands `visit` the undo of every change beyond `position`, oldest first. False if damage may hide some.
    fn visit_undos(&self, position: u64, mut visit: impl FnMut(Undo)) -> Result<bool> {
        if self.tentative().is_none_or(|tentative| tentative.marks_end <= position) {
            return Ok(true);
        }
        // Until a truncation is finished, the notes still have the undos of what it removed.
        let noted_end = self.root().truncation.map_or(self.durable_end, |_| self.root().end.position);
        let notes = notes::read(&self.folder)?;
        let mut is_whole = notes.lost_undos_end.min(noted_end) <= position;
        let is_wanted = |undo: &Undo| undo.position > position && undo.position <= noted_end;
        let mut noted = notes.undos.into_iter().filter(is_wanted).peekable();
        let mut bare = self.unsealed_without_records()?.into_iter().peekable();
        let mut next = position.max(self.settings().first_segment);
        loop {
            std::iter::from_fn(|| noted.next_if(|undo| undo.position <= next)).for_each(&mut visit);
            while let Some(segment) = bare.next_if(|segment| segment.commit.end.position <= next) {
                is_whole &= segment.visit_undos(position, &mut visit)?;
            }
            if next >= self.durable_end {
                return self.check_not_truncated().map(|()| is_whole);
            }
            next = match self.segment_at(next) {
                Ok(segment) => {
                    is_whole &= segment.visit_undos(position, &mut visit)?;
                    segment.commit.end.position
                }
                Err(Error::Corrupt { positions, .. }) => {
                    is_whole = false;
                    positions.end.max(next + 1)
                }
                Err(error) => return Err(error),
            };
        }
    }

    /// No position leads to these.
    fn unsealed_without_records(&self) -> Result<Vec<Segment>> {
        let is_bare = |active: &Active| active.segment.start.position == self.active_start();
        let predecessor = self.root().active.filter(|active| self.has_unrecorded_roll() && is_bare(active));
        let has_active = self.last_commit.is_some() && self.active_start() == self.durable_end;
        let predecessor = predecessor.map(|active| self.predecessor_segment(active));
        predecessor.into_iter().chain(has_active.then(|| self.active_segment())).collect()
    }
}
