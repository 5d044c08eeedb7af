//! What the log must hold, knowing nothing of how it is stored.
//!
//! A call is entered here before it is made, since a crash may or may not let it take effect. What
//! the log then acknowledges or shows narrows the doubt, and must never contradict it.

pub mod group;
pub mod ids;
pub mod keeping;
pub mod selection;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use firmlog::{Clock, LogId, NO_TIMESTAMP, Record};

use self::keeping::Keeping;
use crate::Fault;

pub const SOURCES: [&str; 3] = ["orders", "payments", "refunds"];

pub struct Batch {
    pub first: u64,
    pub records: Vec<&'static [u8]>,
    pub timestamps: Option<Vec<i64>>,
    pub keys: Option<Vec<Option<&'static [u8]>>>,
    pub mark: Option<(&'static str, u64)>,
    pub id: Option<ids::Id>,
    pub arrival_ns: i64,
}

impl Batch {
    pub fn positions(&self) -> Range<u64> {
        self.first..self.first + self.records.len() as u64
    }

    fn key(&self, index: usize) -> Option<&'static [u8]> {
        self.keys.as_ref()?[index]
    }

    fn timestamp_ns(&self, index: usize) -> Option<i64> {
        self.timestamps.as_ref().map(|timestamps| timestamps[index]).filter(|&time| time != NO_TIMESTAMP)
    }
}

#[derive(Clone)]
pub struct Model {
    /// Known once a writer has opened the log.
    pub id: Option<LogId>,
    /// Trimmed ones included.
    batches: Vec<Arc<Batch>>,
    /// How many of them were acknowledged or seen. Any prefix of the others may survive too.
    durable: usize,
    /// The earliest position is one of these.
    pub earliest: BTreeSet<u64>,
    /// A trim that anyone saw takes effect. Until it is finished, readers may still get the old value.
    seen_earliest: u64,
    /// The power has failed while a trim was unfinished, and no other call has finished it since.
    trim_was_cut: bool,
    pub keeping: Keeping,
    /// What the clock showed after each jump.
    pub clock_jumps: Vec<i64>,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            id: None,
            batches: Vec::new(),
            durable: 0,
            earliest: [0].into(),
            seen_earliest: 0,
            trim_was_cut: false,
            keeping: Keeping::default(),
            clock_jumps: Vec::new(),
        }
    }
}

/// Appends.
impl Model {
    pub fn submitted_end(&self) -> u64 {
        self.end_after(self.batches.len())
    }

    pub fn durable_end(&self) -> u64 {
        self.end_after(self.durable)
    }

    /// Where the batches start that are not known to be durable.
    pub fn queued_starts(&self) -> impl Iterator<Item = u64> {
        self.batches[self.durable..].iter().map(|batch| batch.first)
    }

    pub fn submitted_mark(&self, source: &str) -> Option<u64> {
        self.mark_after(self.batches.len(), source)
    }

    pub fn durable_mark(&self, source: &str) -> Option<u64> {
        self.mark_after(self.durable, source)
    }

    pub fn arrival_at(&self, now_ns: i64) -> i64 {
        let last = self.batches.iter().rfind(|batch| !batch.records.is_empty());
        last.map_or(now_ns, |last| last.arrival_ns.max(now_ns))
    }

    pub fn ends_with_queued_lone_record(&self) -> bool {
        self.batches[self.durable..]
            .iter()
            .rfind(|batch| !batch.records.is_empty())
            .is_some_and(|batch| batch.records.len() == 1)
    }

    pub fn submit(&mut self, batch: Arc<Batch>) {
        assert_eq!(batch.first, self.submitted_end());
        self.batches.push(batch);
    }

    /// The log said that the last batch was not written.
    pub fn withdraw(&mut self) {
        assert!(self.durable < self.batches.len(), "a reader saw a batch that was then refused");
        self.batches.pop();
    }

    pub fn acknowledge_all(&mut self) {
        self.durable = self.batches.len();
    }

    /// A new writer has the log, so the fate of every batch is decided.
    pub fn settle(&mut self, next_position: u64, marks: &[Option<u64>]) {
        assert!(
            next_position >= self.durable_end(),
            "positions {:?} were acknowledged or seen, and are gone",
            next_position..self.durable_end()
        );
        self.saw_end(next_position);
        let fits = |&count: &usize| {
            self.end_after(count) == next_position
                && SOURCES.iter().zip(marks).all(|(source, &mark)| self.mark_after(count, source) == mark)
        };
        let survivors = (self.durable..=self.batches.len()).find(fits);
        self.durable =
            survivors.unwrap_or_else(|| panic!("the marks {marks:?} are not the surviving batches'"));
        self.batches.truncate(self.durable);
    }

    fn end_after(&self, count: usize) -> u64 {
        self.batches[..count].last().map_or(0, |batch| batch.positions().end)
    }

    fn mark_after(&self, count: usize, source: &str) -> Option<u64> {
        let mut marks = self.batches[..count].iter().filter_map(|batch| batch.mark);
        marks.rfind(|mark| mark.0 == source).map(|mark| mark.1)
    }
}

/// Observations. Whatever a handle shows is durable from then on.
impl Model {
    /// The record at `position` is durable.
    pub fn confirm(&mut self, position: u64) -> &Batch {
        let index = self.batches.partition_point(|batch| batch.positions().end <= position);
        assert!(index < self.batches.len(), "the log has position {position}, which was never submitted");
        self.durable = self.durable.max(index + 1);
        &self.batches[index]
    }

    pub fn saw_end(&mut self, next_position: u64) {
        if let Some(last) = next_position.checked_sub(1) {
            let batch = self.confirm(last).positions();
            // A handle that stops at the proven end may know no more than where a trim cut a batch.
            assert!(
                batch.end == next_position || self.earliest.contains(&next_position),
                "the log ends at {next_position}, inside the batch {batch:?}"
            );
        }
    }

    pub fn saw_data(&mut self, position: u64, data: &[u8]) {
        let batch = self.confirm(position);
        assert!(
            data == batch.records[(position - batch.first) as usize],
            "position {position} holds the wrong bytes"
        );
    }

    pub fn saw_record(&mut self, record: &Record<'_>) {
        let position = record.position;
        self.saw_data(position, record.data);
        let batch = self.confirm(position);
        let index = (position - batch.first) as usize;
        assert_eq!(record.timestamp_ns, batch.timestamp_ns(index), "the timestamp of position {position}");
        assert_eq!(record.key, batch.key(index), "the key of position {position}");
        assert_eq!(record.ends_batch, index + 1 == batch.records.len(), "whether {position} ends its batch");
        assert_eq!(record.arrival_ns, batch.arrival_ns, "the arrival of position {position}");
    }

    pub fn saw_mark(&mut self, source: &str, value: Option<u64>) {
        let Some(value) = value else { return };
        let index = self.batches.iter().position(|batch| batch.mark == Some((source, value)));
        let index = index.unwrap_or_else(|| panic!("no batch set the mark {source} to {value}"));
        self.durable = self.durable.max(index + 1);
    }

    pub fn saw_earliest(&mut self, position: u64) {
        assert!(
            self.earliest.contains(&position),
            "the log starts at {position}, not at one of {:?}",
            self.earliest
        );
        self.seen_earliest = self.seen_earliest.max(position);
    }
}

/// Trims and searches.
impl Model {
    pub fn may_trim_to(&mut self, position: u64) {
        if position > self.earliest_at_least() {
            self.earliest.insert(position);
        }
    }

    /// No trim is unfinished any more.
    pub fn settle_earliest(&mut self, position: u64) {
        self.saw_earliest(position);
        assert_eq!(position, self.seen_earliest, "a trim that was seen is undone");
        (self.earliest, self.trim_was_cut) = ([position].into(), false);
    }

    /// A trim that never returned can be seen while its second copy is on the way. A power cut may take
    /// that copy, and then a second fault the first, as it is written again. One fault is never enough.
    pub fn note_fault(&mut self, fault: Fault) {
        self.keeping.note_fault(fault);
        if self.trim_was_cut && fault != Fault::Kill {
            self.seen_earliest = self.earliest_at_least();
        }
        self.trim_was_cut |= self.earliest.len() > 1 && matches!(fault, Fault::PowerCut(_));
    }

    pub fn earliest_at_least(&self) -> u64 {
        *self.earliest.first().expect("there is always a candidate")
    }

    pub fn earliest_at_most(&self) -> u64 {
        *self.earliest.last().expect("there is always a candidate")
    }

    /// The first of `positions` whose time is at or after `when_ns`, or else their end.
    pub fn position_at(&self, positions: Range<u64>, when_ns: i64, clock: Clock) -> u64 {
        let is_late = |batch: &Batch, index| {
            batch.timestamp_ns(index).filter(|_| clock == Clock::Writer).unwrap_or(batch.arrival_ns)
                >= when_ns
        };
        let found = self.records(positions.clone()).find(|&(_, batch, index)| is_late(batch, index));
        found.map_or(positions.end, |(position, ..)| position)
    }

    /// The first position from which the records up to `end` have at most `bytes`.
    pub fn newest_within(&self, end: u64, bytes: u64) -> u64 {
        let mut total = 0;
        let too_many = self.records(0..end).rfind(|&(_, batch, index)| {
            total += batch.records[index].len() as u64;
            total > bytes
        });
        too_many.map_or(0, |(position, ..)| position + 1)
    }

    fn records(&self, positions: Range<u64>) -> impl DoubleEndedIterator<Item = (u64, &Batch, usize)> {
        let all = self.batches.iter().flat_map(|batch| {
            batch.positions().map(move |position| (position, &**batch, (position - batch.first) as usize))
        });
        all.filter(move |(position, ..)| positions.contains(position))
    }
}
