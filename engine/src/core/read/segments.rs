//! Which segment holds which position.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::view::View;
use crate::core::recovery::examine::ended_at;
use crate::core::segment::window::Window;
use crate::core::segment::{Segment, slots};
use crate::core::store::file::LogFile;
use crate::format::commit::{Commit, Identity, SEAL_SLOTS};
use crate::format::names;
use crate::format::root::Active;
use crate::format::tentative::Split;
use crate::io::disk::Access;
use crate::io::lock;
use crate::{Compression, Error, Result};

/// Seals take up to 8 KiB each.
const CACHED_SEALS: usize = 256;

/// What a handle has learned about sealed segments. It outlives rolls, so a reader lists the folder rarely.
#[derive(Default)]
pub struct SegmentCache {
    /// By first position and the identity of the file, which a repair or a compression may replace.
    seals: Mutex<BTreeMap<(u64, u64), Arc<Commit>>>,
    /// The last listing of first positions, and where its last segment ends.
    listing: Mutex<Option<(Arc<[u64]>, u64)>>,
}

impl View {
    pub fn window(&self) -> Window {
        Window::new(self.folder.disk.allows_threads())
    }

    /// The first positions of the sealed segments whose files exist.
    pub fn sealed(&self) -> Result<&[u64]> {
        if let Some(sealed) = self.layout.sealed.get() {
            return Ok(sealed);
        }
        let positions = self.settings().first_segment..self.root().sealed_end();
        let mut sealed = self.folder.list_segments(self.root())?;
        if self.settings().compression != Compression::None {
            // A listing can miss a name at the moment when a copy takes it over, which happens once to each.
            sealed.extend(self.folder.list_segments(self.root())?);
            sealed.sort_unstable();
            sealed.dedup();
        }
        sealed.retain(|first| positions.contains(first));
        let sealed = self.layout.sealed.get_or_init(|| sealed.into());
        *lock(&self.caches.segments.listing) = Some((sealed.clone(), positions.end));
        Ok(sealed)
    }

    /// The segment that holds `position`, which is before the view's end.
    pub fn segment_at(&self, position: u64) -> Result<Segment> {
        if position >= self.active_start() {
            let active = self.active_segment()?;
            if position >= active.commit.end.position {
                let positions = active.commit.end.position..self.durable_end;
                return Err(active.file.corrupt(positions, "its last commits are gone"));
            }
            return Ok(active);
        }
        if let Some(predecessor) = self.root().active.filter(|_| position >= self.root().sealed_end()) {
            return self.predecessor_segment(predecessor);
        }
        // A reader that goes on from one segment to the next needs no listing, and most others no new one.
        let is_sealed = |segment: &Segment| segment.commit.sealed && !segment.commit.is_salvaged();
        if self.layout.sealed.get().is_none() {
            let listing = lock(&self.caches.segments.listing).clone().filter(|(_, end)| position < *end);
            let guess = match listing {
                Some((starts, end)) => self.sealed_among(&starts, end, position),
                None => self.sealed_among(&[position], self.root().sealed_end(), position),
            };
            if let Some(segment) = guess.ok().filter(is_sealed) {
                return Ok(segment);
            }
        }
        self.sealed_among(self.sealed()?, self.root().sealed_end(), position)
    }

    /// Like [`View::segment_at`], for a position that is unlikely to be a segment's first.
    pub(super) fn segment_at_random(&self, position: u64) -> Result<Segment> {
        let is_listed = lock(&self.caches.segments.listing).as_ref().is_some_and(|(_, end)| position < *end);
        if !is_listed && position < self.root().sealed_end() {
            self.sealed()?;
        }
        self.segment_at(position)
    }

    /// Makes the next look at any segment go to the drive.
    pub fn forget_seals(&self) {
        lock(&self.caches.segments.seals).clear();
    }

    fn segment(&self, file: LogFile, commit: Arc<Commit>) -> Segment {
        Segment { file, commit, may_be_truncated: self.tentative().is_some() }
    }

    pub(super) fn active_segment(&self) -> Result<Segment> {
        match (self.active.map(|active| self.open_unsealed(active)).transpose()?.flatten(), &self.last_commit)
        {
            (Some(file), Some(commit)) => Ok(match self.seal_if_compressed(&file, commit.segment)? {
                Some(Commit { compressed, .. }) => {
                    self.segment(file, Arc::new(Commit { compressed, ..(**commit).clone() }))
                }
                None => self.segment(file, commit.clone()),
            }),
            _ => Err(self.missing(self.active_start(), self.durable_end)),
        }
    }

    /// The root's active segment, while the log has gone on into the next.
    pub(super) fn predecessor_segment(&self, predecessor: Active) -> Result<Segment> {
        let missing = || self.missing(predecessor.segment.start.position, self.active_start());
        let file = self.open_unsealed(predecessor)?.ok_or_else(missing)?;
        if let Some(seal) = self.seal_if_compressed(&file, predecessor.segment)? {
            return Ok(self.segment(file, Arc::new(seal)));
        }
        if self.predecessor.get().is_none() {
            let successor = self.last_commit.as_ref().ok_or_else(missing)?;
            let end_offset = successor.roll.ok_or_else(missing)?.predecessor_end;
            let found = ended_at(predecessor, Some(file.clone()), end_offset, successor.segment.start)?;
            self.predecessor.get_or_init(|| Arc::new(found.last));
        }
        Ok(self.segment(file, self.predecessor.get().expect("it was just read").clone()))
    }

    /// A segment that this view knows as unsealed may have been sealed and compressed since.
    fn seal_if_compressed(&self, file: &LogFile, segment: Identity) -> Result<Option<Commit>> {
        let is_current = || {
            self.folder
                .live
                .glance(&*self.folder.disk)
                .is_ok_and(|now| now.generation == self.glance.generation)
        };
        if self.settings().compression == Compression::None && is_current() {
            return Ok(None);
        }
        let seals = slots::read_commits(file, SEAL_SLOTS, segment.log_id, segment.start.position)?;
        Ok(seals.into_iter().find(|seal| seal.segment == segment && seal.compressed.is_some()))
    }

    /// `starts` are the first positions of segments, of which the last ends at `end`.
    fn sealed_among(&self, starts: &[u64], end: u64, position: u64) -> Result<Segment> {
        let after = starts.partition_point(|&first| first <= position);
        let bound = starts.get(after).copied().unwrap_or(end);
        let Some(&first) = starts[..after].last().filter(|&&first| first >= self.settings().first_segment)
        else {
            return Err(self.missing(self.settings().first_segment, bound));
        };
        let file = self.folder.find_segment(first, self.root().unnamed_nonce(first), Access::Read)?;
        let file = file.ok_or_else(|| self.missing(first, bound))?;
        let split = self.root().truncation.and_then(|truncation| truncation.split);
        let commit = match split.filter(|split| split.first_position == first) {
            Some(split) => self.split_seal(&file, split)?,
            None => self.seal(&file, first..bound, position)?,
        };
        if position >= commit.end.position {
            return Err(self.missing(commit.end.position, bound));
        }
        Ok(self.segment(file, commit))
    }

    /// The last commit of the segment that starts with `positions`, and ends with them at the latest.
    fn seal(&self, file: &LogFile, positions: Range<u64>, wanted: u64) -> Result<Arc<Commit>> {
        let (Range { start: first, end: bound }, log_id) = (positions, self.settings().log_id);
        let key = (first, file.metadata()?.identity);
        if let Some(cached) = lock(&self.caches.segments.seals).get(&key) {
            return Ok(cached.clone());
        }
        // Where the segment's start was only guessed, it seldom ends at the bound.
        let first_seal =
            (first < wanted).then(|| slots::read_first_seal(file, log_id, first..bound)).flatten();
        Ok(self.remember(key, first_seal.map_or_else(|| slots::read_final(file, log_id, first, bound), Ok)?))
    }

    /// The stored seal may not show yet where a truncation has ended its segment.
    fn split_seal(&self, file: &LogFile, split: Split) -> Result<Arc<Commit>> {
        if self.layout.split.get().is_none() {
            let (log_id, end) = (self.settings().log_id, self.root().end.position);
            let read_seal = || slots::read_final(file, log_id, split.first_position, split.old_end);
            let derived = self.segment(file.clone(), read_seal()?.into()).commit_before(end);
            // The writer replaces the seal, and then shortens the file. So the frames that were just read count only
            // if the seal is still the old one.
            let stored = read_seal()?;
            let commit = if stored.end.position <= end { stored } else { derived? };
            self.layout.split.get_or_init(|| Arc::new(Commit { sealed: true, ..commit }));
        }
        Ok(self.layout.split.get().expect("it was just read").clone())
    }

    fn remember(&self, key: (u64, u64), commit: Commit) -> Arc<Commit> {
        let commit = Arc::new(commit);
        if commit.sealed && !commit.is_salvaged() {
            let mut seals = lock(&self.caches.segments.seals);
            if seals.len() == CACHED_SEALS {
                seals.pop_first();
            }
            seals.insert(key, commit.clone());
        }
        commit
    }

    fn missing(&self, first: u64, end: u64) -> Error {
        let path = self.folder.path(&names::segment(first));
        Error::Corrupt { path, positions: first..end, cause: "the segment is missing".to_owned() }
    }
}
