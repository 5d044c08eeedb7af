//! What records cost on disk.

use std::thread;
use std::time::Duration;

use firmlog::Mode;
use firmlog_tests::{Site, assert_holds, figure, fill, payload, role};
use nix::sys::signal::{Signal, raise};

use crate::each_backend_in_company;

const MIB: u64 = 1 << 20;

/// The files' blocks, without those that have only zeros. In a log that never recycled a segment, those
/// are the preallocation and the control file's unused areas.
fn used_bytes(site: &Site) -> u64 {
    let used = |file: &Vec<u8>| file.chunks(4096).filter(|block| block.iter().any(|&byte| byte != 0)).count();
    site.contents().values().map(used).sum::<usize>() as u64 * 4096
}

#[test]
fn single_appends_of_100_bytes_take_at_most_132_each() {
    const RECORDS: u64 = 100_000;
    each_backend_in_company(|site| {
        let log = site.writer();
        for position in 0..RECORDS {
            log.append(&payload(position, 100)).unwrap();
        }
        let (status, allocated) = (log.status().unwrap(), site.allocated_bytes());
        assert_eq!(status.commits, RECORDS, "every append is a commit of its own");
        drop(log);

        let used = used_bytes(site);
        let (each, ahead) = (used as f64 / RECORDS as f64, allocated.saturating_sub(used));
        figure(&format!(
            "io={}: {RECORDS} appends of 100 bytes take {each:.1} bytes each, plus {:.1} MiB preallocated",
            site.io,
            ahead as f64 / MIB as f64,
        ));
        assert!((100 * RECORDS..=132 * RECORDS).contains(&used));
        assert!(ahead <= status.segment_bytes);
        assert_holds(&site.open(Mode::Read), 0..RECORDS);
    });
}

#[test]
fn records_of_100_bytes_in_large_batches_take_at_most_108_each() {
    each_backend_in_company(|site| {
        fill(&site.writer(), 100, 1000, 100);
        let each = used_bytes(site) as f64 / 100_000.0;
        figure(&format!(
            "io={}: in batches of 1000, records of 100 bytes take {each:.1} bytes each",
            site.io
        ));
        assert!((100.0..=108.0).contains(&each));
    });
}

#[test]
fn a_new_quiet_log_takes_at_most_4_mib() {
    each_backend_in_company(|site| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        // Whatever is preallocated in the background counts too.
        thread::sleep(Duration::from_millis(500));
        let allocated = site.allocated_bytes();
        figure(&format!("io={}: a log of ten small records takes {} KiB", site.io, allocated >> 10));
        assert!(allocated <= 4 * MIB);
    });
}

#[test]
fn segments_cut_short_by_kills_give_their_space_back() {
    let writer = role("writer", |site, _| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend_in_company(|site| {
        for _ in 0..30 {
            writer.start(site).wait();
        }
        assert_holds(&site.writer(), 0..300);
        let allocated = site.allocated_bytes();
        figure(&format!(
            "io={}: 30 killed writers of ten small records leave {} KiB",
            site.io,
            allocated >> 10
        ));
        assert!(allocated <= 4 * MIB + 30 * (64 << 10));
    });
}
