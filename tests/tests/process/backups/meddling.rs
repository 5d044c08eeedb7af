//! Others change the log while a backup stands still in its progress function. That they can shows that it holds no lock.

use std::ops::ControlFlow;
use std::time::Duration;

use firmlog::{BackupReport, Batch, Check, Compression, ConsumerOptions, Log, Mode, Progress, Trim};
use firmlog_tests::{Site, each_backend, fill, payload, role};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{assert_sound, flip_bit, long_log, neighbours, segment};

/// Backs up to `copy`, and runs `meddle` at each report of progress.
fn back_up_beside(site: &Site, mut meddle: impl FnMut(Progress)) -> BackupReport {
    let progress = |progress| {
        meddle(progress);
        ControlFlow::Continue(())
    };
    site.open(Mode::Read).backup_with(site.beside("copy").path, progress).unwrap()
}

/// Runs `meddle` when the backup has copied some records.
fn back_up_around(site: &Site, meddle: impl FnOnce()) -> BackupReport {
    let mut meddle = Some(meddle);
    let report =
        back_up_beside(site, |done| meddle.take_if(|_| done.bytes > 0).into_iter().for_each(|run| run()));
    assert!(meddle.is_none());
    report
}

#[test]
fn what_happens_after_its_end_is_not_in_the_copy() {
    each_backend(|site| {
        let log = long_log(site);
        log.append_batch(Batch::new(&[payload(1200, 10)]).id(b"early").mark("feed", 1)).unwrap();
        let report = back_up_around(site, || {
            log.append_batch(Batch::<&[u8]>::new(&[]).mark("feed", 2)).unwrap();
            log.append_batch(Batch::new(&["late"; 3]).id(b"late").mark("feed", 3)).unwrap();
            log.consumer("billing", ConsumerOptions::new()).unwrap().commit(1204).unwrap();
            let group = log.group("mailers", ConsumerOptions::new().start(1199)).unwrap();
            assert_eq!(group.claim("worker", 9, Duration::from_secs(60), None).unwrap().len(), 5);
            log.close().unwrap();
            site.writer().append(b"later").unwrap();
        });
        assert_eq!((report.next_position, report.consumers), (1201, 2));
        let copy = assert_sound(&site.beside("copy"), 0..1201);
        let status = copy.status().unwrap();
        let bookmarks: Vec<_> = status.consumers.iter().map(|each| (each.position, each.pending)).collect();
        assert_eq!(bookmarks, [(1201, 0), (1201, 2)]);
        assert_eq!(status.problems(Check::new()), [""; 0]);
        assert_eq!(copy.mark("feed").unwrap(), Some(1));
        assert_eq!([&b"early"[..], b"late"].map(|id| copy.position_of(id).unwrap()), [Some(1200), None]);
    });
}

#[test]
fn a_trim_that_overtakes_it_moves_its_start_and_passes_no_hold() {
    each_backend(|site| {
        let log = long_log(site);
        let billing = log.consumer("billing", ConsumerOptions::new().hold(true)).unwrap();
        let report = back_up_around(site, || {
            billing.commit(905).unwrap();
            log.trim(Trim::new().before(1000).exact(true)).unwrap();
            // These go into the files of trimmed segments.
            fill(&log, 20, 10, 1000);
        });
        assert_eq!((report.earliest_position, report.trimmed_records), (905, 905));
        let copy = assert_sound(&site.beside("copy"), 905..1400);
        assert_eq!(copy.status().unwrap().consumers[0].position, 905);
        assert_eq!(site.beside("copy").segment_starts()[0], 905);
    });
}

#[test]
fn it_ends_although_trims_overtake_it_at_every_step() {
    each_backend(|site| {
        let (log, mut steps) = (site.rolling_writer(), 0);
        fill(&log, 1, 2, 40_000);
        let report = back_up_beside(site, |_| {
            steps += 1;
            assert!(steps < 50, "it goes on for ever");
            fill(&log, 2, 1, 40_000);
            log.trim(Trim::new().max_records(1).exact(true)).unwrap();
        });
        assert!(report.earliest_position <= log.earliest_position().unwrap() && report.next_position > 2);
        assert_sound(&site.beside("copy"), report.earliest_position..report.next_position);
    });
}

#[test]
fn segments_may_be_healed_and_compressed_under_it() {
    each_backend(|site| {
        drop(long_log(site));
        let options = site.options().mode(Mode::Maintain).connector(firmlog_archive::connect);
        let log: Log = options.compression(Compression::Zstd).open(&site.path).unwrap();
        log.set_archive(site.beside("vault").path.to_str()).unwrap();
        log.archive().unwrap();
        flip_bit(&segment(site, site.segment_starts()[10]), 50_000);
        back_up_around(site, || {
            assert!(log.repair_from_archive(false, |_| ControlFlow::Continue(())).unwrap().segments > 0);
            assert!(log.compress().unwrap() > 10);
        });
        assert_sound(&site.beside("copy"), 0..1200);
    });
}

#[test]
fn a_kill_leaves_a_whole_copy_or_none_and_the_next_backup_clears_up() {
    let backup = role("backup", |site, parent| {
        let log = site.open(Mode::Read);
        parent.say("ready");
        log.backup(site.beside("copy").path).unwrap();
    });
    let mut random = SmallRng::seed_from_u64(firmlog_tests::setting("FIRMLOG_TEST_SEED", 1));
    each_backend(|site| {
        let (log, copy) = (site.rolling_writer(), site.beside("copy"));
        fill(&log, 20, 10, 1000);
        for round in 0..6 {
            // The next backup must not inherit a bookmark from the one that was killed.
            let doomed = log.group(&format!("group-{round}"), ConsumerOptions::new()).unwrap();
            let mut child = backup.start(site);
            child.expect("ready");
            std::thread::sleep(Duration::from_micros(random.random_range(0..15_000)));
            child.kill();
            child.wait();
            doomed.delete().unwrap();
            let is_whole = copy.path.exists();
            if !is_whole {
                log.backup(&copy.path).unwrap();
            }
            assert_eq!(assert_sound(&copy, 0..200).status().unwrap().consumers.len(), usize::from(is_whole));
            assert_eq!(neighbours(site), ["copy", "log"]);
            std::fs::remove_dir_all(&copy.path).unwrap();
        }
    });
}
