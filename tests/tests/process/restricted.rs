//! Hosts that refuse io_uring or locked memory, or rain signals.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use firmlog::{Error, Io, Mode, Options};
use firmlog_tests::{
    PATIENCE, Site, assert_fails, assert_holds, each_backend, fill, payload, refuse_io_uring, role, scratch,
};
use nix::sys::pthread::{pthread_kill, pthread_self};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use crate::permissions::{become_user, each_backend_as_root};

#[test]
fn with_the_ring_refused_auto_falls_back_and_a_demand_for_it_fails() {
    let container = role("container", |site, parent| {
        refuse_io_uring(parent.hear()).unwrap();
        let message = assert_fails!(Options::new().io(Io::Uring).open(&site.path), Error::Unsupported(_));
        assert!(message.contains("io_uring"), "{message}");
        let log = site.rolling_writer();
        fill(&log, 100, 1, 1000);
        let io = log.status().unwrap().io;
        assert_eq!(io.backend, Io::Sync);
        parent.say(io.reason);
        parent.linger();
    });
    for errno in [libc::EPERM, libc::ENOSYS] {
        let folder = scratch();
        let site = Site { path: folder.path().join("log"), io: Io::Auto };
        let container = container.start(&site);
        container.say(errno);
        let reason: String = container.hear();
        assert!(reason.contains("io_uring"), "{reason}");
        let seen_from_outside = site.open(Mode::Read).status().unwrap().io;
        assert_eq!((seen_from_outside.backend, seen_from_outside.reason), (Io::Sync, reason));
        container.finish();
        assert_holds(&site.writer(), 0..100);
    }
}

#[test]
fn a_user_with_little_or_no_locked_memory_opens_a_hundred_logs() {
    let user = role("user", |site, parent| {
        let bytes = parent.hear();
        setrlimit(Resource::RLIMIT_MEMLOCK, bytes, bytes).unwrap();
        let (_, most_files) = nix::sys::resource::getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
        become_user(61_004, 61_004);
        // The ring itself may count as locked memory, so it is left to the engine to choose.
        let io = if site.io == Io::Uring { Io::Auto } else { site.io };
        let open = |log| Site { path: site.path.join(format!("{bytes}-{log}")), io }.rolling_writer();
        let logs: Vec<_> = (0..100).map(open).collect();
        logs.iter().for_each(|log| fill(log, 1, 1, 5000));
        logs.iter().for_each(|log| assert_holds(log, 0..1));
        (0..50).for_each(|_| fill(&open(100), 1, 1, 100));
        assert_holds(&open(100), 0..50);
    });
    each_backend_as_root(|site| {
        std::fs::create_dir(&site.path).unwrap();
        std::os::unix::fs::chown(&site.path, Some(61_004), Some(61_004)).unwrap();
        for bytes in [64 << 10, 0] {
            let user = user.start(site);
            user.say(bytes);
            user.finish();
        }
    });
}

static INTERRUPTIONS: AtomicU64 = AtomicU64::new(0);

/// Runs `work` while signals keep interrupting this thread's system calls.
#[allow(unsafe_code)]
fn under_a_storm_of_signals(work: impl FnOnce()) {
    extern "C" fn count(_: i32) {
        INTERRUPTIONS.fetch_add(1, Ordering::Relaxed);
    }
    let without_restart = SigAction::new(SigHandler::Handler(count), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler only adds to an atomic.
    unsafe { sigaction(Signal::SIGUSR1, &without_restart) }.unwrap();

    let (worker, raining) = (pthread_self(), AtomicBool::new(true));
    thread::scope(|scope| {
        scope.spawn(|| {
            while raining.load(Ordering::Relaxed) {
                pthread_kill(worker, Signal::SIGUSR1).unwrap();
                thread::sleep(Duration::from_micros(20));
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        raining.store(false, Ordering::Relaxed);
        assert!(outcome.is_ok());
    });
    assert!(INTERRUPTIONS.load(Ordering::Relaxed) > 0);
}

#[test]
fn a_storm_of_handled_signals_fails_no_call() {
    let host = role("host", |site, _| {
        under_a_storm_of_signals(|| {
            let log = site.rolling_writer();
            let other = site.open(Mode::Read);
            let mut follower = other.read(None).unwrap();
            for position in (0..600).step_by(2) {
                log.append(&payload(position, 5000)).unwrap();
                log.submit(&payload(position + 1, 100)).unwrap();
                for _ in 0..2 {
                    assert!(follower.wait(Some(PATIENCE)).unwrap());
                    follower.next_record().unwrap();
                }
                log.wait(position + 1, None).unwrap();
            }
            assert_holds(&other, 0..600);
            log.close().unwrap();
        });
    });
    each_backend(|site| host.start(site).finish());
}
