//! Reads a whole log and notes which run wrote which positions.

use std::collections::HashMap;
use std::ops::Range;

use firmlog::{Error, Log, Result, Status};
use rangemap::{RangeMap, RangeSet};

use super::record::{self, Content, Header};
use super::{END_MARK, RunId, TRIM_MARK};
use crate::terminal::Progress;

const MAX_FINDINGS: usize = 20;

pub struct Survey {
    pub status: Status,
    pub intact: RangeMap<u64, RunId>,
    pub damaged: RangeSet<u64>,
    /// The first of the damage, in words.
    pub findings: Vec<String>,
    pub first_foreign: Option<u64>,
}

impl Survey {
    pub fn of(log: &Log) -> Result<Self> {
        let mut survey = Self::blank(log)?;
        survey.read(log, |_| false)?;
        Ok(survey)
    }

    /// Stops at a foreign record, since somebody's real log may be large.
    pub fn until_foreign(log: &Log) -> Result<Self> {
        let mut survey = Self::blank(log)?;
        survey.read(log, |survey| survey.first_foreign.is_some())?;
        Ok(survey)
    }

    fn blank(log: &Log) -> Result<Self> {
        let status = log.status()?;
        let findings = status.damage.iter().take(MAX_FINDINGS).cloned().collect();
        Ok(Self { status, intact: RangeMap::new(), damaged: RangeSet::new(), findings, first_foreign: None })
    }

    /// `plug write` has trimmed no further than this.
    pub fn own_trim(&self) -> u64 {
        self.mark(TRIM_MARK).unwrap_or(0)
    }

    /// Whether the last records are those of a writer that no cut took by surprise.
    pub fn ended_in_order(&self) -> bool {
        self.mark(END_MARK) == Some(self.status.next_position)
    }

    fn mark(&self, source: &str) -> Option<u64> {
        self.status.marks.iter().find(|mark| mark.0 == source).map(|mark| mark.1)
    }

    fn read(&mut self, log: &Log, enough: fn(&Self) -> bool) -> Result<()> {
        let (mut position, end) = (self.status.earliest_position, self.status.next_position);
        while position < end {
            position = match self.read_stretch(log, position..end, enough) {
                Ok(()) => end,
                // Only beside a live writer, and then there is no verdict anyway.
                Err(Error::Trimmed { earliest_position, .. }) => {
                    self.status.earliest_position = earliest_position;
                    earliest_position
                }
                Err(ref error @ (Error::Corrupt { ref positions, .. } | Error::Gap { ref positions })) => {
                    let unreadable = if positions.end > position {
                        positions.clone()
                    } else {
                        self.intact.last_range_value().map_or(0, |(range, _)| range.end).max(position)..end
                    };
                    self.note_damage(unreadable.clone(), error.to_string());
                    unreadable.end
                }
                Err(error) => return Err(error),
            };
        }
        Ok(())
    }

    fn read_stretch(&mut self, log: &Log, stretch: Range<u64>, enough: fn(&Self) -> bool) -> Result<()> {
        let mut reader = log.read(Some(stretch.start))?.until(stretch.end);
        let (mut order, mut progress) = (Order::default(), Progress::new(false));
        while let Some(record) = reader.next_record()?.filter(|_| !enough(self)) {
            let position = record.position;
            let fault = match record::examine(record.data) {
                Content::Intact(header) => {
                    self.intact.insert(position..position + 1, header.run);
                    order.follow(header).err()
                }
                Content::Garbled => Some("has bytes that were never written"),
                Content::Foreign => {
                    self.first_foreign.get_or_insert(position);
                    None
                }
            };
            if let Some(fault) = fault {
                self.note_damage(position..position + 1, format!("record {position} {fault}"));
            }
            progress.update(|| format!("checking position {position} of {}", stretch.end));
        }
        if order.is_within_batch() && !enough(self) {
            self.note_damage(stretch.end - 1..stretch.end, "the log ends in the middle of a batch".into());
        }
        Ok(())
    }

    fn note_damage(&mut self, positions: Range<u64>, finding: String) {
        if !positions.is_empty() {
            self.intact.remove(positions.clone());
            self.damaged.insert(positions);
        }
        if self.findings.len() < MAX_FINDINGS && !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}

/// Checks that batches are whole, and that each thread's records come once each and in order.
#[derive(Default)]
struct Order {
    previous: Option<Header>,
    /// The last sequence number of each thread of the current run.
    sequences: HashMap<u64, u64>,
}

impl Order {
    fn follow(&mut self, header: Header) -> Result<(), &'static str> {
        let previous = self.previous.replace(header);
        if previous.is_some_and(|previous| previous.run != header.run) {
            self.sequences.clear();
        }
        let last_sequence = self.sequences.insert(header.thread, header.sequence);
        let unfinished = previous.filter(|previous| previous.rest_of_batch > 0);
        if unfinished.is_some_and(|batch| (batch.run, batch.thread) != (header.run, header.thread)) {
            Err("follows a batch that is not whole")
        } else if last_sequence.is_some_and(|last| last.wrapping_add(1) != header.sequence) {
            Err("is out of order")
        } else {
            Ok(())
        }
    }

    fn is_within_batch(&self) -> bool {
        self.previous.is_some_and(|previous| previous.rest_of_batch > 0)
    }
}
