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

fn descriptors_and_threads() -> (usize, usize) {
    (list("/proc/self/fd".into()).len(), threads(std::process::id()).len())
}

/// Waits for work in the background to end, and for the kernel to forget threads that have.
fn assert_settles_within(most: (usize, usize)) {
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

#[test]
fn an_idle_writer_and_its_followers_never_wake() {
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
        // Going idle takes some last work, so the first stretches may not be silent.
        let falls_silent = (0..6).any(|_| {
            let before = activity(host.pid());
            thread::sleep(Duration::from_millis(1500));
            activity(host.pid()) == before
        });
        assert!(falls_silent, "the process keeps waking: {:#?}", activity(host.pid()));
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
