//! Concurrent appends share syncs.

use std::sync::Barrier;
use std::thread;

use firmlog_tests::{figure, payload, read_all, tag_of};

use crate::each_backend_alone;

const THREADS: u64 = 64;
const APPENDS_EACH: u64 = 1000;

#[test]
fn sixty_four_threads_put_twenty_or_more_records_behind_each_sync() {
    each_backend_alone(|site| {
        let (log, start) = (&site.writer(), &Barrier::new(THREADS as usize));
        thread::scope(|scope| {
            for first_tag in (0..THREADS).map(|thread| thread * APPENDS_EACH) {
                scope.spawn(move || {
                    start.wait();
                    for tag in first_tag..first_tag + APPENDS_EACH {
                        log.append(&payload(tag, 256)).unwrap();
                    }
                });
            }
        });

        let (records, syncs) = (THREADS * APPENDS_EACH, log.status().unwrap().commits);
        let share = records as f64 / syncs as f64;
        figure(&format!(
            "io={}: {records} records of 256 bytes in {syncs} syncs, {share:.1} to a sync",
            site.io
        ));
        assert!(share >= 20.0);
        assert!(syncs >= APPENDS_EACH, "one thread's appends cannot share a sync");
        let mut tags: Vec<_> = read_all(log).iter().map(|record| tag_of(&record.data)).collect();
        tags.sort();
        assert!(tags.into_iter().eq(0..records));
    });
}
