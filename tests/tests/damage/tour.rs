//! Reads a whole log the way its errors say to.

use std::ops::Range;
use std::path::{Path, PathBuf};

use firmlog::{Error, Log, Mode, ReadOptions};
use firmlog_tests::{Site, Stored, payload, tag_of};

/// Every position of the log is in exactly one of these.
#[derive(Default)]
pub struct Tour {
    pub records: Vec<Stored>,
    pub damage: Vec<(PathBuf, Range<u64>)>,
    pub gaps: Vec<Range<u64>>,
}

impl Tour {
    #[track_caller]
    pub fn of(log: &Log) -> Self {
        let mut tour = Self::default();
        let mut reader = log.read(None).unwrap();
        let mut next = log.earliest_position().unwrap();
        loop {
            let passed = match reader.next_record() {
                Ok(None) => break,
                Ok(Some(record)) => {
                    let position = record.position;
                    tour.records.push(record.into());
                    position..position + 1
                }
                Err(Error::Gap { positions }) => {
                    tour.gaps.push(positions.clone());
                    positions
                }
                Err(Error::Corrupt { path, positions, .. }) => {
                    reader = log.read(Some(positions.end)).unwrap();
                    tour.damage.push((path, positions.clone()));
                    positions
                }
                Err(other) => panic!("at position {next}: {other}"),
            };
            assert!(passed.start == next && !passed.is_empty(), "{passed:?} came at position {next}");
            next = passed.end;
        }
        assert_eq!(next, log.next_position().unwrap());
        tour
    }

    /// For a log whose records are tagged with their positions.
    #[track_caller]
    pub fn of_tagged(log: &Log) -> Self {
        let tour = Self::of(log);
        tour.records.iter().for_each(|record| assert_eq!(tag_of(&record.data), record.position));
        tour
    }

    /// The damaged positions, with neighbours joined.
    pub fn damaged(&self) -> Vec<Range<u64>> {
        let mut joined: Vec<Range<u64>> = Vec::new();
        for (_, positions) in &self.damage {
            match joined.last_mut() {
                Some(last) if last.end == positions.start => last.end = positions.end,
                _ => joined.push(positions.clone()),
            }
        }
        joined
    }
}

/// Like [`Tour::damaged`], for a reader in reverse.
fn damaged_in_reverse(log: &Log) -> Vec<Range<u64>> {
    let mut reader = log.read_with(&ReadOptions::new().reverse(true)).unwrap();
    let (earliest, mut damaged) = (log.earliest_position().unwrap(), Vec::<Range<u64>>::new());
    while !reader.is_finished() {
        let position = reader.position();
        match reader.next_record() {
            Ok(record) => assert_eq!(record.map(|record| tag_of(record.data)), Some(position)),
            Err(Error::Gap { positions }) => assert_eq!(positions.end, position + 1),
            Err(Error::Corrupt { positions, .. }) if positions.contains(&position) => {
                match damaged.first_mut() {
                    Some(later) if later.start <= positions.end => later.start = positions.start,
                    _ => damaged.insert(0, positions.clone()),
                }
                if positions.start <= earliest {
                    break;
                }
                reader.seek(positions.start - 1).unwrap();
            }
            Err(other) => panic!("at position {position}: {other}"),
        }
    }
    damaged
}

/// Asserts that readers and a scrub both find exactly `lost` unreadable, and blame `path`.
#[track_caller]
pub fn assert_lost(log: &Log, path: &Path, lost: &Range<u64>) {
    let (tour, report) = (Tour::of_tagged(log), log.scrub().unwrap());
    assert_eq!(tour.damaged(), std::slice::from_ref(lost), "for a reader");
    assert_eq!(damaged_in_reverse(log), std::slice::from_ref(lost), "in reverse");
    assert_eq!(report.damaged, std::slice::from_ref(lost), "for a scrub");
    tour.damage.iter().for_each(|(blamed, _)| assert_eq!(blamed, path));
    // Lost marks are the whole folder's.
    let is_placed = |finding| blames(finding, path) || blames(finding, path.parent().unwrap());
    assert!(blames(&report.findings[0], path) && report.findings.iter().all(is_placed), "{report:?}");
}

/// Asserts that the loss is the same in every mode, and after an append at position `next`.
#[track_caller]
pub fn assert_goes_on(site: &Site, path: &Path, lost: &Range<u64>, next: u64) {
    assert_lost(&site.open(Mode::Read), path, lost);
    let log = site.writer();
    assert_eq!(log.append(&payload(next, 5000)).unwrap(), next);
    assert_lost(&log, path, lost);
    log.close().unwrap();
    let log = site.open(Mode::Maintain);
    assert_eq!(log.next_position().unwrap(), next + 1);
    assert_lost(&log, path, lost);
}

pub fn blames(error: &Error, file: &Path) -> bool {
    matches!(error, Error::Corrupt { path, .. } if path == file)
}
