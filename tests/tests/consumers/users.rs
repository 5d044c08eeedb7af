//! Bookmarks of users who may not write the log.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use firmlog::{Error, LimitedBy, Mode, Trim};
use firmlog_tests::{Site, assert_fails, each_backend, fill, role, skip};
use nix::sys::signal::Signal;
use nix::unistd::{Gid, Uid, setgid, setgroups, setuid};

use crate::{HOUR, NOW, holding, plain};

const SUBSCRIBER: u32 = 61_004;
const STRANGER: u32 = 61_005;

fn become_user(id: u32) {
    setgroups(&[]).unwrap();
    setgid(Gid::from_raw(id)).unwrap();
    setuid(Uid::from_raw(id)).unwrap();
    // Changing user cancels the order to die with the test.
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).unwrap();
}

fn open_bookmarks_to_subscribers(site: &Site) {
    let folder = site.path.join("consumers");
    chown(&folder, None, Some(SUBSCRIBER)).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o775)).unwrap();
}

#[test]
fn write_access_to_the_consumers_folder_is_enough_for_a_hold_and_needed() {
    let subscriber = role("subscriber", |site, parent| {
        become_user(SUBSCRIBER);
        let log = site.open(Mode::Read);
        let consumer = log.consumer("billing", holding()).unwrap();
        consumer.commit(7).unwrap();
        consumer.seek(4).unwrap();
        assert_eq!(log.group("made-by-root", plain()).unwrap().claim("one", 3, HOUR, NOW).unwrap().len(), 3);
        parent.say("holding");
        parent.linger();
        assert_eq!(consumer.read().unwrap().next_record().unwrap().unwrap().position, 4);
        consumer.delete().unwrap();
    });
    let stranger = role("stranger", |site, _| {
        become_user(STRANGER);
        let log = site.open(Mode::Read);
        let consumer = log.consumer("billing", plain()).unwrap();
        assert_eq!(consumer.lag().unwrap().records, 6);
        for refused in [consumer.commit(9), consumer.delete(), log.consumer("own", plain()).map(drop)] {
            let message =
                assert_fails!(refused, Error::Io { error, .. } if error.raw_os_error() == Some(libc::EACCES));
            assert!(message.contains("consumers/"), "{message}");
        }
        assert_eq!(consumer.position().unwrap(), 4);
    });
    if !Uid::effective().is_root() {
        return skip("only root can act as another user");
    }
    each_backend(|site| {
        fs::create_dir(&site.path).unwrap();
        fs::set_permissions(&site.path, Permissions::from_mode(0o755)).unwrap();
        let log = site.writer();
        fill(&log, 10, 1, 100);
        open_bookmarks_to_subscribers(site);
        log.group("made-by-root", plain()).unwrap();
        let trim = || log.trim(Trim::new().before(10).exact(true)).unwrap();

        let subscriber = subscriber.start(site);
        subscriber.expect("holding");
        let report = trim();
        assert_eq!(
            (report.earliest_position, report.limited_by),
            (4, Some(LimitedBy::Consumer("billing".into())))
        );
        stranger.start(site).finish();
        subscriber.finish();
        assert_eq!(trim().earliest_position, 10);
    });
}

#[test]
fn a_user_who_may_write_only_the_bookmarks_wakes_a_waiting_worker() {
    let subscriber = role("subscriber", |site, _| {
        become_user(SUBSCRIBER);
        let log = site.open(Mode::Read);
        assert_eq!(log.group("workers", plain()).unwrap().nack(&[0], std::time::Duration::ZERO).unwrap(), 1);
    });
    if !Uid::effective().is_root() {
        return skip("only root can act as another user");
    }
    each_backend(|site| {
        fs::create_dir(&site.path).unwrap();
        fs::set_permissions(&site.path, Permissions::from_mode(0o755)).unwrap();
        fill(&site.writer(), 1, 1, 100);
        open_bookmarks_to_subscribers(site);
        let log = site.open(Mode::Read);
        let group = log.group("workers", plain()).unwrap();
        group.claim("one", 1, HOUR, NOW).unwrap();
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| group.claim("two", 1, HOUR, Some(firmlog_tests::PATIENCE)).unwrap());
            firmlog_tests::let_others_block();
            subscriber.start(site).finish();
            assert_eq!(waiter.join().unwrap().len(), 1);
        });
    });
}
