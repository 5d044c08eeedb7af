//! Backups: what they hold, what may happen beside them, and what they refuse.

mod contents;
mod meddling;
mod refusals;
mod under_load;

use std::fs;
use std::ops::Range;

use firmlog::{Log, Mode};
use firmlog_tests::{Site, assert_holds, fill};

/// A writer with 1,200 records of 1,000 bytes in about 20 segments. A backup reports its progress several times.
fn long_log(site: &Site) -> Log {
    let log = site.rolling_writer();
    fill(&log, 120, 10, 1000);
    log
}

/// Asserts that `copy` is a sound log with exactly these records, and opens it.
#[track_caller]
fn assert_sound(copy: &Site, positions: Range<u64>) -> Log {
    let log = copy.open(Mode::Read);
    let (scrub, status) = (log.scrub().unwrap(), log.status().unwrap());
    assert!(scrub.ok() && status.damage.is_empty(), "{:?} {:?}", scrub.findings, status.damage);
    assert_holds(&log, positions);
    log
}

/// The names in the folder that the log is in.
fn neighbours(site: &Site) -> Vec<String> {
    let entries = fs::read_dir(site.path.parent().unwrap()).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name != "probe");
    names.sort();
    names
}

fn segment(site: &Site, first_position: u64) -> std::path::PathBuf {
    site.path.join(format!("{first_position:020}.flog"))
}

fn flip_bit(path: &std::path::Path, offset: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset] ^= 1;
    fs::write(path, bytes).unwrap();
}
