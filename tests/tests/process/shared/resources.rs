//! What shared handles take from their process, and how they do where it is short of something.

use std::fs;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use firmlog::{Batch, Error, Io, Log, Mode};
use firmlog_tests::puppet::{append_at, obey, puppet};
use firmlog_tests::{
    Site, assert_fails, assert_holds, block_on, each_backend, eventually, let_others_block, payload,
    refuse_io_uring, role, scratch,
};
use nix::sys::resource::{Resource, setrlimit};

use super::host_pid;
use crate::good_guest::forbid_privileged_calls;
use crate::permissions::{OWNER, STRANGER, become_user, each_backend_as_root, make_folder};
use crate::resources::{assert_settles_within, descriptors_and_threads, falls_silent};

/// Appends four records from `first` on, each in another way.
fn use_every_call(log: &Log, first: u64) {
    log.fd().unwrap();
    append_at(log, first..first + 1);
    log.wait(log.submit(&payload(first + 1, 100)).unwrap(), None).unwrap();
    block_on(log.append_async(&payload(first + 2, 100))).unwrap();
    eventually(|| log.try_submit_batch(Batch::new(&[payload(first + 3, 100)])).is_ok());
    log.sync().unwrap();
}

/// Has a guest take over from a host in the same process, which takes all that sharing ever does.
fn hand_over(site: &Site) -> [Log; 3] {
    let logs = [(); 3].map(|()| site.shared());
    for (first, log) in (0..).step_by(4).zip(&logs) {
        use_every_call(log, first);
    }
    logs[0].close().unwrap();
    use_every_call(&logs[1], 12);
    use_every_call(&logs[2], 16);
    append_at(&logs[1], 20..50);
    logs
}

#[test]
fn an_idle_host_and_idle_guests_never_wake() {
    let idler = role("idler", |site, parent| {
        let _logs = hand_over(site);
        parent.say("open");
        parent.linger();
    });
    each_backend(|site| assert!(falls_silent(idler.open(site).pid()), "the process keeps waking"));
}

#[test]
fn closing_gives_back_every_descriptor_thread_and_mapping_and_leaves_no_socket() {
    let user = role("user", |site, _| {
        let (without_logs, logs) = (descriptors_and_threads(), hand_over(site));
        let with_logs = descriptors_and_threads();
        (50..70).for_each(|position| append_at(&site.shared(), position..position + 1));
        // A spare segment, and what the handles have opened since they were new.
        assert_settles_within((with_logs.0 + 4, with_logs.1));
        logs.iter().for_each(|log| log.close().unwrap());
        // A handle's own descriptor stays until it is dropped, since `fd` lends it.
        assert_settles_within((without_logs.0 + logs.len(), without_logs.1));
        let mappings = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!mappings.contains("memfd:firmlog"), "{mappings}");
        assert!(!site.path.join("firmlog.socket").exists());
        drop(logs);
        assert_settles_within(without_logs);
    });
    each_backend(|site| user.start(site).finish());
}

#[test]
fn a_dozing_host_serves_its_guests_and_hands_over() {
    each_backend(|site| {
        let (host, guest) = (site.shared(), site.shared());
        let make_doze = || eventually(|| host.doze().is_ok_and(|dozes| dozes));
        for first in [0, 32] {
            make_doze();
            append_at(&guest, first..first + 27);
            make_doze();
            guest.submit(&payload(first + 27, 100)).unwrap();
            eventually(|| host.next_position().unwrap() == first + 28);
            make_doze();
            use_every_call(&site.shared(), first + 28);
        }
        make_doze();
        host.close().unwrap();
        append_at(&guest, 64..65);
        assert_holds(&guest, 0..65);
    });
}

fn use_up_descriptors() -> Vec<fs::File> {
    setrlimit(Resource::RLIMIT_NOFILE, 128, 128).unwrap();
    std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect()
}

#[test]
fn a_host_that_stops_for_lack_of_descriptors_stops_no_other_handle() {
    let miser = role("miser", |site, parent| {
        let log = site.shared();
        parent.say("open");
        parent.expect("use them up");
        // Descriptors that its threads have open now would be free later, and could see the host through.
        eventually(|| log.await_upkeep().is_ok());
        let_others_block();
        let _others = use_up_descriptors();
        parent.say("none left");
        parent.linger();
        assert_fails!(log.append(b"late"), Error::Stopped { cause } if cause.errno() == Some(libc::EMFILE));
    });
    each_backend(|site| {
        let (host, log) = (miser.open(site), site.shared());
        append_at(&log, 0..1);
        host.say("use them up");
        host.expect("none left");
        for position in 1..10 {
            // Until it stops, the host may refuse a batch for which it cannot make a segment.
            eventually(|| match log.append(&payload(position, 30_000)) {
                Err(refusal @ Error::Io { .. }) if refusal.errno() == Some(libc::EMFILE) => false,
                appended => appended.map(|_| true).unwrap(),
            });
        }
        assert_holds(&log, 0..10);
        host.finish();
    });
}

#[test]
fn connections_that_say_nothing_use_up_neither_the_hosts_descriptors_nor_its_seats() {
    let modest = role("modest", |site, parent| {
        setrlimit(Resource::RLIMIT_NOFILE, 256, 256).unwrap();
        obey(&site.shared(), parent);
    });
    each_backend(|site| {
        let host = modest.open(site);
        let connect = |_| UnixStream::connect(site.path.join("firmlog.socket")).unwrap();
        let _silent: Vec<_> = (0..300).map(connect).collect();
        // These fill several segments, each of which takes descriptors.
        append_at(&site.shared(), 0..60);
        host.append_at(60..61);
        host.finish();
    });
}

#[test]
fn a_process_that_is_out_of_descriptors_seats_guests_and_takes_over_once_it_has_some() {
    let miser = role("miser", |site, parent| {
        let log = site.shared();
        append_at(&log, log.next_position().map(|next| next..next + 1).unwrap());
        // A host whose upkeep is at work would stop.
        eventually(|| log.await_upkeep().is_ok() || host_pid(site) != Some(std::process::id()));
        let_others_block();
        let mut others = use_up_descriptors();
        parent.say("open");
        // Each step of seating or taking over finds itself short in turn.
        while parent.hear::<String>() == "free one" {
            others.pop();
            parent.say("freed");
        }
        drop(others);
        obey(&log, parent);
    });
    let free_slowly = |miser: &firmlog_tests::Child, count| {
        for _ in 0..count {
            miser.say("free one");
            miser.expect("freed");
            std::thread::sleep(Duration::from_millis(if count < 10 { 120 } else { 25 }));
        }
        miser.say("free all");
        miser.expect("open");
    };
    each_backend(|site| {
        let host = miser.open(site);
        let impatient =
            site.shared_options().timeout(Some(Duration::from_millis(100))).open(&site.path).unwrap();
        assert_fails!(impatient.append(b"refused"), Error::Unavailable { .. });
        drop(impatient);
        let log = site.shared();
        let ticket = log.append_queue().unwrap().push(payload(1, 100));
        free_slowly(&host, 3);
        log.close().unwrap();
        assert_eq!(ticket.outcome().unwrap().unwrap(), 1..2);

        let successor = miser.open(site);
        drop(host);
        free_slowly(&successor, 45);
        successor.append_at(3..30);
        assert_holds(&site.open(Mode::Read), 0..30);
    });
}

#[test]
#[allow(unsafe_code)]
fn nothing_of_a_host_or_a_guest_takes_a_standard_descriptor() {
    let daemon = role("daemon", |site, parent| {
        // SAFETY: the test's line to its parent is a duplicate, and nothing else here owns these three.
        assert_eq!([0, 1, 2].map(|fd| unsafe { libc::close(fd) }), [0; 3]);
        let _logs = hand_over(site);
        let targets = (0..3).filter_map(|fd| fs::read_link(format!("/proc/self/fd/{fd}")).ok());
        // The library may hold a descriptor on `/` there for the moment in which it opens a file.
        parent.say(format!("{:?}", targets.filter(|target| target.as_os_str() != "/").collect::<Vec<_>>()));
    });
    each_backend(|site| {
        daemon.start(site).expect("[]");
        assert_holds(&site.writer(), 0..50);
    });
}

#[test]
fn a_filter_that_kills_on_privileged_calls_spares_hosts_and_guests() {
    let service = role("service", |site, _| {
        become_user(OWNER, STRANGER);
        forbid_privileged_calls();
        assert_holds(&hand_over(site)[1], 0..50);
    });
    each_backend_as_root(|site| {
        make_folder(site, 0o750);
        service.start(site).finish();
    });
}

#[test]
fn a_process_that_is_refused_the_ring_is_a_guest_and_takes_over_without_it() {
    let puppet = puppet();
    let container = role("container", |site, parent| {
        refuse_io_uring(libc::EPERM).unwrap();
        let demanding = site.shared_options().io(Io::Uring);
        assert_fails!(demanding.open(&site.path), Error::Unsupported(_));
        obey(&site.shared(), parent);
    });
    let folder = scratch();
    let site = Site { path: folder.path().join("log"), io: Io::Auto };
    let (host, container) = (puppet.open(&site), container.open(&site));
    container.append_at(0..30);
    drop(host);
    container.append_at(30..60);
    let log = site.shared();
    append_at(&log, 60..61);
    assert_eq!((host_pid(&site), log.status().unwrap().io.backend), (Some(container.pid()), Io::Sync));
    assert_holds(&log, 0..61);
}
