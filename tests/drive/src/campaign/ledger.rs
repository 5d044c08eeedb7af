//! What callers were told, and the check of a recovered log against it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

use firmlog::{Error, Log, LogId, Record, Status};

/// Why a check did not pass.
#[derive(Debug)]
pub enum Finding {
    /// The log gave an error. That is in order while the drive is failing.
    Refused(Error),
    /// The log gave a wrong answer, which nothing excuses.
    Wrong(String),
}

impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(Finding::Wrong(format!($($message)+)));
        }
    };
}

#[derive(Default)]
pub struct Ledger {
    pub id: Option<LogId>,
    /// Every record that was given a position, acknowledged or not.
    records: BTreeMap<u64, Entry>,
    /// What readers have been shown since the last check.
    seen: Vec<(u64, u64)>,
    /// Records before this were acknowledged or seen.
    pub promised_end: u64,
    /// The highest earliest position that a trim or a recovered log has reported.
    pub trimmed_to: u64,
    /// The highest position that a trim was asked for.
    pub trim_limit: u64,
    /// The follower's last commit of its bookmark that returned.
    pub committed: Option<u64>,
    given_out_twice: Option<u64>,
}

struct Entry {
    digest: u64,
    ends_batch: bool,
    mark: Option<(&'static str, u64)>,
    /// Of the batch that starts here.
    id: Option<[u8; 8]>,
}

fn digest(data: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(data);
    hasher.finish()
}

impl Ledger {
    pub fn placed(
        &mut self,
        first: u64,
        batch: &[Vec<u8>],
        mark: Option<(&'static str, u64)>,
        id: Option<[u8; 8]>,
    ) {
        let last = first + batch.len() as u64 - 1;
        for (position, data) in (first..).zip(batch) {
            let entry = Entry {
                digest: digest(data),
                ends_batch: position == last,
                mark,
                id: id.filter(|_| position == first),
            };
            if self.records.insert(position, entry).is_some() {
                self.given_out_twice = Some(position);
            }
        }
    }

    pub fn promised(&mut self, end: u64) {
        self.promised_end = self.promised_end.max(end);
    }

    pub fn promised_all(&mut self) {
        self.promised(self.records.last_key_value().map_or(0, |(last, _)| last + 1));
    }

    pub fn saw(&mut self, record: &Record<'_>) {
        self.seen.push((record.position, digest(record.data)));
        self.promised(record.position + 1);
    }

    /// Checks a log that has just been opened. What it shows counts as seen from then on.
    pub fn check(&mut self, log: &Log) -> Result<(), Finding> {
        if let Some(position) = self.given_out_twice {
            return Err(Finding::Wrong(format!("position {position} was given out twice")));
        }
        ensure!(*self.id.get_or_insert(log.id()) == log.id(), "the log has a new id");
        let (earliest, next) = (log.earliest_position()?, log.next_position()?);
        ensure!(next >= self.promised_end, "positions {:?} are lost", next..self.promised_end);
        let allowed = self.trimmed_to..=self.trim_limit;
        ensure!(allowed.contains(&earliest), "the log starts at {earliest}, outside {allowed:?}");
        let whole = next == 0 || self.records.get(&(next - 1)).is_some_and(|last| last.ends_batch);
        if !whole && self.records.range(next - 1..).next().is_none() {
            // Damage that hides the log's end uses up positions.
            undamaged_status(log)?;
        }
        ensure!(whole, "the log ends at {next}, where no batch did");
        (self.promised_end, self.trimmed_to) = (next, earliest);
        let lost = self.records.split_off(&next);
        // The newest ids are the ones at risk. Older ones lie in tables, of which a sample is enough.
        let with_ids =
            || self.records.iter().rev().filter_map(|(&position, entry)| Some((entry.id?, Some(position))));
        let ids = with_ids()
            .take(50)
            .chain(with_ids().step_by(40))
            .chain(lost.values().filter_map(|entry| Some((entry.id?, None))));
        for (id, expected) in ids {
            let found = log.position_of(&id)?;
            ensure!(found == expected, "the id of the batch at {expected:?} leads to {found:?}");
        }

        self.check_seen()?;
        let mut reader = log.read(None)?;
        for position in earliest..next {
            let record = reader.next_record()?.filter(|record| record.position == position);
            ensure!(record.is_some(), "a reader missed position {position}");
            record.inspect(|record| self.saw(record));
            self.check_seen()?;
        }

        let status = undamaged_status(log)?;
        let bookmark = status.consumers.first().map(|consumer| consumer.position);
        let allowed = self.committed..=Some(next);
        ensure!(allowed.contains(&bookmark), "the bookmark is at {bookmark:?}, outside {allowed:?}");

        let marks: BTreeMap<_, _> = self.records.values().filter_map(|entry| entry.mark).collect();
        for source in super::workload::SOURCES {
            let (stored, expected) = (log.mark(source)?, marks.get(source).copied());
            ensure!(stored == expected, "the mark {source} is {stored:?}, and its batches say {expected:?}");
        }
        Ok(())
    }

    fn check_seen(&mut self) -> Result<(), Finding> {
        for (position, digest) in self.seen.drain(..) {
            let right = self.records.get(&position).is_some_and(|entry| entry.digest == digest);
            ensure!(right, "position {position} was read with bytes that were not appended there");
        }
        Ok(())
    }
}

/// A status reports a failed read as damage, and a cut may come in the middle of a check.
fn undamaged_status(log: &Log) -> Result<Status, Finding> {
    let status = log.status()?;
    match status.damage.first() {
        Some(damage) => Err(Finding::Refused(Error::Corrupt {
            path: Default::default(),
            positions: 0..0,
            cause: damage.clone(),
        })),
        None => Ok(status),
    }
}
