//! Who may join a shared log, and from where.

use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use firmlog::{Error, Mode};
use firmlog_tests::puppet::{append_at, obey, puppet};
use firmlog_tests::{Site, assert_fails, assert_holds, each_backend, eventually, role};

use super::host_pid;
use crate::forking::{assert_ends_well, assert_refuses_everything, fork};
use crate::permissions::{GROUP, OWNER, STRANGER, become_user, each_backend_as_root, make_folder};
use crate::replaced_files::{assert_names, cp};

#[test]
fn containers_that_see_the_folder_under_other_paths_share_it() {
    let container = role("container", |site, parent| {
        if std::process::id() != 1 {
            let mut first = Command::new("unshare");
            first.args(["--pid", "--mount", "--mount-proc", "--net", "--ipc", "--fork", "--kill-child"]);
            panic!("{}", first.args(std::env::args_os()).exec());
        }
        let volume = site.beside(&parent.hear::<String>());
        let mount = |arguments: &[&str], target: &Site| {
            assert!(Command::new("mount").args(arguments).arg(&target.path).status().unwrap().success());
        };
        fs::create_dir(&volume.path).unwrap();
        mount(&["--bind", site.path.to_str().unwrap()], &volume);
        mount(&["-t", "tmpfs", "hidden"], site);
        obey(&volume.shared(), parent);
    });
    each_backend_as_root(|site| {
        fs::create_dir(&site.path).unwrap();
        let start = |volume| {
            let child = container.start(site);
            child.say(volume);
            child.expect("open");
            child
        };
        let (mut first, second) = (start("data"), start("volume"));
        second.append_at(0..30);
        first.append_at(30..60);
        first.kill();
        second.append_at(60..90);
        let (third, outside) = (start("mnt"), site.shared());
        third.append_at(90..120);
        append_at(&outside, 120..150);
        second.finish();
        third.append_at(150..151);
        third.finish();
        append_at(&outside, 151..152);
        assert_holds(&outside, 0..152);
    });
}

#[test]
fn the_host_changes_between_users_who_may_write_the_folder() {
    let user = role("user", |site, parent| {
        become_user(parent.hear(), GROUP);
        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o077));
        obey(&site.shared(), parent);
    });
    each_backend_as_root(|site| {
        make_folder(site, 0o770);
        let start = |uid| {
            let child = user.start(site);
            child.say(uid);
            child.expect("open");
            child
        };
        let mut host = start(STRANGER);
        for (round, uid) in (0..).zip([OWNER, STRANGER, OWNER, STRANGER]) {
            let guest = start(uid);
            guest.append_at(60 * round..60 * round + 30);
            host.append_at(60 * round + 30..60 * round + 60);
            assert_eq!(host_pid(site), Some(host.pid()));
            let last_host = std::mem::replace(&mut host, guest);
            if round < 2 {
                drop(last_host)
            } else {
                last_host.finish()
            }
            eventually(|| host_pid(site) == Some(host.pid()));
        }
        assert_holds(&site.open(Mode::Read), 0..240);
    });
}

#[test]
fn a_user_who_may_only_read_can_neither_open_shared_nor_connect() {
    let reader = role("reader", |site, parent| {
        become_user(STRANGER, parent.hear());
        let opened = site.shared_options().open(&site.path);
        assert_fails!(opened, Error::Io { error, .. } if error.kind() == io::ErrorKind::PermissionDenied);
        let refusal = UnixStream::connect(site.path.join("firmlog.socket")).unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::PermissionDenied);
        assert_holds(&site.open(Mode::Read), 0..3);
    });
    each_backend_as_root(|site| {
        for (mode, group, socket_mode) in
            [(0o755, STRANGER, 0o600), (0o750, GROUP, 0o600), (0o775, STRANGER, 0o660)]
        {
            let site = site.beside(&format!("log-{mode:o}"));
            make_folder(&site, mode);
            let log = site.shared();
            append_at(&log, 0..3);
            let socket = site.path.join("firmlog.socket").metadata().unwrap();
            assert_eq!((socket.uid(), socket.gid(), socket.mode() & 0o7777), (OWNER, GROUP, socket_mode));
            let reader = reader.start(&site);
            reader.say(group);
            reader.finish();
        }
    });
}

#[test]
fn a_folder_whose_path_has_over_a_thousand_bytes_is_shared() {
    let puppet = puppet();
    each_backend(|site| {
        let site = site.beside(&vec!["a deep földer".repeat(15); 6].join("/"));
        assert!(site.path.as_os_str().len() > 1000);
        let (mut host, log) = (puppet.open(&site), site.shared());
        append_at(&log, 0..30);
        host.kill();
        append_at(&log, 30..31);
        puppet.open(&site).append_at(31..60);
        assert_holds(&log, 0..60);
    });
}

#[test]
fn shared_and_exclusive_handles_exclude_each_other_also_between_hosts() {
    let puppet = puppet();
    each_backend(|site| {
        let at_once = Some(Duration::ZERO);
        let open = |shared| site.options().shared(shared).lock_timeout(at_once).open(&site.path);
        let writer = site.writer();
        assert_fails!(open(true), Error::Locked { pid, .. } if *pid == Some(std::process::id()));
        append_at(&writer, 0..1);
        writer.close().unwrap();

        let (mut host, guest) = (puppet.open(site), puppet.open(site));
        assert!(assert_fails!(open(false), Error::Locked { .. }).contains("shared"));
        guest.pause();
        host.kill();
        host.wait();
        assert!(assert_fails!(open(false), Error::Locked { .. }).contains("shared"));
        guest.resume();
        guest.append_at(1..2);
        guest.finish();
        assert_holds(&open(false).unwrap(), 0..2);
    });
}

#[test]
fn a_forked_child_of_a_host_or_a_guest_is_refused_and_opens_its_own_handle() {
    let forker = role("forker", |site, _| {
        let mut logs = Some([site.shared(), site.shared()]);
        append_at(&logs.as_ref().unwrap()[1], 0..1);
        let ticket = logs.as_ref().unwrap()[1].append_queue().unwrap().push(firmlog_tests::payload(1, 100));
        assert_ends_well(fork(|| {
            let (own, inherited) = (site.shared(), logs.take().unwrap());
            inherited.iter().for_each(assert_refuses_everything);
            assert_fails!(ticket.outcome().unwrap(), Error::Forked);
            drop(inherited);
            eventually(|| own.next_position().unwrap() == 2);
            append_at(&own, 2..4);
        }));
        let [host, guest] = logs.unwrap();
        append_at(&guest, 4..5);
        append_at(&host, 5..6);
        assert_holds(&guest, 0..6);
    });
    each_backend(|site| forker.start(site).finish());
}

#[test]
fn a_surviving_child_hides_neither_the_hosts_death_nor_the_last_handles() {
    let host = role("host", |site, parent| {
        let _log = site.shared();
        parent.say("open");
        parent.expect("fork");
        assert_ends_well(fork(|| {
            parent.say("forked");
            parent.expect("still there?");
            parent.say("still here");
        }));
    });
    each_backend(|site| {
        let (mut host, log) = (host.open(site), site.shared());
        append_at(&log, 0..1);
        host.say("fork");
        host.expect("forked");
        host.kill();
        host.wait();
        append_at(&log, 1..2);
        log.close().unwrap();
        assert_holds(&site.writer(), 0..2);
        host.say("still there?");
        host.expect("still here");
    });
}

#[test]
fn a_hard_link_snapshot_cannot_append_to_the_log_through_its_socket() {
    each_backend(|site| {
        let (log, snapshot) = (site.shared(), site.beside("snapshot"));
        append_at(&log, 0..3);
        log.await_upkeep().unwrap();
        cp("-al", &site.path, &snapshot.path);
        assert!(snapshot.path.join("firmlog.socket").exists());
        assert_names(snapshot.shared_options().open(&snapshot.path), "hard link");
        append_at(&site.shared(), 3..30);
        assert_holds(&log, 0..30);
    });
}
