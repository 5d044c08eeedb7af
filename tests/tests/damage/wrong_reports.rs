//! Reports that outlive what they describe, and bytes that outlive their records.

use std::fs;
use std::ops::ControlFlow;
use std::time::Duration;

use firmlog::{Archive, Batch, Check, Log, Mode, RestoreTo, Retention, Trim};
use firmlog_tests::{Site, each_backend, fill, role};
use nix::sys::signal::{Signal, raise};

use crate::harm::{append_alone, rot_record};

fn archiving(site: &Site, mode: Mode) -> Log {
    site.options().mode(mode).connector(firmlog_archive::connect).open(&site.path).unwrap()
}

/// Scrubs, and runs `meanwhile` once the scrub has passed its first 256 KiB.
fn scrub_around(log: &Log, meanwhile: impl FnOnce()) {
    let mut meanwhile = Some(meanwhile);
    let progress = |_| {
        meanwhile.take().into_iter().for_each(|meanwhile| meanwhile());
        ControlFlow::Continue(())
    };
    log.scrub_with(None, progress).unwrap();
    assert!(meanwhile.is_none());
}

#[test]
fn a_slow_scrub_does_not_report_what_a_repair_has_healed_meanwhile() {
    each_backend(|site| {
        append_alone(&site.rolling_writer(), 400);
        let log = archiving(site, Mode::Maintain);
        log.set_archive(site.beside("archive").path.to_str()).unwrap();
        log.archive().unwrap();
        rot_record(site, 3);
        scrub_around(&site.open(Mode::Maintain), || {
            assert_eq!(log.repair_from_archive(false, |_| ControlFlow::Continue(())).unwrap().healed, [3..4]);
        });
        assert_eq!(log.status().unwrap().problems(Check::new()), [""; 0]);
    });
}

#[test]
fn a_slow_scrub_does_not_erase_what_a_quicker_one_has_found() {
    each_backend(|site| {
        append_alone(&site.rolling_writer(), 400);
        let log = site.open(Mode::Maintain);
        scrub_around(&site.open(Mode::Maintain), || {
            rot_record(site, 3);
            assert_eq!(log.scrub().unwrap().damaged, [3..4]);
        });
        assert_eq!(log.status().unwrap().damage, ["the last scrub could not read positions 3..4"]);
    });
}

#[test]
fn after_a_take_over_the_check_names_the_paused_retention_and_the_missing_archiver() {
    each_backend(|site| {
        let (log, url, heir) =
            (archiving(site, Mode::Append), site.beside("archive").path, site.beside("heir"));
        let mut policy = Retention::new(Some(Duration::from_secs(3600)));
        policy.max_records = Some(1000);
        log.set_retention(policy).unwrap();
        log.set_archive(url.to_str()).unwrap();
        fill(&log, 10, 1, 100);
        log.archive().unwrap();
        let archive = Archive::open(url.to_str().unwrap(), firmlog_archive::connect).unwrap();
        archive.restore(&heir.path, RestoreTo::TakeOver).unwrap();

        let log = archiving(&heir, Mode::Append);
        let problems = log.status().unwrap().problems(Check::new());
        assert!(
            matches!(&problems[..], [a, b] if a.contains("paused") && b.contains("archiver")),
            "{problems:?}"
        );
        log.set_retention(policy).unwrap();
        log.start_archiver(Duration::from_secs(3600)).unwrap();
        assert_eq!(log.status().unwrap().problems(Check::new()), [""; 0]);
    });
}

const SECRET: &[u8] = b"card 4111 1111 1111 1111";

#[track_caller]
fn assert_gone_once_trimmed(site: &Site, log: &Log) {
    let mut policy = Retention::new(None);
    policy.max_age = Some(Duration::from_millis(10));
    log.set_retention(policy).unwrap();
    std::thread::sleep(Duration::from_millis(50));
    log.apply_retention(false).unwrap();
    log.trim(Trim::new().max_records(0)).unwrap();
    assert_eq!(log.earliest_position().unwrap(), log.next_position().unwrap());
    // The docs name the spare segment as a place where trimmed records stay.
    for file in site.files().iter().filter(|file| !file.ends_with("firmlog.spare")) {
        let bytes = fs::read(file).unwrap_or_default();
        assert!(!bytes.windows(SECRET.len()).any(|window| window == SECRET), "{file:?} keeps the record");
    }
}

#[test]
fn trimmed_records_stay_in_no_other_file() {
    let writer = role("writer", |site, _| {
        let log = site.writer();
        log.append_batch(Batch::new(&[SECRET; 1000])).unwrap();
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        let log = site.writer();
        log.append(SECRET).unwrap();
        assert_gone_once_trimmed(site, &log);

        let closed = site.beside("closed");
        closed.writer().append(SECRET).unwrap();
        assert_gone_once_trimmed(&closed, &closed.open(Mode::Maintain));

        let crashed = site.beside("crashed");
        writer.start(&crashed).wait();
        assert_gone_once_trimmed(&crashed, &crashed.open(Mode::Maintain));
    });
}
