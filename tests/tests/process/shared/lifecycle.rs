//! A shared log that is upgraded, archived, fenced or removed, and what its records cost.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use firmlog::{Archive, Batch, Error, Log, Mode, RestoreTo};
use firmlog_tests::puppet::{append_at, puppet};
use firmlog_tests::{
    PATIENCE, Site, assert_fails, assert_holds, block_on, each_backend, eventually, payload, read_all,
};

use crate::replaced_files::assert_names;

#[test]
fn handles_that_open_a_log_of_format_1_at_once_upgrade_it() {
    each_backend(|site| {
        for name in ["closed", "crashed"] {
            let site = site.beside(name);
            let mut tar = Command::new("tar");
            tar.arg("-xzf").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("released/format-1/files.tar.gz"));
            tar.arg("-C").arg(site.path.parent().unwrap()).args(["--no-same-owner", name]);
            assert!(tar.status().unwrap().success());
            let format = || fs::read(site.path.join("firmlog.control")).unwrap()[b"firmlogC".len()];
            let before = read_all(&site.open(Mode::Read));
            assert_eq!(format(), 1);

            let open_and_append = || {
                let log = site.shared();
                let position = log.append_batch(Batch::new(&["new"]).keys(&[Some(b"key")])).unwrap().start;
                assert_eq!(log.get(position).unwrap().data, b"new");
                log
            };
            let logs = thread::scope(|scope| {
                [(); 4].map(|()| scope.spawn(open_and_append)).map(|t| t.join().unwrap())
            });
            assert_eq!(format(), 2);
            for after in logs.iter().map(read_all) {
                assert!(after.len() == before.len() + 4 && after.starts_with(&before));
            }
        }
    });
}

#[test]
fn handles_that_open_a_missing_folder_at_once_create_one_log() {
    each_backend(|site| {
        let open_and_append = || {
            let log = site.shared();
            (log.id(), log.append(b"first").unwrap())
        };
        let mut firsts =
            thread::scope(|scope| [(); 8].map(|()| scope.spawn(open_and_append)).map(|t| t.join().unwrap()));
        firsts.sort_by_key(|&(_, position)| position);
        assert_eq!(firsts, std::array::from_fn(|position| (firsts[0].0, position as u64)));
    });
}

#[test]
fn no_handle_acknowledges_anything_once_the_folder_is_removed() {
    let puppet = puppet();
    each_backend(|site| {
        let sites = [site.beside("with-host"), site.beside("without-host")];
        let mut handles = sites.each_ref().map(|site| (puppet.open(site), site.shared(), site.shared()));
        for (site, (host, busy, _)) in sites.iter().zip(&handles) {
            append_at(busy, 0..3);
            host.pause();
            fs::remove_dir_all(&site.path).unwrap();
        }
        handles[0].0.resume();
        handles[1].0.kill();
        // A handle notices within a second.
        thread::sleep(Duration::from_secs(1));
        for (site, (_, busy, idle)) in sites.iter().zip(&handles) {
            for log in [busy, idle] {
                // A host whose upkeep was at work misses a file before it checks the folder.
                let error = log.append(b"lost").unwrap_err();
                assert!(
                    error.to_string().contains("removed") || error.errno() == Some(libc::ENOENT),
                    "{error}"
                );
                assert_fails!(log.append(b"lost"), Error::Stopped { .. });
                assert_fails!(log.sync(), Error::Stopped { .. });
            }
            assert!(!site.path.exists(), "a successor has made a new log");
        }
        handles[0].0.expect_refusal("Stopped");
    });
}

#[test]
fn a_guests_sync_and_wait_do_not_vouch_for_a_log_that_is_gone() {
    each_backend(|site| {
        let sites = [site.beside("synced"), site.beside("awaited")];
        let (_hosts, guests) = (sites.each_ref().map(Site::shared), sites.each_ref().map(Site::shared));
        guests.iter().for_each(|log| append_at(log, 0..1));
        thread::sleep(Duration::from_millis(250));
        sites.iter().for_each(|site| fs::remove_dir_all(&site.path).unwrap());
        thread::sleep(Duration::from_secs(1));
        assert_names(guests[0].sync(), "removed");
        assert_names(guests[1].wait(0, None), "removed");
    });
}

#[test]
fn a_cleaner_that_removes_the_socket_or_the_live_state_stops_nobody() {
    let puppet = puppet();
    each_backend(|site| {
        let (mut host, early) = (puppet.open(site), site.shared());
        append_at(&early, 0..1);
        fs::remove_file(site.path.join("firmlog.socket")).unwrap();
        let late = site.shared();
        append_at(&late, 1..2);

        fs::remove_file(site.path.join("firmlog.live")).unwrap();
        append_at(&early, 2..3);
        host.kill();
        append_at(&late, 3..4);
        append_at(&early, 4..5);
        assert_holds(&site.open(Mode::Read), 0..5);
    });
}

/// A guest with an archive, and the archive's address.
fn archiving(site: &Site) -> (Log, String) {
    let log = site.shared_options().connector(firmlog_archive::connect).open(&site.path).unwrap();
    let url = site.beside("archive").path.display().to_string();
    log.set_archive(Some(&url)).unwrap();
    (log, url)
}

#[test]
fn a_guest_waits_until_a_record_that_it_has_submitted_is_archived() {
    let puppet = puppet();
    each_backend(|site| {
        let (mut host, (log, _)) = (puppet.open(site), archiving(site));
        for position in 0..12 {
            if position == 6 {
                host.kill();
                host.wait();
            }
            assert_eq!(log.submit(&payload(position, 100)).unwrap(), position);
            match position % 2 {
                0 => log.wait_archived(position, Some(PATIENCE)).unwrap(),
                _ => block_on(log.wait_archived_async(position)).unwrap(),
            }
            assert_eq!(log.archived_position().unwrap(), position + 1);
        }
        assert_fails!(log.wait_archived(12, None), Error::InvalidArgument(_));
    });
}

#[test]
fn a_fence_stops_every_handle_and_nobody_takes_over() {
    let puppet = puppet();
    each_backend(|site| {
        let (host, paused, (log, url)) = (puppet.open(site), puppet.open(site), archiving(site));
        let idle = site.shared();
        paused.append_at(0..1);
        paused.pause();
        log.archive().unwrap();
        let archive = Archive::open(&url, firmlog_archive::connect).unwrap();
        let promoted = site.beside("promoted");
        archive.restore(&promoted.path, RestoreTo::TakeOver).unwrap();
        let id = promoted.writer().id();

        append_at(&log, 1..2);
        assert_fails!(log.wait_archived(1, None), Error::Fenced { by } if *by == id);
        assert_fails!(log.append(b"late"), Error::Fenced { .. });
        eventually(|| super::host_pid(site).is_none());
        assert_fails!(idle.append(b"late"), Error::Fenced { by } if *by == id);
        paused.resume();
        for child in [host, paused] {
            child.expect_refusal("Fenced");
            child.finish();
        }
        [log, idle].iter().for_each(|log| log.close().unwrap());
        assert_fails!(site.shared_options().open(&site.path), Error::Fenced { .. });
        assert_holds(&site.open(Mode::Read), 0..2);
    });
}

#[test]
fn a_guests_record_takes_no_more_space_than_an_exclusive_writers() {
    const RECORDS: u64 = 500;
    // Arrival times are stored as differences, whose length depends on the machine's pace.
    const SLACK_BYTES: u64 = RECORDS;
    let stored_bytes = |site: &Site, log: Log| {
        (0..RECORDS).for_each(|_| assert!(log.append(&[1; 100]).is_ok()));
        let segment = fs::read(site.path.join(format!("{:020}.flog", 0))).unwrap();
        segment.iter().filter(|&&byte| byte != 0).count() as u64
    };
    each_backend(|site| {
        let (alone, open) = (site.beside("alone"), || site.options().shared(true).open(&site.path).unwrap());
        let _host = open();
        let (shared, exclusive) = (stored_bytes(site, open()), stored_bytes(&alone, alone.writer()));
        assert!(
            (100 * RECORDS..=exclusive + SLACK_BYTES).contains(&shared),
            "{shared} and {exclusive} bytes"
        );
    });
}
