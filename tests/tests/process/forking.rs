//! Handles inherited through `fork`. The forks happen in child processes, away from other tests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{process, thread};

use firmlog::{Batch, Clock, Error, Log, Mode, Trim};
use firmlog_tests::{assert_fails, assert_holds, block_on, each_backend, fill, role};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, alarm};

/// Runs `body` in a forked process, which then exits normally. What it owns is dropped in both.
#[allow(unsafe_code)]
pub fn fork(body: impl FnOnce()) -> Pid {
    // SAFETY: the only locks that other threads can hold are the allocator's, which the C library
    // resets in the child, and firmlog's, which the child must never touch. That is what is tested.
    match unsafe { nix::unistd::fork() }.unwrap() {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            alarm::set(60);
            process::exit(catch_unwind(AssertUnwindSafe(body)).map_or(1, |()| 0))
        }
    }
}

pub fn assert_ends_well(child: Pid) {
    assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
}

pub fn assert_refuses_everything(log: &Log) {
    assert_fails!(log.append(b"x"), Error::Forked);
    assert_fails!(log.submit(b"x"), Error::Forked);
    assert_fails!(log.try_submit_batch(Batch::new(&["x"])), Error::Forked);
    assert_fails!(block_on(log.append_async(b"x")), Error::Forked);
    assert_fails!(log.wait(0, None), Error::Forked);
    assert_fails!(log.sync(), Error::Forked);
    assert_fails!(log.fd(), Error::Forked);
    assert_fails!(log.mark("orders"), Error::Forked);
    assert_fails!(log.read(None), Error::Forked);
    assert_fails!(log.get(0), Error::Forked);
    assert_fails!(log.earliest_position(), Error::Forked);
    assert_fails!(log.next_position(), Error::Forked);
    assert_fails!(log.position_at(0, Clock::Arrival), Error::Forked);
    assert_fails!(log.trim(Trim::new().max_records(0)), Error::Forked);
    assert_fails!(log.status(), Error::Forked);
    assert!(matches!(log.close(), Ok(()) | Err(Error::Forked)));
}

#[test]
fn a_child_forked_during_appends_is_refused_and_can_open_another_log() {
    let host = role("host", |site, parent| {
        let log = site.rolling_writer();
        fill(&log, 1, 2, 100);
        let mut reader = log.read(None).unwrap();
        reader.next_record().unwrap();
        log.get(0).unwrap();
        let forking = AtomicBool::new(true);
        thread::scope(|scope| {
            scope.spawn(|| {
                while forking.load(Ordering::Relaxed) {
                    fill(&log, 3, 1, 1000);
                }
            });
            let children = [(); 10].map(|()| {
                let child = fork(|| {
                    assert_refuses_everything(&log);
                    assert_fails!(reader.next_record(), Error::Forked);
                    assert_fails!(reader.wait(None), Error::Forked);
                    fill(&site.beside("another").writer(), 2, 1, 100);
                });
                waitpid(child, None).unwrap()
            });
            forking.store(false, Ordering::Relaxed);
            assert!(children.iter().all(|end| matches!(end, WaitStatus::Exited(_, 0))), "{children:?}");
        });
        parent.say(log.next_position().unwrap());
    });
    each_backend(|site| {
        let host = host.start(site);
        let next = host.hear();
        host.finish();
        assert_holds(&site.writer(), 0..next);
        assert_holds(&site.beside("another").writer(), 0..20);
    });
}

#[test]
fn a_child_that_drops_its_inherited_handles_unlocks_and_closes_nothing() {
    let host = role("host", |site, parent| {
        let log = site.writer();
        fill(&log, 1, 2, 100);
        let other = site.open(Mode::Read);
        let mut readers = [log.read(None).unwrap(), other.read(None).unwrap()];
        for reader in &mut readers {
            reader.fd().unwrap();
            reader.next_record().unwrap();
        }
        let mut inherited = Some((log, other, readers));
        assert_ends_well(fork(|| {
            // These files take any descriptor numbers that the fork set free.
            let own = site.beside("another").writer();
            fill(&own, 1, 1, 100);
            drop(inherited.take());
            fill(&own, 1, 1, 100);
            assert_holds(&own, 0..2);
        }));
        parent.say("the child has gone");
        parent.linger();
        let (log, other, _) = inherited.unwrap();
        fill(&log, 1, 2, 100);
        assert_holds(&other, 0..4);
    });
    each_backend(|site| {
        let host = host.start(site);
        host.expect("the child has gone");
        assert_fails!(site.options().open(&site.path), Error::Locked { pid, .. } if *pid == Some(host.pid()));
        host.finish();
    });
}

#[test]
fn a_surviving_child_does_not_keep_a_killed_writers_lock() {
    let host = role("host", |site, parent| {
        let log = site.writer();
        fill(&log, 3, 1, 100);
        assert_ends_well(fork(|| {
            parent.say("forked");
            parent.expect("still there?");
            parent.say("still here");
        }));
    });
    each_backend(|site| {
        let mut host = host.start(site);
        host.expect("forked");
        host.kill();
        host.wait();
        let log = site.writer();
        fill(&log, 1, 1, 100);
        assert_holds(&log, 0..4);
        host.say("still there?");
        host.expect("still here");
    });
}
