//! The writer's own passes.

use std::time::Duration;
use std::{fs, thread};

use firmlog::{Check, Mode, Retention};
use firmlog_tests::{assert_holds, each_backend, fill, role};

use crate::{HOUR, plain, wait_until};

fn by_age(interval: Duration, max_age: Duration) -> Retention {
    let mut policy = Retention::new(Some(interval));
    policy.max_age = Some(max_age);
    policy
}

#[test]
fn a_policy_from_another_process_takes_effect_in_an_idle_writer() {
    let writer = role("writer", |site, parent| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        parent.say("idle");
        parent.linger();
        fill(&log, 1, 1, 100);
    });
    each_backend(|site| {
        let writer = writer.start(site);
        writer.expect("idle");
        let operator = site.open(Mode::Maintain);
        operator.set_retention(by_age(HOUR, HOUR)).unwrap();
        operator.set_retention(by_age(Duration::from_millis(20), Duration::from_millis(50))).unwrap();
        wait_until("the log is empty", || site.segment_starts().is_empty());
        operator.clear_retention().unwrap();
        writer.finish();
        assert_holds(&operator, 10..11);
    });
}

#[test]
fn appends_go_on_beside_incessant_passes_and_closing_is_no_failed_pass() {
    each_backend(|site| {
        let policy = by_age(Duration::from_millis(1), Duration::from_millis(5));
        for round in 1..=40 {
            let log = site.rolling_writer();
            log.set_retention(policy).unwrap();
            (0..5).for_each(|_| fill(&log, 1, 1, 9000));
            log.close().unwrap();
            let log = site.open(Mode::Read);
            let status = log.status().unwrap();
            assert_eq!((status.retention.unwrap().last_error, status.damage), (None, vec![]));
            assert_holds(&log, status.earliest_position..round * 5);
        }
        assert!(site.open(Mode::Read).earliest_position().unwrap() > 0, "no pass ever ran");
    });
}

/// How often each thread has been switched out, but for the one that checks for a waiter that the log is still there.
fn switches(pid: u32) -> Vec<u64> {
    let mut switches = Vec::new();
    for task in fs::read_dir(format!("/proc/{pid}/task")).unwrap() {
        let Ok(status) = fs::read_to_string(task.unwrap().path().join("status")) else { continue };
        let counts = status.lines().filter_map(|line| line.split_once("ctxt_switches:\t"));
        if !status.starts_with("Name:\tfirmlog-watch\n") {
            switches.push(counts.map(|(_, count)| count.parse::<u64>().unwrap()).sum());
        }
    }
    switches
}

#[test]
fn between_passes_neither_a_writer_nor_a_waiting_worker_wakes() {
    let host = role("host", |site, parent| {
        let log = site.writer();
        log.set_retention(by_age(HOUR, 24 * HOUR)).unwrap();
        fill(&log, 1, 1, 100);
        let group = log.group("workers", plain()).unwrap();
        group.claim("one", 1, HOUR, None).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| group.claim("two", 1, HOUR, None).unwrap());
            parent.say("idle");
            parent.linger();
            fill(&log, 1, 1, 100);
        });
    });
    each_backend(|site| {
        let host = host.start(site);
        host.expect("idle");
        wait_until("all is silent", || {
            let before = switches(host.pid());
            thread::sleep(Duration::from_millis(1200));
            switches(host.pid()) == before
        });
        assert_eq!(site.open(Mode::Read).status().unwrap().problems(Check::new()), [""; 0]);
        host.finish();
    });
}
