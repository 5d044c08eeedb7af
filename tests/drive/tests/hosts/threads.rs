//! Threads that exit, are interrupted or cannot be had. The drive is slow enough for that to happen
//! during a write, and a power cut then exposes any false acknowledgement.

use std::os::unix::fs::chown;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use firmlog::{Batch, Log, Mode};
use firmlog_drive::{FileSystem, Spec};
use firmlog_tests::{Site, assert_holds, payload, role};
use nix::sys::pthread::{pthread_kill, pthread_self};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Gid, Uid, setgid, setuid};

use crate::each_backend_on;

const RECORDS: u64 = 60;
const USER: u32 = 61_017;
const MOST_THREADS: u64 = 1000;

/// Every third record is submitted, and a few are large enough to be streamed.
fn put(log: &Log, position: u64) {
    let data = payload(position, if position % 20 == 7 { 2 << 20 } else { 5000 });
    let given = if position % 3 == 1 { log.submit(&data) } else { log.append(&data) };
    assert_eq!(given.unwrap(), position);
}

/// Runs `host` in another process, and cuts the power while the log that it returns is still open.
fn every_record_survives(host: impl FnOnce(&Site) -> Log) {
    let host = role("host", |site, parent| {
        let _log = host(site);
        parent.say("acknowledged");
        parent.linger();
    });
    each_backend_on(Spec::new(FileSystem::Ext4), |drive, site| {
        drive.delay_writes(Duration::from_millis(1));
        let host = host.start(site);
        host.expect("acknowledged");
        drive.power_on().unwrap();
        assert_holds(&site.writer(), 0..RECORDS);
    });
}

#[test]
fn a_log_opened_and_appended_to_by_threads_that_exit_keeps_working() {
    every_record_survives(|site| {
        let log = thread::scope(|scope| scope.spawn(|| site.rolling_writer()).join().unwrap());
        for position in 0..RECORDS {
            thread::scope(|scope| scope.spawn(|| put(&log, position)).join().unwrap());
        }
        log
    });
}

#[test]
#[allow(unsafe_code)]
fn a_storm_of_signals_during_slow_writes_gives_no_failure_and_no_false_acknowledgement() {
    static SIGNALS: AtomicU64 = AtomicU64::new(0);
    extern "C" fn count(_: i32) {
        SIGNALS.fetch_add(1, Relaxed);
    }
    every_record_survives(|site| {
        let without_restart = SigAction::new(SigHandler::Handler(count), SaFlags::empty(), SigSet::empty());
        // SAFETY: the handler only adds to an atomic.
        unsafe { sigaction(Signal::SIGUSR1, &without_restart) }.unwrap();
        let appender = pthread_self();
        thread::spawn(move || {
            while pthread_kill(appender, Signal::SIGUSR1).is_ok() {
                thread::sleep(Duration::from_micros(50));
            }
        });
        let log = site.rolling_writer();
        (0..RECORDS).for_each(|position| put(&log, position));
        assert!(SIGNALS.load(Relaxed) > 0);
        log
    });
}

/// Root is exempt from the limit, so this changes the user too.
fn forbid_new_threads(site: &Site) {
    fs::create_dir_all(&site.path).unwrap();
    for path in site.files().iter().chain([&site.path]) {
        chown(path, Some(USER), Some(USER)).unwrap();
    }
    setrlimit(Resource::RLIMIT_NPROC, 1, MOST_THREADS).unwrap();
    setgid(Gid::from_raw(USER)).and_then(|()| setuid(Uid::from_raw(USER))).unwrap();
    assert!(thread::Builder::new().spawn(|| ()).is_err(), "the limit does not hold");
}

#[test]
fn a_process_at_its_thread_limit_opens_appends_and_reads() {
    every_record_survives(|site| {
        forbid_new_threads(site);
        let log = site.rolling_writer();
        (0..RECORDS).for_each(|position| put(&log, position));
        assert_holds(&site.open(Mode::Read), 0..RECORDS);
        log
    });
}

#[test]
fn a_process_that_reaches_its_thread_limit_after_the_open_goes_on() {
    every_record_survives(|site| {
        let log = site.rolling_writer();
        forbid_new_threads(site);
        (0..RECORDS).for_each(|position| put(&log, position));
        log
    });
}

#[test]
fn a_writer_that_is_refused_threads_after_a_doze_gets_them_later() {
    let has_committer = || {
        let mut tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
        tasks.any(|task| fs::read_to_string(task.join("comm")).is_ok_and(|name| name == "firmlog-write\n"))
    };
    let wait_until = |holds: &dyn Fn() -> bool| {
        assert!(
            (0..1000).any(|_| (thread::sleep(Duration::from_millis(10)), holds()).1),
            "it never happened"
        );
    };
    every_record_survives(|site| {
        let log = site.rolling_writer();
        put(&log, 0);
        wait_until(&|| log.doze().unwrap() && !has_committer());
        forbid_new_threads(site);
        (1..RECORDS).for_each(|position| put(&log, position));
        assert!(!has_committer());
        setrlimit(Resource::RLIMIT_NPROC, MOST_THREADS, MOST_THREADS).unwrap();
        wait_until(&|| log.append_batch(Batch::<&[u8]>::new(&[])).is_ok() && has_committer());
        log
    });
}
