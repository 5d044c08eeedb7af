//! A log shared between users.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use firmlog::{Error, Mode, Trim};
use firmlog_tests::{Site, assert_fails, assert_holds, each_backend, fill, payload, role, skip, tag_of};
use nix::sys::signal::{Signal, raise};
use nix::sys::stat::{self, umask};
use nix::unistd::{Gid, Uid, setgid, setgroups, setuid};

pub const OWNER: u32 = 61_001;
pub const GROUP: u32 = 61_002;
pub const STRANGER: u32 = 61_003;

/// Gives up root for good.
pub fn become_user(uid: u32, gid: u32) {
    setgroups(&[]).unwrap();
    setgid(Gid::from_raw(gid)).unwrap();
    setuid(Uid::from_raw(uid)).unwrap();
    // Changing user cancels the order to die with the test.
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).unwrap();
}

/// Like [`each_backend`], for tests that act as other users.
pub fn each_backend_as_root(test: impl FnMut(&Site)) {
    if Uid::effective().is_root() { each_backend(test) } else { skip("only root can act as another user") }
}

/// Makes the log's folder, owned by a service's user.
pub fn make_folder(site: &Site, permissions: u32) {
    fs::create_dir(&site.path).unwrap();
    chown(&site.path, Some(OWNER), Some(GROUP)).unwrap();
    fs::set_permissions(&site.path, Permissions::from_mode(permissions)).unwrap();
}

#[test]
fn a_user_without_write_access_reads_and_follows() {
    let stranger = role("stranger", |site, parent| {
        become_user(STRANGER, STRANGER);
        let log = site.open(Mode::Read);
        parent.say(log.status().unwrap().writer_pid.unwrap());
        let mut reader = log.read(None).unwrap().until(200);
        while reader.wait(None).unwrap() {
            parent.say(tag_of(reader.next_record().unwrap().unwrap().data));
        }
    });
    each_backend_as_root(|site| {
        make_folder(site, 0o755);
        let mut log = site.rolling_writer();
        let stranger = stranger.start(site);
        assert_eq!(stranger.hear::<u32>(), std::process::id());
        for position in 0..200 {
            if position == 100 {
                log.close().unwrap();
                log = site.writer();
            }
            log.append(&payload(position, 1000)).unwrap();
            assert_eq!(stranger.hear::<u64>(), position);
        }
        stranger.finish();
    });
}

#[test]
fn a_missing_permission_is_named_and_changes_nothing() {
    let stranger = role("stranger", |site, _| {
        become_user(STRANGER, STRANGER);
        let (private, uncreatable) = (site.beside("private"), site.beside("uncreatable"));
        for (site, mode) in [
            (site, Mode::Append),
            (site, Mode::Maintain),
            (&private, Mode::Read),
            (&uncreatable, Mode::Append),
        ] {
            let outcome = site.options().mode(mode).open(&site.path);
            let message =
                assert_fails!(outcome, Error::Io { error, .. } if error.raw_os_error() == Some(libc::EACCES));
            assert!(message.contains(site.path.to_str().unwrap()), "{message}");
        }
    });
    each_backend_as_root(|site| {
        for (site, permissions) in [(site, 0o755), (&site.beside("private"), 0o700)] {
            make_folder(site, permissions);
            fill(&site.rolling_writer(), 1, 3, 16);
        }
        let before = site.contents();
        stranger.start(site).finish();
        assert!(site.contents() == before);
    });
}

#[test]
fn after_a_kill_a_user_without_write_access_stops_at_the_proven_end() {
    let writer = role("writer", |site, _| {
        let log = site.writer();
        (0..5).for_each(|_| fill(&log, 1, 2, 700));
        raise(Signal::SIGKILL).unwrap();
    });
    let stranger = role("stranger", |site, parent| {
        become_user(STRANGER, STRANGER);
        let log = site.open(Mode::Read);
        let status = log.status().unwrap();
        assert_eq!((status.next_position + status.unproven_records, status.writer_pid), (10, None));
        assert_holds(&log, 0..status.next_position);
        assert_holds(&site.options().mode(Mode::Read).read_unproven(true).open(&site.path).unwrap(), 0..10);

        let mut reader = log.read(Some(status.next_position)).unwrap().until(10);
        parent.say(status.unproven_records);
        while reader.wait(None).unwrap() {
            reader.next_record().unwrap();
        }
        assert_holds(&log, 0..10);
        assert_eq!(log.status().unwrap().unproven_records, 0);
        parent.say("has the rest");
    });
    each_backend_as_root(|site| {
        // On a busy machine the writer may go idle before it dies, which proves its last commit.
        let unproven = (0..5).map(|attempt| {
            let site = site.beside(&format!("log-{attempt}"));
            make_folder(&site, 0o755);
            writer.start(&site).wait();
            let stranger = stranger.start(&site);
            let unproven: u64 = stranger.hear();
            drop(site.open(Mode::Maintain));
            stranger.expect("has the rest");
            unproven
        });
        assert_eq!({ unproven }.find(|&records| records > 0), Some(2));
    });
}

#[test]
fn files_made_by_root_follow_the_folder_and_lock_nobody_out() {
    let root = role("root", |site, _| {
        umask(stat::Mode::from_bits_truncate(0o077));
        let log = site.rolling_writer();
        fill(&log, 300, 1, 1000);
        log.trim(Trim::new().before(100).exact(true)).unwrap();
        raise(Signal::SIGKILL).unwrap();
    });
    let service = role("service", |site, _| {
        become_user(OWNER, GROUP);
        let log = site.writer();
        fill(&log, 300, 1, 1000);
        assert_holds(&log, 100..600);
    });
    each_backend_as_root(|site| {
        for (folder_mode, file_mode) in [(0o700, 0o600), (0o750, 0o640), (0o2775, 0o664)] {
            let site = site.beside(&format!("log-{folder_mode:o}"));
            make_folder(&site, folder_mode);
            root.start(&site).wait();
            // Even a reader makes files when it recovers the log.
            drop(site.open(Mode::Read));
            for file in site.files() {
                let found = file.metadata().unwrap();
                // Only those who may write can open the lock file.
                let write_bits = file_mode & 0o222;
                let file_mode = if file.ends_with("firmlog.lock") { write_bits * 3 } else { file_mode };
                assert_eq!(
                    (found.uid(), found.gid(), found.mode() & 0o7777),
                    (OWNER, GROUP, file_mode),
                    "{file:?}"
                );
            }
            service.start(&site).finish();
        }
    });
}

#[test]
fn members_of_the_folders_group_take_turns_to_write() {
    let member = role("member", |site, parent| {
        become_user(parent.hear(), GROUP);
        let log = site.rolling_writer();
        fill(&log, 200, 1, 1000);
        log.trim(Trim::new().max_records(50).exact(true)).unwrap();
        fill(&log, 100, 1, 1000);
    });
    each_backend_as_root(|site| {
        make_folder(site, 0o770);
        for uid in [STRANGER, OWNER, STRANGER] {
            let member = member.start(site);
            member.say(uid);
            member.finish();
        }
        assert_holds(&site.open(Mode::Read), 750..900);
    });
}
