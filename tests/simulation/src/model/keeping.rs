//! The policy and the bookmarks. Each is one of a few values while a change to it is in doubt.

use std::collections::{BTreeMap, BTreeSet};

use firmlog::{Clock, Retention};

use super::Model;
use super::group::Unfinished;
use crate::Fault;

pub const CONSUMERS: [&str; 2] = ["audit", "billing"];
pub const GROUP: &str = "workers";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    pub position: u64,
    pub hold: bool,
    pub ordered: bool,
    pub max_deliveries: u32,
    pub unfinished: BTreeMap<u64, Unfinished>,
    /// When a lease or a delay last began, if anything is unfinished. No call shows it.
    pub clock_ns: Option<i64>,
}

impl Bookmark {
    fn floor(&self) -> u64 {
        self.unfinished.keys().next().copied().unwrap_or(self.position)
    }
}

#[derive(Clone)]
pub struct Keeping {
    pub policies: Vec<Option<Retention>>,
    pub bookmarks: BTreeMap<&'static str, Vec<Option<Bookmark>>>,
    /// A call that finds both copies as it wants them writes nothing. If the second was never synced,
    /// a power cut may tear it or leave one of these there, which trims respect until the next change.
    second_copies: BTreeMap<&'static str, Vec<Option<Bookmark>>>,
    /// What each bookmark has been since its last seek.
    trails: BTreeMap<&'static str, Vec<Option<Bookmark>>>,
    /// A power cut may have taken the proofs of their last commits. Trims then go by an earlier value, until the
    /// bookmark changes or a writer opens.
    pub may_lack_proof: BTreeSet<&'static str>,
    /// Since then a write has failed, after which reports too show only what is proven of the group.
    has_failed_without_proof: bool,
}

impl Default for Keeping {
    fn default() -> Self {
        let absent = CONSUMERS.into_iter().chain([GROUP]).map(|name| (name, vec![None]));
        Self {
            policies: vec![None],
            bookmarks: absent.collect(),
            second_copies: BTreeMap::new(),
            trails: BTreeMap::new(),
            may_lack_proof: BTreeSet::new(),
            has_failed_without_proof: false,
        }
    }
}

impl Keeping {
    pub fn bookmark(&mut self, name: &str) -> &mut Vec<Option<Bookmark>> {
        self.bookmarks.get_mut(name).expect("the name is one of the model's")
    }

    /// A call has returned. `doubt` is what the bookmark may have been, if the call may have written nothing.
    pub fn settle(
        &mut self,
        name: &'static str,
        values: Vec<Option<Bookmark>>,
        doubt: Option<Vec<Option<Bookmark>>>,
    ) {
        let before = std::mem::replace(self.bookmark(name), values);
        let trail = self.trails.entry(name).or_default();
        trail.extend(Vec::from_iter(
            before.into_iter().filter(|value| value.is_some() && !trail.contains(value)),
        ));
        self.may_lack_proof.retain(|other| *other != name || doubt.is_some());
        match doubt {
            Some(doubt) if doubt.len() > 1 => self.second_copies.entry(name).or_default().extend(doubt),
            Some(_) => {}
            None => drop(self.second_copies.remove(name)),
        }
    }

    /// The bookmark was stored whole, or deleted.
    pub fn forget_trail(&mut self, name: &str) {
        self.trails.remove(name);
    }

    pub fn note_fault(&mut self, fault: Fault) {
        let is_failure = matches!(fault, Fault::FailedWrite | Fault::FailedSync);
        self.has_failed_without_proof =
            self.may_lack_proof.contains(GROUP) && (self.has_failed_without_proof || is_failure);
        if let Fault::PowerCut(_) = fault {
            self.may_lack_proof.extend(self.bookmarks.keys());
        }
    }

    /// The earlier values of a bookmark that a report may show.
    pub fn outdated(&self, name: &str) -> &[Option<Bookmark>] {
        let is_unproven =
            name == GROUP && self.may_lack_proof.contains(GROUP) && self.has_failed_without_proof;
        self.trails.get(name).filter(|_| is_unproven).map_or(&[], Vec::as_slice)
    }

    /// Whether `message` names a bookmark of which a crash may have torn a copy.
    pub fn may_be_torn(&self, message: &str) -> bool {
        let mut named = self.bookmarks.iter().filter(|(name, _)| message.contains(*name));
        named.any(|(name, values)| values.len() > 1 || self.second_copies.contains_key(name))
    }

    pub fn is_unused(&self) -> bool {
        self.policies == [None] && self.bookmarks.values().all(|values| *values == [None])
    }

    /// Where the holds may stop a trim. `u64::MAX` is nowhere.
    pub fn held(&self) -> BTreeSet<u64> {
        self.lowest_floors(|bookmark| bookmark.hold)
    }

    /// Up to where all may have finished.
    fn consumed(&self) -> impl Iterator<Item = u64> {
        self.lowest_floors(|_| true).into_iter().map(|floor| if floor == u64::MAX { 0 } else { floor })
    }

    fn lowest_floors(&self, counts: fn(&Bookmark) -> bool) -> BTreeSet<u64> {
        let floor =
            |value: &Option<Bookmark>| value.as_ref().filter(|value| counts(value)).map(Bookmark::floor);
        let floors = |values: &[Option<Bookmark>]| {
            BTreeSet::from_iter(values.iter().map(|value| floor(value).unwrap_or(u64::MAX)))
        };
        let trails = self.may_lack_proof.iter().filter_map(|name| self.trails.get(name));
        let earlier =
            self.second_copies.values().chain(trails).map(|values| &floors(values) | &[u64::MAX].into());
        let choices = self.bookmarks.values().map(|values| floors(values)).chain(earlier);
        choices.fold([u64::MAX].into(), |lowest, floors| {
            floors.into_iter().flat_map(|floor| lowest.iter().map(move |&lowest| floor.min(lowest))).collect()
        })
    }
}

impl Model {
    /// Where the records that `policy` lets go may end.
    pub fn eligible_ends(&self, policy: &Retention, now_ns: i64) -> BTreeSet<u64> {
        let consumed: Vec<u64> = if policy.consumed { self.keeping.consumed().collect() } else { vec![0] };
        let mut found = BTreeSet::new();
        for end in (self.durable..=self.batches.len()).map(|count| self.end_after(count)) {
            let by_count = policy.max_records.map_or(0, |records| end.saturating_sub(records));
            let by_size = by_count.max(policy.max_bytes.map_or(0, |bytes| self.newest_within(end, bytes)));
            for (&earliest, &consumed) in
                self.earliest.iter().flat_map(|a| consumed.iter().map(move |b| (a, b)))
            {
                let from = by_size.max(earliest).max(consumed).min(end);
                found.insert(self.first_young(from..end, policy, now_ns));
            }
        }
        found
    }

    fn first_young(&self, positions: std::ops::Range<u64>, policy: &Retention, now_ns: i64) -> u64 {
        let Some(age) = policy.max_age else { return positions.start };
        let young = self.records(positions.clone()).find(|&(_, batch, index)| {
            let timestamp_ns = batch.timestamp_ns(index).filter(|_| policy.clock == Clock::Writer);
            now_ns - batch.arrival_ns.min(timestamp_ns.unwrap_or(i64::MAX)) <= age.as_nanos() as i64
        });
        young.map_or(positions.end, |(position, ..)| position)
    }

    /// A bookmark was put at `position`, so no unfinished trim can have gone past that.
    pub fn saw_pinned(&mut self, position: u64) {
        self.earliest.retain(|&earliest| earliest <= position);
        assert!(!self.earliest.is_empty(), "a bookmark was put at {position}, which was trimmed");
    }

    /// How many records of `bookmark` are lost, how many are left, and the bytes of those.
    pub fn lag(&self, bookmark: &Bookmark, earliest: u64, end: u64) -> (u64, u64, u64) {
        let unfinished = bookmark.unfinished.keys().copied().chain(bookmark.position..end);
        let (lost, left): (BTreeSet<u64>, BTreeSet<u64>) =
            unfinished.partition(|&position| position < earliest);
        let records = self.records(earliest..end).filter(|(position, ..)| left.contains(position));
        let bytes = records.map(|(_, batch, index)| batch.records[index].len() as u64).sum();
        (lost.len() as u64, left.len() as u64, bytes)
    }
}
