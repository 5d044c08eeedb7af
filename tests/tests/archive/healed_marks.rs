//! Marks that damage has taken, and that a repair brings back from the archive.

use std::fs;

use firmlog::{Batch, Error, Log, Mode};
use firmlog_tests::{Site, assert_fails, payload, role};
use nix::sys::resource::{Resource, setrlimit};

use crate::layout::CONTROL;
use crate::place::{Place, append_each, flip, on_directory, quietly};

const HEALED: &str = "the-healed-source";
/// Their table takes so many pages that a second one does not fit behind it in the control file.
const OTHER_SOURCES: u64 = 300;

fn other_source(number: u64) -> String {
    format!("{number:0250}")
}

/// Flips a bit in the frame that sets the mark. The writer may not have lived to give the segment its name.
fn rot_the_change(site: &Site) {
    for path in site.files().iter().filter(|path| !path.ends_with(CONTROL)) {
        let found = fs::read(path).unwrap().windows(HEALED.len()).rposition(|name| name == HEALED.as_bytes());
        found.into_iter().for_each(|at| flip(path, at));
    }
}

fn assert_deleted(log: &Log) {
    assert_eq!(log.mark(HEALED).unwrap(), None);
    assert_eq!(log.status().unwrap().marks.len() as u64, OTHER_SOURCES);
}

#[test]
fn a_healed_mark_that_is_deleted_on_a_full_disk_stays_deleted() {
    let doomed = role("doomed", |site, parent| {
        let log = site.writer();
        log.append_batch(Batch::new(&[payload(0, 1000)]).mark(HEALED, 7)).unwrap();
        append_each(&log, 10);
        parent.say("appended");
        parent.linger();
    });
    let cramped = role("cramped", |site, _| {
        // The control file cannot grow, and the log takes that for a full disk.
        let bytes = fs::metadata(site.path.join(CONTROL)).unwrap().len();
        setrlimit(Resource::RLIMIT_FSIZE, bytes, bytes).unwrap();
        let log = site.rolling_writer();
        assert_eq!(log.mark(HEALED).unwrap(), Some(7));
        log.delete_mark(HEALED).unwrap();
        log.close().unwrap();
        assert_deleted(&site.rolling_writer());
    });
    on_directory(|site, place: &Place| {
        let log = place.writer(site);
        for number in 0..OTHER_SOURCES {
            log.submit_batch(Batch::<&[u8]>::new(&[]).mark(&other_source(number), 1)).unwrap();
        }
        log.close().unwrap();
        let mut writer = doomed.start(site);
        writer.expect("appended");
        place.open(site, Mode::Maintain).archive().unwrap();
        writer.kill();
        writer.wait();
        rot_the_change(site);

        let log = place.open(site, Mode::Maintain);
        assert_fails!(log.mark(HEALED), Error::Corrupt { .. });
        log.repair_from_archive(false, quietly).unwrap();
        assert_eq!(log.mark(HEALED).unwrap(), Some(7));
        cramped.start(site).finish();
        assert_deleted(&log);
        assert_deleted(&site.writer());
    });
}
