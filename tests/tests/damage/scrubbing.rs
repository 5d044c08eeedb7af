//! Finding damage before a reader does.

use std::fs::{self, Permissions};
use std::ops::ControlFlow;
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::{Duration, Instant};

use firmlog::{Error, Mode, Trim};
use firmlog_tests::{assert_fails, assert_holds, each_backend, fill, now_ns, role};
use nix::unistd::{Uid, setuid};

use crate::harm::{RECORD_BYTES, RECORDS, edit, flip, four_segments, rot_record, segment_path};
use crate::layout::{CONTROL, CONTROL_COPIES, FRAMES_START, Frame, ROOT_COPIES, SLOTS};
use crate::tour::blames;

#[test]
fn a_clean_log_passes_with_every_byte_of_its_frames_counted() {
    each_backend(|site| {
        assert!(site.writer().scrub().unwrap().ok());
        four_segments(site);
        for mode in [Mode::Read, Mode::Maintain, Mode::Append] {
            let report = site.open(mode).scrub().unwrap();
            assert!(report.ok() && report.damaged.is_empty(), "{report:?}");
            assert_eq!((report.progress.records, report.progress.total_records), (RECORDS, RECORDS));
            assert_eq!(report.progress.bytes, RECORDS * (RECORD_BYTES + Frame::OVERHEAD_BYTES) as u64);
        }
    });
}

#[test]
fn damage_in_several_places_is_listed_in_order_though_the_handle_has_read_them_before() {
    each_backend(|site| {
        let [_, _, third, head] = four_segments(site);
        let log = site.writer();
        assert_holds(&log, 0..RECORDS);
        [5, 6, 70, head.start + 9].into_iter().for_each(|position| rot_record(site, position));
        SLOTS.into_iter().for_each(|at| flip(&segment_path(site, third.start), at + 50));
        let report = log.scrub().unwrap();
        assert_eq!(report.damaged, [5..7, 70..71, third, head.start + 9..head.start + 10]);
        assert_eq!((report.ok(), report.findings.len()), (false, 4));
    });
}

#[test]
fn a_rotten_second_copy_is_a_finding_that_costs_no_record() {
    each_backend(|site| {
        let [_, sealed, _, head] = four_segments(site);
        let (sealed, head) = (segment_path(site, sealed.start), segment_path(site, head.start));
        let control = site.path.join(CONTROL);
        for (path, copies) in [
            (&control, &CONTROL_COPIES[..]),
            (&control, &ROOT_COPIES),
            (&sealed, &SLOTS[..2]),
            (&head, &SLOTS[..]),
        ] {
            for at in copies {
                flip(path, at + 40);
                let report = site.open(Mode::Read).scrub().unwrap();
                assert!(matches!(&report.findings[..], [one] if blames(one, path)), "at {at}: {report:?}");
                assert!(!report.ok() && report.damaged.is_empty());
                flip(path, at + 40);
            }
        }
    });
}

#[test]
fn a_control_copy_that_rots_under_a_writer_is_found_and_mended() {
    each_backend(|site| {
        four_segments(site);
        let log = site.writer();
        flip(&site.path.join(CONTROL), 50);
        assert_eq!([(); 2].map(|()| log.scrub().unwrap().ok()), [false, true]);
    });
}

#[test]
fn damage_that_was_trimmed_away_is_no_finding() {
    each_backend(|site| {
        four_segments(site);
        rot_record(site, 70);
        let log = site.open(Mode::Maintain);
        assert_eq!(log.scrub().unwrap().damaged, [70..71]);
        log.trim(Trim::new().before(71).exact(true)).unwrap();
        assert_eq!(log.status().unwrap().damage, [""; 0]);
        assert!(log.scrub().unwrap().ok());
    });
}

#[test]
fn a_busy_writer_that_rolls_and_trims_causes_no_finding() {
    each_backend(|site| {
        let writer = site.rolling_writer();
        thread::scope(|scope| {
            let writing = scope.spawn(|| {
                for round in 0..400 {
                    fill(&writer, 3, 2, 1500);
                    if round % 5 == 0 {
                        writer.trim(Trim::new().max_records(100).exact(round % 2 == 0)).unwrap();
                    }
                }
            });
            let (reader, maintainer) = (site.open(Mode::Read), site.open(Mode::Maintain));
            for log in [&reader, &maintainer, &reader, &writer].into_iter().cycle() {
                let report = log.scrub().unwrap();
                assert!(report.ok(), "{report:?}");
                if writing.is_finished() {
                    break;
                }
            }
        });
        assert_holds(&writer, writer.earliest_position().unwrap()..2400);
    });
}

#[test]
fn segments_that_are_trimmed_and_recycled_in_mid_scrub_cause_no_finding() {
    each_backend(|site| {
        let writer = site.rolling_writer();
        fill(&writer, 900, 1, 1000);
        let mut calls = 0;
        let report = site.open(Mode::Read).scrub_with(None, |progress| {
            calls += 1;
            let earliest = writer.earliest_position().unwrap();
            writer.trim(Trim::new().before(earliest.max(progress.records - 10))).unwrap();
            fill(&writer, 70, 1, 1000);
            writer.trim(Trim::new().before(earliest.max(progress.records + 70))).unwrap();
            fill(&writer, 130, 1, 1000);
            ControlFlow::Continue(())
        });
        assert!(calls > 0 && report.as_ref().unwrap().ok(), "{report:?}");
    });
}

#[test]
fn progress_only_rises_and_a_rate_limit_is_kept() {
    const BYTES_PER_SECOND: u64 = 8 << 20;
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 20, 100, 1000);
        let (started, mut seen) = (Instant::now(), Vec::new());
        let report = log.scrub_with(Some(BYTES_PER_SECOND), |progress| {
            seen.push(progress);
            ControlFlow::Continue(())
        });
        let due = Duration::from_secs_f64(seen.last().unwrap().bytes as f64 / BYTES_PER_SECOND as f64);
        assert!(started.elapsed() >= due && due > Duration::from_millis(200));
        seen.push(report.unwrap().progress);
        seen.dedup();
        assert!(seen.len() >= 7 && seen.iter().all(|progress| progress.total_records == 2000), "{seen:?}");
        assert!(seen.is_sorted_by(|a, b| a.bytes < b.bytes && a.records < b.records));
        assert_fails!(log.scrub_with(Some(0), |_| ControlFlow::Continue(())), Error::InvalidArgument(_));
    });
}

#[test]
fn a_slow_scrub_ends_when_asked_or_closed_and_is_not_recorded() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 10, 100, 1000);
        let mut answers = [ControlFlow::Continue(()), ControlFlow::Break(())].into_iter();
        assert_fails!(log.scrub_with(Some(1), |_| answers.next().unwrap()), Error::Interrupted);
        assert_holds(&log, 0..1000);
        let closed = log.scrub_with(Some(1), |_| {
            log.close().unwrap();
            ControlFlow::Continue(())
        });
        assert_fails!(closed, Error::Closed);
        assert_eq!(site.open(Mode::Read).status().unwrap().last_scrub_ns, None);
    });
}

#[test]
fn status_keeps_the_time_and_the_damage_of_the_last_scrub() {
    each_backend(|site| {
        four_segments(site);
        rot_record(site, 70);
        let (writer, started_ns) = (site.writer(), now_ns());
        site.open(Mode::Maintain).scrub().unwrap();
        fill(&writer, 100, 1, RECORD_BYTES);
        writer.close().unwrap();

        let status = site.open(Mode::Read).status().unwrap();
        assert!((started_ns..=now_ns()).contains(&status.last_scrub_ns.unwrap()));
        assert!(matches!(&status.damage[..], [line] if line.contains("70..71")), "{status:?}");

        // The same flip again is as good as a file from a backup.
        rot_record(site, 70);
        assert!(site.writer().scrub().unwrap().ok());
        let mended = site.open(Mode::Read).status().unwrap();
        assert!(mended.damage.is_empty() && mended.last_scrub_ns > status.last_scrub_ns, "{mended:?}");
    });
}

#[test]
fn mode_r_scrubs_without_write_access_and_changes_nothing() {
    let stranger = role("stranger", |site, _| {
        if Uid::effective().is_root() {
            setuid(Uid::from_raw(61_003)).unwrap();
        }
        assert_fails!(site.options().open(&site.path), Error::Io { .. });
        assert_eq!(site.open(Mode::Read).scrub().unwrap().damaged, [70..71]);
    });
    each_backend(|site| {
        four_segments(site);
        rot_record(site, 70);
        let before = site.contents();
        assert_eq!(site.open(Mode::Read).scrub().unwrap().damaged, [70..71]);
        fs::set_permissions(&site.path, Permissions::from_mode(0o755)).unwrap();
        site.files()
            .iter()
            .for_each(|file| fs::set_permissions(file, Permissions::from_mode(0o444)).unwrap());
        stranger.start(site).finish();
        assert!(site.contents() == before);
    });
}

#[test]
fn the_slots_of_a_head_whose_records_are_all_trimmed_are_checked() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 3, 1, 100);
        log.trim(Trim::new().before(3).exact(true)).unwrap();
        assert!(log.scrub().unwrap().ok());
        let head = segment_path(site, 0);
        flip(&head, SLOTS[0] + 40);
        let report = log.scrub().unwrap();
        assert!(matches!(&report.findings[..], [one] if blames(one, &head)), "{report:?}");
    });
}

#[test]
fn the_search_for_the_end_of_long_damage_reports_progress_and_can_be_ended() {
    each_backend(|site| {
        fill(&site.writer(), 20, 100, 1000);
        edit(&segment_path(site, 0), |file| file[FRAMES_START..][..1 << 20].fill(0));
        let ended = site.open(Mode::Read).scrub_with(None, |progress| {
            assert!(progress.bytes < 1 << 20 && progress.records == 0, "{progress:?}");
            ControlFlow::Break(())
        });
        assert_fails!(ended, Error::Interrupted);
    });
}
