//! A process whose clock, C library or process ids differ from those of the others.

#![allow(unsafe_code)]

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use firmlog::{Check, ConsumerOptions, Error, Log, MaxLag, Mode, Retention};
use firmlog_tests::{Site, assert_fails, each_backend, fill, role};

use crate::permissions::each_backend_as_root;

static CLOCK_AHEAD_SECONDS: AtomicI64 = AtomicI64::new(0);
static LACKS_BIRTH_TIMES: AtomicBool = AtomicBool::new(false);

/// Stands in for the C library's function in this program, so that a child can set its own clock.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> libc::c_int {
    // SAFETY: the caller passes a place for the time, as the C library demands.
    unsafe {
        let result = libc::syscall(libc::SYS_clock_gettime, clock, time) as libc::c_int;
        if result == 0 && clock == libc::CLOCK_REALTIME {
            (*time).tv_sec += CLOCK_AHEAD_SECONDS.load(SeqCst);
        }
        result
    }
}

/// Likewise, so that a child can be as a program built with musl, where Rust knows no birth times.
#[unsafe(no_mangle)]
unsafe extern "C" fn statx(folder: i32, path: *const u8, flags: i32, mask: u32, out: *mut u32) -> i32 {
    // SAFETY: the arguments go to the kernel as they came. If it succeeds, `out` starts with the mask of known fields.
    unsafe {
        let result = libc::syscall(libc::SYS_statx, folder, path, flags, mask, out) as i32;
        if result == 0 && LACKS_BIRTH_TIMES.load(SeqCst) {
            *out &= !libc::STATX_BTIME;
        }
        result
    }
}

fn a_year_ahead(work: impl FnOnce()) {
    CLOCK_AHEAD_SECONDS.store(365 * 86_400, SeqCst);
    work();
    CLOCK_AHEAD_SECONDS.store(0, SeqCst);
}

fn archiving(site: &Site, mode: Mode) -> Log {
    site.options().mode(mode).connector(firmlog_archive::connect).open(&site.path).unwrap()
}

#[track_caller]
fn assert_reports(log: &Log, check: Check, words: &[&str]) {
    let problems = log.status().unwrap().problems(check);
    for word in words {
        assert!(problems.iter().any(|problem| problem.contains(word)), "no {word:?} in {problems:?}");
    }
}

#[test]
fn one_append_under_a_clock_a_year_ahead_hides_no_lag() {
    let host = role("host", |site, _| {
        let log = archiving(site, Mode::Append);
        log.set_archive(site.beside("archive").path.to_str()).unwrap();
        let consumer = log.consumer("billing", ConsumerOptions::new()).unwrap();
        a_year_ahead(|| fill(&log, 1, 1, 100));
        consumer.commit(log.archive().unwrap()).unwrap();
        fill(&log, 10, 100, 100);
        sleep(Duration::from_millis(800));
        let limit = Duration::from_millis(300);
        assert!(consumer.lag().unwrap().age > limit);
        assert!(log.archive_status().unwrap().unwrap().lag.unwrap() > limit);
        let check = Check::new().max_lag(MaxLag::Age(limit)).max_archive_lag(Some(limit));
        assert_reports(&log, check, &["billing lags", "archive is overdue", "ahead of the clock"]);
        assert_reports(&log, Check::new(), &["ahead of the clock"]);
    });
    each_backend(|site| host.start(site).finish());
}

#[test]
fn one_append_under_a_clock_a_year_ahead_does_not_stall_retention_by_age() {
    let host = role("host", |site, _| {
        let log = site.rolling_writer();
        a_year_ahead(|| fill(&log, 1, 1, 100));
        fill(&log, 200, 1, 1000);
        let mut policy = Retention::new(None);
        policy.max_age = Some(Duration::from_secs(3600));
        log.set_retention(policy).unwrap();
        assert_eq!(log.apply_retention(false).unwrap().earliest_position, 0);

        policy.max_age = Some(Duration::from_millis(200));
        log.set_retention(policy).unwrap();
        for _ in 0..2 {
            sleep(Duration::from_millis(400));
            log.apply_retention(false).unwrap();
        }
        assert_eq!(log.earliest_position().unwrap(), 201);
    });
    each_backend(|site| host.start(site).finish());
}

#[test]
fn a_scrub_or_a_pass_under_a_clock_a_year_ahead_does_not_silence_its_alarm() {
    let host = role("host", |site, _| {
        fill(&site.writer(), 1, 1, 100);
        let log = site.open(Mode::Maintain);
        let mut policy = Retention::new(Some(Duration::from_secs(1)));
        policy.max_records = Some(10);
        log.set_retention(policy).unwrap();
        a_year_ahead(|| assert!(log.scrub().unwrap().ok() && log.apply_retention(false).is_ok()));
        let check = Check::new().max_scrub_age(Some(Duration::from_secs(3600)));
        assert_reports(&log, check, &["last scrub is dated", "last retention pass is dated"]);
        assert!(log.scrub().unwrap().ok() && log.apply_retention(false).is_ok());
        assert_eq!(log.status().unwrap().problems(check), [""; 0]);
    });
    each_backend(|site| host.start(site).finish());
}

#[test]
fn a_build_without_birth_times_archives_the_same_folder() {
    let other_build = role("other build", |site, _| {
        LACKS_BIRTH_TIMES.store(true, SeqCst);
        assert!(fs::metadata(&site.path).unwrap().created().is_err(), "the stand-in has no effect");
        assert_eq!(archiving(site, Mode::Maintain).archive().unwrap(), 10);
    });
    each_backend(|site| {
        let log = archiving(site, Mode::Append);
        log.set_archive(site.beside("archive").path.to_str()).unwrap();
        fill(&log, 10, 1, 100);
        other_build.start(site).finish();
    });
}

#[test]
fn a_writer_in_another_container_is_not_shown_as_a_local_process() {
    let container = role("container", |site, parent| {
        // A process enters a new namespace of process ids only through its children.
        if std::process::id() != 1 {
            let mut first = Command::new("unshare");
            first.args(["--pid", "--fork", "--kill-child"]).args(std::env::args_os());
            std::process::exit(first.status().unwrap().code().unwrap());
        }
        match site.options().open(&site.path) {
            Ok(_log) => (parent.say("writing"), parent.linger()),
            Err(error) => (parent.say(error), ()),
        };
    });
    each_backend_as_root(|site| {
        let first = container.start(site);
        first.expect("writing");
        let refusal: String = container.start(site).hear();
        assert!(refusal.contains("another container") && !refusal.contains("this process"), "{refusal}");
        let refusal = assert_fails!(site.options().open(&site.path), Error::Locked { pid: None, .. });
        assert!(refusal.contains("another container"), "{refusal}");
        assert_eq!(site.open(Mode::Read).status().unwrap().writer_pid, None);
        first.finish();
    });
}
