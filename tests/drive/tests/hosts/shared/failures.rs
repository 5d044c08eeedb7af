//! A failed sync stops every handle, and no process hides it by taking over.

use firmlog::{Error, Log, Mode};
use firmlog_drive::{Drive, FileSystem, Spec};
use firmlog_tests::puppet::{append_at, puppet};
use firmlog_tests::{PATIENCE, Site, assert_fails, assert_holds, eventually, payload, readable, role};

use crate::each_backend_on;

/// A failed flush cannot shut it down.
fn each_backend(test: impl FnMut(&Drive, &Site)) {
    each_backend_on(Spec::new(FileSystem::Ext4WithoutJournal), test);
}

/// Appends from `first` on until that fails, which the first attempt does unless the upkeep meets the failure.
fn append_into_a_failed_flush(drive: &Drive, log: &Log, first: u64) {
    drive.fail_flush_after(0);
    let failure = (first..first + 100).find_map(|position| log.append(&payload(position, 100)).err());
    let failure = failure.expect("an append hears of the failed flush");
    assert!(matches!(failure, Error::OutcomeUnknown { .. } | Error::Stopped { .. }), "{failure:?}");
    assert_eq!(failure.errno(), Some(libc::EIO), "{failure:?}");
}

#[track_caller]
fn reopen_and_append(site: &Site) -> (Log, u64) {
    let log = site.shared();
    let next = log.next_position().unwrap();
    append_at(&log, next..next + 3);
    (log, next + 3)
}

#[test]
fn a_failed_sync_reaches_busy_idle_and_paused_handles_and_opening_again_recovers() {
    let puppet = puppet();
    each_backend(|drive, site| {
        let (host, paused) = (puppet.open(site), puppet.open(site));
        let (busy, idle) = (site.shared(), site.shared());
        paused.append_at(0..1);
        paused.pause();
        append_at(&idle, 1..2);
        let descriptor = idle.fd().unwrap();
        append_into_a_failed_flush(drive, &busy, 2);

        eventually(|| {
            assert!(readable(descriptor, PATIENCE));
            nix::unistd::read(descriptor, &mut [0; 8]).unwrap();
            idle.sync().is_err()
        });
        for log in [&busy, &idle] {
            assert_fails!(log.append(b"late"), Error::Stopped { cause } if cause.errno() == Some(libc::EIO));
        }
        host.expect_refusal("Stopped");
        eventually(|| site.open(Mode::Read).status().unwrap().writer_pid.is_none());

        let (log, next) = reopen_and_append(site);
        paused.resume();
        paused.expect_refusal("Stopped");
        for stopped in [busy, idle] {
            assert_fails!(stopped.submit(b"late"), Error::Stopped { .. });
            assert_fails!(stopped.close(), Error::Stopped { .. });
        }
        drive.power_on().unwrap();
        drop((log, host, paused));
        assert_holds(&site.writer(), 0..next);
    });
}

#[test]
#[allow(unsafe_code)]
fn a_host_that_exits_as_soon_as_its_sync_fails_does_not_pass_for_one_that_was_killed() {
    let hasty = role("hasty", |site, parent| {
        let log = site.shared();
        parent.say("open");
        parent.expect("append");
        while log.append(b"record").is_ok() {}
        // SAFETY: it ends the process, as a program's `abort` would, before any thread can tidy up.
        unsafe { libc::_exit(0) }
    });
    each_backend(|drive, site| {
        let (mut host, log) = (hasty.open(site), site.shared());
        append_at(&log, 0..1);
        drive.fail_flush_after(0);
        host.say("append");
        host.wait();
        assert_fails!(log.append(b"late"), Error::Stopped { .. });
    });
}

#[test]
fn a_guest_that_has_slept_through_a_host_and_its_failure_stops_too() {
    let puppet = puppet();
    each_backend(|drive, site| {
        let (host, early, late) = (puppet.open(site), puppet.open(site), puppet.open(site));
        early.append_at(0..1);
        late.append_at(1..2);
        [&early, &late].into_iter().for_each(|guest| guest.pause());
        drop(host);
        let successor = site.shared();
        append_into_a_failed_flush(drive, &successor, 2);
        assert_fails!(successor.close(), Error::Stopped { .. } | Error::OutcomeUnknown { .. });

        // One finds no host and could take over. The other finds a new one.
        early.resume();
        early.expect_refusal("Stopped");
        let (log, next) = reopen_and_append(site);
        late.resume();
        late.expect_refusal("Stopped");
        assert_holds(&log, 0..next);
    });
}

#[test]
fn a_sync_that_fails_while_a_guest_takes_over_stops_the_other_guests() {
    let puppet = puppet();
    each_backend(|drive, site| {
        let (host, paused, log) = (puppet.open(site), puppet.open(site), site.shared());
        paused.append_at(0..1);
        paused.pause();
        host.pause();
        nix::unistd::syncfs(std::fs::File::open(drive.path()).unwrap()).unwrap();
        drive.fail_flush_after(0);
        drop(host);
        assert_fails!(log.append(b"late"), Error::Stopped { cause } if cause.errno() == Some(libc::EIO));
        paused.resume();
        paused.expect_refusal("Stopped");
        let (log, next) = reopen_and_append(site);
        assert_holds(&log, 0..next);
    });
}
