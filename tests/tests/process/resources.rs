//! What a log takes from its host, watched in a process that does nothing else.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use firmlog::{Clock, Mode, Trim};
use firmlog_tests::{PATIENCE, assert_holds, block_on, each_backend, fill, role};

fn list(folder: String) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The process's own threads, without the kernel's io_uring workers, which come and go.
fn threads(pid: u32) -> Vec<PathBuf> {
    let is_own =
        |task: &PathBuf| fs::read_to_string(task.join("comm")).is_ok_and(|name| !name.starts_with("iou-"));
    list(format!("/proc/{pid}/task")).into_iter().filter(is_own).collect()
}

pub fn descriptors_and_threads() -> (usize, usize) {
    (list("/proc/self/fd".into()).len(), threads(std::process::id()).len())
}

/// Waits for work in the background to end, and for the kernel to forget threads that have.
pub fn assert_settles_within(most: (usize, usize)) {
    let start = Instant::now();
    loop {
        let held = descriptors_and_threads();
        if held.0 <= most.0 && held.1 <= most.1 {
            return;
        }
        assert!(start.elapsed() < PATIENCE / 6, "{held:?} descriptors and threads, not {most:?}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn descriptors_and_threads_do_not_grow_with_the_log_and_are_given_back() {
    let host = role("host", |site, _| {
        let without_log = descriptors_and_threads();
        let (log, other) = (site.rolling_writer(), site.open(Mode::Read));
        let work = |segments| {
            fill(&log, segments, 1, 60_000);
            log.trim(Trim::new().before(log.earliest_position().unwrap() + 2)).unwrap();
            for handle in [&log, &other] {
                assert_holds(handle, log.earliest_position().unwrap()..log.next_position().unwrap());
                handle.position_at(i64::MAX, Clock::Writer).unwrap();
                handle.status().unwrap();
                handle.read(None).unwrap().fd().unwrap();
            }
        };
        work(5);
        let (descriptors, threads) = descriptors_and_threads();
        work(200);
        // A spare segment may be open at one moment and not at another.
        assert_settles_within((descriptors + 2, threads));
        drop((log, other));
        assert_settles_within(without_log);
    });
    each_backend(|site| host.start(site).finish());
}

/// Each thread's processor time and number of context switches so far.
fn activity(pid: u32) -> Vec<String> {
    let of_thread = |task: &PathBuf| {
        let read = |name| fs::read_to_string(task.join(name)).unwrap_or_default();
        let (stat, status) = (read("stat"), read("status"));
        let user_and_system_ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
        let switches = status.lines().filter(|line| line.contains("ctxt_switches"));
        user_and_system_ticks.chain(switches).collect::<Vec<_>>().join(" ")
    };
    threads(pid).iter().map(of_thread).collect()
}

/// Whether the process does nothing at all for a while. Going idle takes some last work, so the first
/// stretches may not be silent.
pub fn falls_silent(pid: u32) -> bool {
    (0..6).any(|_| {
        let before = activity(pid);
        thread::sleep(Duration::from_millis(1500));
        activity(pid) == before
    })
}

#[test]
fn an_idle_writer_and_readers_that_do_not_wait_never_wake() {
    let host = role("host", |site, parent| {
        let (log, other) = (site.writer(), site.open(Mode::Read));
        fill(&log, 10, 1, 100);
        let _readers = [&log, &other].map(|handle| handle.read(None).unwrap());
        parent.say("idle");
        parent.linger();
    });
    each_backend(|site| {
        let host = host.start(site);
        host.expect("idle");
        assert!(falls_silent(host.pid()), "the process keeps waking: {:#?}", activity(host.pid()));
        host.finish();
    });
}

fn sum_of(pid: u32, file: &str, field: &str) -> u64 {
    let of_thread = |task: &PathBuf| {
        let text = fs::read_to_string(task.join(file)).unwrap_or_default();
        text.lines().find_map(|line| line.strip_prefix(field)?.trim().parse::<u64>().ok())
    };
    threads(pid).iter().filter_map(of_thread).sum()
}

#[test]
fn followers_wake_only_to_check_that_the_log_is_still_there_and_leave_the_drive_alone() {
    const WAITING_THREADS: u64 = 4;
    let host = role("host", |site, parent| {
        let (log, other) = (site.writer(), site.open(Mode::Read));
        fill(&log, 10, 1, 100);
        thread::scope(|scope| {
            for handle in [&log, &other] {
                scope.spawn(|| handle.read(Some(10)).unwrap().wait(None).unwrap());
                scope.spawn(|| block_on(handle.read(Some(10)).unwrap().wait_async()).unwrap());
            }
            parent.say("idle");
            parent.linger();
            fill(&log, 1, 1, 100);
        });
    });
    each_backend(|site| {
        let host = host.start(site);
        host.expect("idle");
        let counts = || {
            (
                sum_of(host.pid(), "status", "voluntary_ctxt_switches:"),
                sum_of(host.pid(), "io", "read_bytes:"),
            )
        };
        let is_quiet = (0..6).any(|_| {
            let (before, started) = (counts(), Instant::now());
            thread::sleep(Duration::from_millis(1500));
            let (after, half_seconds) = (counts(), started.elapsed().as_millis().div_ceil(500) as u64);
            after.0 - before.0 <= WAITING_THREADS * half_seconds && after.1 == before.1
        });
        assert!(is_quiet, "the process keeps waking: {:#?}", activity(host.pid()));
        host.finish();
    });
}

#[test]
fn the_engine_handles_no_signal_and_its_threads_take_none() {
    let signals = |task: &PathBuf, field: &str| {
        let status = fs::read_to_string(task.join("status")).unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        // Only the classic signals: the C library keeps some real-time ones to itself.
        u64::from_str_radix(mask.trim(), 16).unwrap() & 0x7fff_ffff
    };
    let host = role("host", |site, _| {
        let hosts_own = threads(std::process::id());
        let handled = signals(&hosts_own[0], "SigCgt:");
        let (log, other) = (site.writer(), site.open(Mode::Read));
        fill(&log, 10, 1, 100);
        let mut reader = other.read(None).unwrap();
        reader.fd().unwrap();

        assert_eq!(signals(&hosts_own[0], "SigCgt:"), handled);
        let engines: Vec<_> =
            threads(std::process::id()).into_iter().filter(|task| !hosts_own.contains(task)).collect();
        assert!(!engines.is_empty());
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, libc::SIGUSR1] {
            assert!(engines.iter().all(|task| signals(task, "SigBlk:") & 1 << (signal - 1) != 0));
        }
    });
    each_backend(|site| host.start(site).finish());
}
