//! A mark for each of 100,000 clients.

use std::fs;

use firmlog::{Batch, Error, Io, Log, Mode};
use firmlog_tests::{Site, assert_fails, figure, payload, scratch};

const SOURCES: u64 = 100_000;
const RECORD_BYTES: usize = 100;
/// The records of one measurement. They fill dozens of small segments, so the cost of a roll counts.
const SAMPLE: u64 = 10_000;

/// As long as a UUID.
fn source(number: u64) -> String {
    format!("client-{number:029}")
}

/// Submits one record for each of these sources, which moves its mark to `value`.
fn mark_each(log: &Log, sources: impl Iterator<Item = u64>, value: u64) {
    for number in sources {
        log.submit_batch(Batch::new(&[payload(number, RECORD_BYTES)]).mark(&source(number), value)).unwrap();
    }
}

/// How much the closed log's files grow for each record, if the records come from `sources` sources in turn.
fn bytes_per_record(site: &Site, sources: u64, first_value: u64) -> u64 {
    let size = || site.files().iter().map(|file| fs::metadata(file).unwrap().len()).sum::<u64>();
    let (before, log) = (size(), site.writer());
    for round in 0..SAMPLE / sources {
        mark_each(&log, 0..sources, first_value + round);
    }
    log.close().unwrap();
    size().saturating_sub(before) / SAMPLE
}

#[test]
fn a_hundred_thousand_sources_keep_their_marks_and_make_no_record_dearer() {
    let folder = scratch();
    let site = Site { path: folder.path().join("log"), io: Io::Auto };
    mark_each(&site.rolling_writer(), 0..100, 0);
    let with_few = bytes_per_record(&site, 100, 1);
    mark_each(&site.writer(), 100..SOURCES, 0);
    let with_many = bytes_per_record(&site, 100, 101);
    let spread_out = bytes_per_record(&site, SAMPLE, 1000);
    figure(&format!(
        "a marked record of {RECORD_BYTES} B takes {with_few} B with 100 sources, {with_many} B with {SOURCES}, \
         and {spread_out} B if each record moves another of those"
    ));
    let change_bytes = source(0).len() as u64 + 17;
    // A record and its mark have a frame each, and the slots of a small segment add half as much again.
    assert!(with_few <= (RECORD_BYTES as u64 + change_bytes + 2 * 40) * 3 / 2);
    // Until it is compacted, the control file keeps two copies of each change, in pages that may be half full.
    assert!(with_many.max(spread_out) <= with_few + 4 * change_bytes);

    let value = |number| if number < SAMPLE { 1000 } else { 0 };
    let marks: Vec<_> = (0..SOURCES).map(|number| (source(number), value(number))).collect();
    for mode in [Mode::Read, Mode::Append] {
        let log = site.open(mode);
        assert!(log.status().unwrap().marks == marks, "in mode {mode}");
        for (source, value) in marks.iter().step_by(97) {
            assert_eq!(log.mark(source).unwrap(), Some(*value));
        }
    }
    let (log, last) = (site.writer(), source(SOURCES - 1));
    assert_fails!(log.append_batch(Batch::new(&[b"again"]).mark(&last, 0)), Error::Conflict { .. });
}
