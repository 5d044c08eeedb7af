//! Nothing that a user without write access does holds up the writer.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use firmlog::{ConsumerOptions, Error, Log, Mode, Result, Retention};
use firmlog_tests::{Line, PATIENCE, Site, assert_holds, fill, let_others_block, payload, role};
use nix::fcntl::{FcntlArg, fcntl};

use crate::permissions::{become_user, each_backend_as_root};
use crate::stopped_sides::repeat;

/// Two of these do not fit a small segment.
pub const ROLLING_RECORD_BYTES: usize = 40_000;

pub fn become_stranger() {
    become_user(61_003, 61_003);
}

/// The first roll may go into a segment that was prepared earlier. The second needs the upkeep to have run since.
pub fn roll_twice(log: &Log) {
    for _ in 0..2 {
        log.append(&payload(log.next_position().unwrap(), ROLLING_RECORD_BYTES)).unwrap();
    }
}

pub fn ask_for_a_consumer_in_vain(log: &Log) -> Result<()> {
    match log.consumer("uninvited", ConsumerOptions::new()).expect_err("this user may not write") {
        Error::Io { error, .. } if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        error => Err(error),
    }
}

/// For each line from the parent, takes a shared lock on every file that allows it, and keeps those locks.
/// They exclude what `lockf(LOCK_SH)` excludes, but this process does not lose them when it closes the log.
/// It answers with the files' names, and then with whether its status shows a writer.
fn lock_what_can_be_read(site: &Site, parent: &Line) {
    become_stranger();
    let mut locked = Vec::new();
    let (l_type, l_whence) = (libc::F_RDLCK as _, libc::SEEK_SET as _);
    let whole_file = libc::flock { l_type, l_whence, l_start: 0, l_len: 0, l_pid: 0 };
    while parent.listen().is_some() {
        let log = site.open(Mode::Read);
        let mut names = Vec::new();
        for path in site.files() {
            let Ok(file) = File::open(&path) else { continue };
            if fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file)).is_ok() {
                names.push(path.file_name().unwrap().to_str().unwrap().to_owned());
                locked.push(file);
            }
        }
        parent.say(names.join(" "));
        parent.say(log.status().unwrap().writer_alive);
    }
}

/// Has the locks taken, checks that the files in `expected` are among them, and says whether a writer shows.
#[track_caller]
fn lock_and_look(stranger: &Line, expected: &[&str]) -> bool {
    stranger.say("lock");
    let names: String = stranger.hear();
    assert!(expected.iter().all(|name| names.contains(name)), "only these are locked: {names}");
    stranger.hear()
}

#[test]
fn shared_locks_on_every_file_keep_no_writer_from_opening_or_rolling() {
    let stranger = role("stranger", lock_what_can_be_read);
    each_backend_as_root(|site| {
        fill(&site.rolling_writer(), 3, 1, 100);
        let stranger = stranger.start(site);
        for _ in 0..3 {
            let active = format!("{}.flog", site.segment_starts().last().unwrap());
            assert!(!lock_and_look(&stranger, &["firmlog.control", &active]));
            let log = site.writer();
            fill(&log, 1, 1, 100);
            assert!(lock_and_look(&stranger, &["firmlog.control"]));
            roll_twice(&log);
            roll_twice(&log);
            log.close().unwrap();
        }
        assert_holds(&site.open(Mode::Read), 0..18);
        stranger.finish();
    });
}

#[test]
fn shared_locks_do_not_make_a_dead_writer_look_alive() {
    let stranger = role("stranger", lock_what_can_be_read);
    let writer = role("writer", |site, parent| {
        let log = site.rolling_writer();
        roll_twice(&log);
        log.await_upkeep().unwrap();
        parent.say("appended");
        parent.linger();
    });
    each_backend_as_root(|site| {
        let mut writer = writer.start(site);
        writer.expect("appended");
        let stranger = stranger.start(site);
        assert!(lock_and_look(&stranger, &["firmlog.control"]));
        writer.kill();
        writer.wait();
        assert!(!lock_and_look(&stranger, &["firmlog.control", "firmlog.live", ".flog"]));

        let log = site.writer();
        roll_twice(&log);
        assert!(lock_and_look(&stranger, &[]));
        assert_holds(&log, 0..4);
        stranger.finish();
    });
}

#[test]
fn four_users_who_retry_a_refused_consumer_among_ten_thousand_hold_up_no_roll() {
    let stranger = role("stranger", |site, parent| {
        become_stranger();
        let log = site.open(Mode::Read);
        repeat(parent, |_| ask_for_a_consumer_in_vain(&log));
    });
    each_backend_as_root(|site| {
        let log = site.rolling_writer();
        log.consumer("first", ConsumerOptions::new()).unwrap();
        // A refused user only lists the bookmarks, so more names for the first will do.
        let first = fs::read_dir(site.path.join("consumers")).unwrap().next().unwrap().unwrap();
        for number in 1..10_000 {
            let name = format!("{number}-{}", first.file_name().display());
            fs::hard_link(first.path(), first.path().with_file_name(name)).unwrap();
        }
        let strangers = [(); 4].map(|()| stranger.start(site));
        for stranger in &strangers {
            stranger.say("work");
            stranger.expect("worked");
            roll_twice(&log);
        }
        assert_holds(&log, 0..8);
        strangers.into_iter().for_each(|stranger| stranger.finish());
    });
}

#[test]
fn a_writer_closes_while_its_retention_pass_waits_for_a_reader() {
    let stranger = role("stranger", |site, parent| {
        become_stranger();
        // A consumer that is stopped in the middle of a seek has this lock.
        let control = File::open(site.path.join("firmlog.control")).unwrap();
        control.lock_shared().unwrap();
        parent.say("locked");
        parent.linger();
    });
    each_backend_as_root(|site| {
        let log = site.rolling_writer();
        let stranger = stranger.start(site);
        stranger.expect("locked");
        let mut policy = Retention::new(Some(Duration::from_millis(1)));
        policy.max_records = Some(1);
        log.set_retention(policy).unwrap();
        roll_twice(&log);
        let_others_block();
        let started = Instant::now();
        log.close().unwrap();
        assert!(started.elapsed() < PATIENCE / 2, "closing waited for the reader");
        assert_holds(&site.writer(), 0..2);
    });
}
