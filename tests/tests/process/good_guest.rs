//! The library inside a host that closes descriptors, filters system calls, or is short of memory.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use std::{fs, thread};

use firmlog::{ConsumerOptions, Error, Mode, Options, limits};
use firmlog_tests::{PATIENCE, assert_fails, assert_holds, each_backend, fill, let_others_block, role};
use nix::sys::resource::{Resource, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::permissions::{become_user, each_backend_as_root};

#[test]
#[allow(unsafe_code)]
fn no_file_of_the_log_takes_a_standard_descriptor() {
    let daemon = role("daemon", |site, parent| {
        // SAFETY: the test's line to its parent is a duplicate, and nothing else here owns these three.
        assert_eq!([0, 1, 2].map(|fd| unsafe { libc::close(fd) }), [0; 3]);
        let (log, other) = (site.rolling_writer(), site.open(Mode::Read));
        let mut reader = other.read(None).unwrap();
        let mut taken = Vec::new();
        for _ in 0..20 {
            fill(&log, 10, 1, 1000);
            reader.next_record().unwrap();
            let _: [BorrowedFd<'_>; 2] = [log.fd().unwrap(), reader.fd().unwrap()];
            // The library may hold a descriptor on `/` there for the moment in which it opens a file.
            let is_ours = |target: &std::path::PathBuf| target != std::path::Path::new("/");
            taken.extend(
                (0..3).filter_map(|fd| fs::read_link(format!("/proc/self/fd/{fd}")).ok()).filter(is_ours),
            );
        }
        taken.dedup();
        parent.say(format!("{taken:?}"));
    });
    each_backend(|site| {
        daemon.start(site).expect("[]");
        assert_holds(&site.writer(), 0..200);
    });
}

/// Kills the process at any call of systemd's groups `@privileged` and `@resources` that a log might make.
pub fn forbid_privileged_calls() {
    use libc::*;
    let calls = [
        SYS_fchown,
        SYS_fchownat,
        SYS_capset,
        SYS_setfsuid,
        SYS_setfsgid,
        SYS_setuid,
        SYS_setgid,
        SYS_bpf,
        SYS_ioprio_set,
        SYS_mbind,
        SYS_sched_setaffinity,
        SYS_sched_setscheduler,
        SYS_setpriority,
        SYS_set_mempolicy,
    ];
    let rules: BTreeMap<_, _> = calls.into_iter().map(|call| (call, Vec::new())).collect();
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::KillProcess, arch).unwrap();
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

fn roll_and_consume(site: &firmlog_tests::Site) {
    let log = site.rolling_writer();
    fill(&log, 200, 1, 1000);
    log.consumer("billing", ConsumerOptions::new()).unwrap().commit(100).unwrap();
    log.close().unwrap();
}

#[test]
fn a_filter_that_kills_on_chown_does_not_kill_the_host() {
    let service = role("service", |site, _| {
        forbid_privileged_calls();
        roll_and_consume(site);
    });
    each_backend(|site| service.start(site).finish());
}

#[test]
fn a_filter_that_kills_on_chown_spares_a_service_whose_folder_has_another_group() {
    let service = role("service", |site, _| {
        become_user(61_005, 61_005);
        forbid_privileged_calls();
        roll_and_consume(site);
    });
    each_backend_as_root(|site| {
        fs::create_dir(&site.path).unwrap();
        std::os::unix::fs::chown(&site.path, Some(61_005), Some(61_006)).unwrap();
        service.start(site).finish();
    });
}

#[test]
fn folders_that_root_makes_below_a_services_folder_are_the_services() {
    let service = role("service", |site, _| {
        become_user(61_005, 61_005);
        roll_and_consume(site);
        Options::new().open(site.path.with_file_name("second")).unwrap();
    });
    each_backend_as_root(|site| {
        fs::create_dir(&site.path).unwrap();
        std::os::unix::fs::chown(&site.path, Some(61_005), Some(61_005)).unwrap();
        let site = site.beside("log/logs/payments");
        site.writer().close().unwrap();
        service.start(&site).finish();
    });
}

#[test]
fn claiming_a_record_that_does_not_fit_in_memory_is_an_error() {
    let worker = role("worker", |site, _| {
        let log = site.open(Mode::Read);
        let group = log.group("workers", ConsumerOptions::new()).unwrap();
        let pages: u64 =
            fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
        let bytes = pages * 4096 + (100 << 20);
        setrlimit(Resource::RLIMIT_AS, bytes, bytes).unwrap();
        assert_eq!(group.claim("worker", 1, PATIENCE, None).unwrap_err().errno(), Some(libc::ENOMEM));
        assert_eq!(group.position().unwrap(), 0);
    });
    each_backend(|site| {
        site.writer().append(&vec![7; limits::RECORD_BYTES]).unwrap();
        worker.start(site).finish();
    });
}

#[test]
fn a_waker_may_take_a_mutex_that_a_thread_holds_while_it_appends() {
    struct TakesTheMutex(Arc<Mutex<()>>);
    impl Wake for TakesTheMutex {
        fn wake(self: Arc<Self>) {
            drop(self.0.lock());
        }
    }
    each_backend(|site| {
        let (log, mutex) = (Arc::new(site.writer()), Arc::new(Mutex::new(())));
        let (done, finished) = mpsc::channel();
        let host = log.clone();
        thread::spawn(move || {
            let waker = Waker::from(Arc::new(TakesTheMutex(mutex.clone())));
            for _ in 0..200 {
                let mut future = pin!(host.append_async(b"from a future"));
                let _held = mutex.lock().unwrap();
                let _ = future.as_mut().poll(&mut Context::from_waker(&waker));
                host.append(b"from a thread").unwrap();
            }
            done.send(()).unwrap();
        });
        if finished.recv_timeout(PATIENCE / 3).is_err() {
            // Closing would wait for the threads that are stuck.
            std::mem::forget(log);
            panic!("the appends are stuck");
        }
    });
}

#[test]
fn closing_releases_every_file_although_the_handle_and_its_readers_are_kept() {
    let host = role("host", |site, _| {
        let (log, other) = (site.rolling_writer(), site.open(Mode::Read));
        fill(&log, 200, 1, 1000);
        let consumer = other.consumer("billing", ConsumerOptions::new()).unwrap();
        let mut readers = [log.read(None).unwrap(), consumer.read().unwrap()];
        readers.iter_mut().for_each(|reader| assert!(reader.next_record().unwrap().is_some()));
        assert!(!other.read(Some(200)).unwrap().wait(Some(Duration::from_millis(1))).unwrap());
        [&log, &other].into_iter().for_each(|handle| handle.close().unwrap());

        let descriptors = fs::read_dir("/proc/self/fd").unwrap();
        let mut held: Vec<_> = descriptors.filter_map(|fd| fs::read_link(fd.unwrap().path()).ok()).collect();
        held.retain(|target| target.starts_with(&site.path));
        assert!(held.is_empty(), "{held:?}");
        let mappings = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!mappings.contains(site.path.to_str().unwrap()), "{mappings}");
        assert_fails!(readers[0].next_record(), Error::Closed);
    });
    each_backend(|site| host.start(site).finish());
}

#[test]
fn closing_lets_a_trim_on_another_thread_end_cleanly() {
    each_backend(|site| {
        fill(&site.rolling_writer(), 300, 1, 1000);
        let log = site.open(Mode::Maintain);
        thread::scope(|scope| {
            let trims = scope.spawn(|| {
                (1..=300).try_for_each(|end| log.trim(firmlog::Trim::new().before(end).exact(true)).map(drop))
            });
            let_others_block();
            log.close().unwrap();
            assert!(matches!(trims.join().unwrap(), Ok(()) | Err(Error::Closed)));
        });
    });
}
