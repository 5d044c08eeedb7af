//! What the callers were told about each batch, and the check of a recovered log against that.

use std::collections::BTreeMap;
use std::ops::Range;

use firmlog::Log;

/// A record starts with the number of its batch, and its own number in the batch.
pub const HEADER_BYTES: usize = 2;

#[derive(Debug)]
pub struct Entry {
    pub caller: usize,
    pub record_bytes: Vec<usize>,
    /// Whether it moves its caller's mark, to the batch's number.
    pub has_mark: bool,
    /// Whether its number is its id. Then any caller may send it again.
    pub has_id: bool,
    pub positions: Option<Range<u64>>,
    pub is_refused: bool,
}

#[derive(Default)]
pub struct Ledger {
    /// By the batch's number.
    pub entries: Vec<Entry>,
    /// The batches that were reported as durable, in the order of the reports.
    pub acknowledged: Vec<usize>,
}

pub fn source(caller: usize) -> String {
    format!("caller {caller}")
}

impl Ledger {
    pub fn records(&self, batch: usize) -> Vec<Vec<u8>> {
        let record = |(index, &bytes): (usize, &usize)| {
            let header = [batch, index].map(|number| u8::try_from(number).expect("a run is short"));
            let mut record = header.repeat(bytes.div_ceil(HEADER_BYTES));
            record.truncate(bytes);
            record
        };
        self.entries[batch].record_bytes.iter().enumerate().map(record).collect()
    }

    /// The batches that have been given their positions so far.
    pub fn admitted(&self) -> Vec<usize> {
        (0..self.entries.len()).filter(|&batch| self.entries[batch].positions.is_some()).collect()
    }

    /// One past the last position that a caller has heard of.
    pub fn end(&self) -> u64 {
        self.entries.iter().filter_map(|entry| Some(entry.positions.as_ref()?.end)).max().unwrap_or(0)
    }

    /// Checks a log that was recovered from a power cut, which came after this many `acknowledgements`.
    pub fn check(&self, log: &Log, acknowledgements: usize) {
        let (mut found, mut marks) = (BTreeMap::new(), BTreeMap::new());
        let (mut reader, mut position) = (log.read(None).unwrap(), 0);
        let mut next = || reader.next_record().unwrap().map(|record| (record.position, record.data.to_vec()));
        while let Some(first) = next() {
            let (batch, start) = (usize::from(first.1[0]), position);
            let (entry, mut first) = (&self.entries[batch], Some(first));
            for expected in self.records(batch) {
                let is_whole = first.take().or_else(&mut next) == Some((position, expected));
                assert!(is_whole, "position {position} is not as in batch {batch}: {entry:?}");
                position += 1;
            }
            assert!(!entry.is_refused, "batch {batch} was refused, and is in the log: {entry:?}");
            assert!(found.insert(batch, start).is_none(), "batch {batch} is in the log twice");
            let is_in_place = entry.positions.as_ref().is_none_or(|told| *told == (start..position));
            assert!(is_in_place, "batch {batch} is at {start}: {entry:?}");
            marks.extend(entry.has_mark.then_some((entry.caller, batch as u64)));
        }
        assert_eq!(log.next_position().unwrap(), position, "the records end before the log does");
        for batch in &self.acknowledged[..acknowledgements] {
            let entry = &self.entries[*batch];
            assert!(found.contains_key(batch), "batch {batch} was acknowledged, and is lost: {entry:?}");
        }
        for (batch, _) in self.entries.iter().enumerate().filter(|(_, entry)| entry.has_id) {
            assert_eq!(
                log.position_of(&batch.to_le_bytes()).unwrap(),
                found.get(&batch).copied(),
                "the id of batch {batch}"
            );
        }
        for Entry { caller, .. } in self.entries.iter().filter(|entry| entry.has_mark) {
            let mark = log.mark(&source(*caller)).unwrap();
            assert_eq!(
                mark,
                marks.get(caller).copied(),
                "the mark of caller {caller} is not its last batch's"
            );
        }
    }
}
