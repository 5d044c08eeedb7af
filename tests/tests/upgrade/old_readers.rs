//! Processes of firmlog 0.1 that are still there when the new writer upgrades their log.

use std::fs;
use std::ops::Range;

use firmlog::{ConsumerOptions, Log, Mode, Trim};
use firmlog_tests::{Site, each_backend};

use crate::old::{Old, assert_holds, format_of, record};

fn append(log: &Log, positions: Range<u64>) {
    positions.for_each(|position| assert_eq!(log.append(record(position).as_bytes()).unwrap(), position));
}

/// Runs `test` with a 0.1 follower and a 0.1 consumer that have printed all 100 records of a log whose
/// writer was killed, and again with one whose writer has closed it.
fn with_followers(test: impl Fn(&Site, [Old; 2])) {
    for is_killed in [true, false] {
        each_backend(|site| {
            let mut writer = Old::writer(site);
            writer.append(0..100);
            let followers =
                ["read DIR -f", "read DIR -f --consumer billing"].map(|read| Old::start(site, read));
            followers.iter().for_each(|follower| follower.expect_records(0..100));
            if is_killed {
                drop(writer);
            } else {
                writer.succeeds();
            }
            test(site, followers);
        });
    }
}

fn assert_all_refuse(log: &Log, followers: [Old; 2]) {
    for follower in followers {
        assert!(follower.refuses().0.is_empty(), "firmlog 0.1 printed records of an upgraded log");
    }
    let billing = log.consumer("billing", ConsumerOptions::new().create(false)).unwrap();
    assert!(billing.position().unwrap() <= 100);
}

#[test]
fn waiting_0_1_followers_hear_of_the_newer_format() {
    with_followers(|site, followers| {
        let log = site.writer();
        append(&log, 100..200);
        assert_all_refuse(&log, followers);
        assert_holds(&log, 0..200);
    });
}

#[test]
fn waiting_0_1_followers_hear_of_the_newer_format_without_an_append() {
    with_followers(|site, followers| assert_all_refuse(&site.writer(), followers));
}

#[test]
fn followers_that_sleep_through_an_upgrade_and_the_reuse_of_their_segments_print_nothing_wrong() {
    each_backend(|site| {
        let mut writer = Old::writer(site);
        writer.append(0..100);
        let follower = Old::start(site, "read DIR -f");
        follower.expect_records(0..100);
        follower.stop();
        writer.append(100..150);
        writer.succeeds();

        let log = site.writer();
        for start in [150, 250, 350] {
            append(&log, start..start + 100);
            log.trim(Trim::new().max_records(10)).unwrap();
        }
        follower.resume();
        let printed = follower.refuses().0;
        assert!(printed.len() <= 50 && printed.iter().zip(100..).all(|(line, at)| *line == record(at)));
    });
}

#[test]
fn every_0_1_command_refuses_an_upgraded_log_and_changes_nothing() {
    each_backend(|site| {
        Old::writer(site).append(0..100);
        Old::start(site, "consumer create DIR billing").succeeds();
        let mut writer = Some(site.writer());
        for _ in ["beside the new writer", "after it"] {
            for command in [
                "read DIR",
                "read DIR --consumer billing",
                "status DIR",
                "append DIR",
                "trim DIR --max-records 0 --exact",
                "scrub DIR",
                "consumer create DIR audit",
                "consumer seek DIR billing 50",
                "consumer delete DIR billing",
            ] {
                assert!(Old::start(site, command).refuses().0.is_empty(), "{command}");
            }
            drop(writer.take());
        }
        let log = site.open(Mode::Read);
        assert_holds(&log, 0..100);
        let bookmarks = log.status().unwrap().consumers.into_iter().map(|found| (found.name, found.position));
        assert_eq!(Vec::from_iter(bookmarks), [("billing".to_owned(), 0)]);
    });
}

/// A 0.1 program that has the log open changes a bookmark without reading the control file again. The
/// command always reads it first, so here it meets the converted bookmarks in a log that is still in format 1.
#[test]
fn firmlog_0_1_refuses_a_converted_bookmark_by_itself() {
    each_backend(|site| {
        let mut writer = Old::writer(site);
        writer.append(0..10);
        writer.succeeds();
        Old::start(site, "consumer create DIR billing").succeeds();
        Old::start(site, "consumer create DIR mailers --group").succeeds();
        let stale = site.beside("stale");
        fs::create_dir_all(stale.path.join("consumers")).unwrap();
        for (name, bytes) in site.contents() {
            fs::write(stale.path.join(name), bytes).unwrap();
        }

        assert_eq!(format_of(&site.writer()), 2);
        for (file, command) in [
            ("consumers/billing.consumer", "read DIR --consumer billing"),
            ("consumers/mailers.group", "consumer ack DIR mailers 0"),
        ] {
            fs::copy(site.path.join(file), stale.path.join(file)).unwrap();
            let (printed, error) = Old::start(&stale, command).refuses();
            assert!(printed.is_empty() && error.contains(file), "{error}");
            fs::remove_file(stale.path.join(file)).unwrap();
        }
    });
}
