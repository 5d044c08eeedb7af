//! Compares a log with what the members of its crew were told.

use std::collections::{HashMap, HashSet};
use std::fmt;

use firmlog::{Log, Reader};

use super::Tally;
use super::batches::{COUNT_PREFIX, COUNTER, ID_PREFIX, Name};
use crate::tag_of;

/// One line of a member's report. A position is that of a batch's first record, where the log has vouched for it.
pub enum Claim {
    Present(Name, Option<u64>),
    Absent(Name),
    Id(String, Option<u64>),
    /// The member has moved the mark to this value, and so nobody else has.
    Mark(String, u64),
    FailedWait,
    Failed(String),
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |position: &Option<u64>| position.map_or("anywhere".to_owned(), |at| at.to_string());
        match self {
            Self::Present(name, position) => write!(f, "present {} {}", name.0, text(position)),
            Self::Absent(name) => write!(f, "absent {}", name.0),
            Self::Id(id, position) => write!(f, "id {id} {}", text(position)),
            Self::Mark(source, value) => write!(f, "mark {source} {value}"),
            Self::FailedWait => write!(f, "failed-wait"),
            Self::Failed(error) => write!(f, "failed {error}"),
        }
    }
}

impl Claim {
    fn parse(line: &str) -> Self {
        let name = |word: &str| Name(word.parse().unwrap());
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["present", batch, position] => Self::Present(name(batch), position.parse().ok()),
            ["absent", batch] => Self::Absent(name(batch)),
            ["id", id, position] => Self::Id(id.to_owned(), position.parse().ok()),
            ["mark", source, value] => Self::Mark(source.to_owned(), value.parse().unwrap()),
            ["failed-wait"] => Self::FailedWait,
            ["failed", ..] => Self::Failed(line.to_owned()),
            _ => panic!("a report says {line:?}"),
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    /// One past the last record that has been read.
    end: u64,
    batches: HashMap<Name, u64>,
    ids: HashMap<String, u64>,
    last_of_lane: HashMap<u64, u64>,
    count: u64,
    moves: HashSet<(String, u64)>,
}

impl Ledger {
    pub fn check(&mut self, log: &Log, reports: impl Iterator<Item = String>, tally: &mut Tally) {
        let (start, next_position) = (self.end, log.next_position().unwrap());
        let mut reader = log.read(Some(start)).unwrap();
        while self.end < next_position {
            self.read_batch(&mut reader);
        }
        tally.records += self.end - start;
        assert_eq!(log.mark(COUNTER).unwrap().unwrap_or(0), self.count, "the counter and its records");
        let marks = log.status().unwrap().marks.into_iter().collect();
        for report in reports {
            // A kill can cut the last line short.
            for line in report.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
                self.check_claim(Claim::parse(line), &marks, tally);
            }
        }
    }

    fn check_claim(&mut self, claim: Claim, marks: &HashMap<String, u64>, tally: &mut Tally) {
        let assert_at = |found: Option<&u64>, told: Option<u64>| {
            assert!(found.is_some(), "lost: {claim}");
            assert!(told.is_none() || told.as_ref() == found, "moved to {found:?}: {claim}");
        };
        match &claim {
            Claim::Present(name, position) => {
                assert_at(self.batches.get(name), *position);
                tally.acknowledged += 1;
            }
            Claim::Id(id, position) => assert_at(self.ids.get(id), *position),
            Claim::Absent(name) => assert_eq!(self.batches.get(name), None, "written all the same: {claim}"),
            Claim::Mark(source, value) => {
                assert!(marks.get(source) >= Some(value), "lost: {claim}");
                assert!(self.moves.insert((source.clone(), *value)), "two have won: {claim}");
            }
            Claim::FailedWait => tally.failed_waits += 1,
            Claim::Failed(_) => {}
        }
    }

    /// Asserts that the next batch is whole, new, and in its lane's order.
    fn read_batch(&mut self, reader: &mut Reader) {
        let mut record = reader.next_record().unwrap().expect("a record below the next position");
        let (name, first) = (Name(tag_of(record.data) & !0xff), self.end);
        assert_eq!(self.batches.insert(name, first), None, "{name:?} is doubled at {first}");
        assert!(self.last_of_lane.insert(name.lane(), name.0) < Some(name.0), "{name:?} was overtaken");
        let shape = name.shape();
        for (index, &length) in shape.lengths.iter().enumerate() {
            if index > 0 {
                record = reader.next_record().unwrap().expect("the rest of a batch");
            }
            let timestamp = shape.timestamps.as_ref().map(|timestamps| timestamps[index]);
            assert_eq!(
                (record.position, tag_of(record.data), record.data.len(), record.timestamp_ns),
                (self.end, name.0 + index as u64, length, timestamp)
            );
            if record.key != shape.keys[index].as_deref() {
                self.note_special_key(str::from_utf8(record.key.expect("a key")).unwrap());
            }
            self.end += 1;
        }
    }

    fn note_special_key(&mut self, key: &str) {
        if key.starts_with(ID_PREFIX) {
            assert_eq!(self.ids.insert(key.to_owned(), self.end), None, "{key} is doubled at {}", self.end);
        } else {
            self.count += 1;
            assert_eq!(key, format!("{COUNT_PREFIX}{}", self.count), "at {}", self.end);
        }
    }
}
