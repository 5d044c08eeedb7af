//! A handle that asks to be the host.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use firmlog::{Error, Log};
use firmlog_tests::puppet::{append_at, obey};
use firmlog_tests::{
    Role, Site, assert_fails, assert_holds, block_on, each_backend, eventually, payload, role,
};

use super::host_pid;
use crate::resources::{assert_settles_within, descriptors_and_threads};

fn open_as_heir(site: &Site) -> firmlog::Result<Log> {
    site.shared_options().host(true).open(&site.path)
}

fn heir() -> Role {
    role("heir", |site, parent| obey(&open_as_heir(site).unwrap(), parent))
}

/// Appends in every way until `is_over`, and returns the next position. Nobody else appends.
fn append_in_every_way(log: &Log, is_over: &AtomicBool) -> u64 {
    let mut next = 0;
    while !is_over.load(SeqCst) {
        let record = |offset| payload(next + offset, 100);
        assert_eq!(log.submit(&record(0)).unwrap(), next);
        let queue = log.append_queue().unwrap();
        let ticket = queue.push(record(1));
        eventually(|| queue.advance() && ticket.outcome().is_some());
        assert_eq!(ticket.outcome().unwrap().unwrap(), next + 1..next + 2);
        assert_eq!(block_on(log.append_async(&record(2))).unwrap(), next + 2);
        log.wait(log.submit(&record(3)).unwrap(), None).unwrap();
        log.submit(&record(4)).and_then(|_| log.sync()).unwrap();
        assert_eq!(log.append(&record(5)).unwrap(), next + 5);
        next += 6;
    }
    next
}

#[test]
fn a_busy_host_steps_down_for_each_heir_and_takes_over_after_it_without_an_error() {
    let heir = heir();
    each_backend(|site| {
        let (log, is_over) = (site.shared(), AtomicBool::new(false));
        let end = thread::scope(|scope| {
            let appending = scope.spawn(|| append_in_every_way(&log, &is_over));
            for _ in 0..10 {
                let heir = heir.open(site);
                eventually(|| host_pid(site) == Some(heir.pid()) || appending.is_finished());
                heir.finish();
                eventually(|| host_pid(site) == Some(std::process::id()) || appending.is_finished());
            }
            is_over.store(true, SeqCst);
            appending.join().unwrap()
        });
        assert_holds(&log, 0..end);
        log.close().unwrap();
        assert_eq!(log.stats().unwrap().records, end);
    });
}

#[test]
fn stepping_down_gives_back_what_hosting_took() {
    let user = role("user", |site, _| {
        let before = descriptors_and_threads();
        let log = site.shared();
        let step_down = |position| {
            let heir = open_as_heir(site).unwrap();
            eventually(|| heir.await_upkeep().is_ok());
            append_at(&log, position..position + 1);
            heir.close().unwrap();
            eventually(|| log.await_upkeep().is_ok());
        };
        step_down(0);
        let (descriptors, threads) = descriptors_and_threads();
        (1..10).for_each(step_down);
        assert_settles_within((descriptors + 4, threads));
        drop(log);
        assert_settles_within(before);
    });
    each_backend(|site| user.start(site).finish());
}

#[test]
fn an_heir_that_is_paused_before_its_turn_keeps_nobody_from_hosting() {
    let (heir, puppet) = (heir(), role("puppet", |site, parent| obey(&site.shared(), parent)));
    each_backend(|site| {
        let (host, log) = (puppet.open(site), site.shared());
        host.pause();
        let heir = heir.open(site);
        heir.pause();
        host.resume();
        append_at(&log, 0..3);
        host.append_at(3..4);
        heir.resume();
        eventually(|| host_pid(site) == Some(heir.pid()));
        // The former host is an ordinary guest now.
        host.pause();
        append_at(&log, 4..5);
        assert_holds(&log, 0..5);
    });
}

#[test]
fn a_log_has_one_heir_and_only_a_shared_handle_can_be_it() {
    let heir = heir();
    each_backend(|site| {
        let heir = heir.open(site);
        assert_fails!(open_as_heir(site), Error::Locked { pid, .. } if *pid == Some(heir.pid()));
        assert_fails!(site.options().host(true).open(&site.path), Error::InvalidArgument(_));
    });
}
