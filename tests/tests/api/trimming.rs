//! Trimming by every bound, in whole segments and exactly.

use std::thread;
use std::time::Duration;

use firmlog::{Batch, Error, LimitedBy, Log, Mode, Trim};
use firmlog_tests::{
    Site, assert_fails, assert_holds, each_backend, fill, now_ns, payload, read_all, tag_of,
};

const HOUR: Duration = Duration::from_secs(3600);

/// 700 records of 1000 bytes in batches of 7, over a dozen segments.
fn filled(site: &Site) -> Log {
    let log = site.rolling_writer();
    fill(&log, 100, 7, 1000);
    log
}

/// Bounds that each make the records before 403 eligible, which is inside a batch.
fn bounds_at_403() -> [Trim; 6] {
    [
        Trim::new().before(403),
        Trim::new().max_records(297),
        Trim::new().max_bytes(297_000),
        Trim::new().max_bytes(297_999),
        Trim::new().before(10).max_records(297).max_bytes(500_000).max_age(HOUR),
        Trim::new().before(403).max_records(u64::MAX).max_bytes(u64::MAX).max_age(Duration::MAX),
    ]
}

#[test]
fn an_exact_trim_cuts_at_its_bound() {
    each_backend(|site| {
        for (case, trim) in bounds_at_403().into_iter().enumerate() {
            let site = site.beside(&format!("log-{case}"));
            let log = filled(&site);
            let report = log.trim(trim.exact(true)).unwrap();
            assert_eq!(
                (report.earliest_position, report.removed_records, report.limited_by),
                (403, 403, None)
            );
            assert_eq!(log.status().unwrap().record_bytes, Some(297_000));
            drop(log);
            assert_holds(&site.writer(), 403..700);
        }
    });
}

#[test]
fn a_plain_trim_removes_whole_segments_and_says_so() {
    each_backend(|site| {
        for (case, trim) in bounds_at_403().into_iter().enumerate() {
            let site = site.beside(&format!("log-{case}"));
            let log = filled(&site);
            let starts = site.segment_starts();
            let kept = &starts[starts.partition_point(|&start| start <= 403) - 1..];
            let report = log.trim(trim).unwrap();
            assert_eq!((report.earliest_position, report.removed_records), (kept[0], kept[0]));
            assert_eq!(report.limited_by, Some(LimitedBy::Segment));
            assert_eq!(site.segment_starts(), kept);
            assert_holds(&log, kept[0]..700);
        }
    });
}

#[test]
fn a_trim_at_a_segments_edge_is_limited_by_nothing() {
    each_backend(|site| {
        let log = filled(site);
        let starts = site.segment_starts();
        assert_eq!(log.trim(Trim::new().before(starts[3] - 1)).unwrap().earliest_position, starts[2]);
        let report = log.trim(Trim::new().before(starts[3])).unwrap();
        assert_eq!((report.earliest_position, report.limited_by), (starts[3], None));
        assert_eq!(report.removed_records, starts[3] - starts[2]);
    });
}

#[test]
fn a_trim_by_age_goes_by_arrival() {
    each_backend(|site| {
        for exact in [false, true] {
            let site = site.beside(&format!("log-{exact}"));
            let log = site.rolling_writer();
            for position in 0..300 {
                let dated = [if position % 2 == 0 { 0 } else { i64::MAX }];
                log.append_batch(Batch::new(&[payload(position, 1000)]).timestamps(&dated)).unwrap();
                if position == 199 {
                    thread::sleep(Duration::from_millis(200));
                }
            }
            assert_eq!(log.trim(Trim::new().max_age(HOUR).exact(exact)).unwrap().removed_records, 0);

            // The trim reads the clock somewhere between our two readings.
            let (records, starts, before_ns) = (read_all(&log), site.segment_starts(), now_ns());
            let age_ns = before_ns - records[199].arrival_ns - 1;
            let report = log.trim(Trim::new().max_age(Duration::from_nanos(age_ns as u64)).exact(exact));
            let cut_at = |now_ns: i64| {
                let old = records.partition_point(|record| record.arrival_ns < now_ns - age_ns) as u64;
                if exact || old == 300 { old } else { *starts.iter().rfind(|&&start| start <= old).unwrap() }
            };
            let earliest = report.unwrap().earliest_position;
            assert!((cut_at(before_ns)..=cut_at(now_ns())).contains(&earliest), "cut at {earliest}");
            assert_holds(&log, earliest..300);
        }
    });
}

#[test]
fn a_dry_run_reports_what_the_trim_then_does() {
    each_backend(|site| {
        let log = filled(site);
        for (before, exact) in [(200, false), (403, true)] {
            let (earliest, starts) = (log.earliest_position().unwrap(), site.segment_starts());
            let dry = log.trim(Trim::new().before(before).exact(exact).dry_run(true)).unwrap();
            assert_holds(&log, earliest..700);
            assert_eq!(site.segment_starts(), starts);
            assert_eq!(log.trim(Trim::new().before(before).exact(exact)).unwrap(), dry);
            assert!(dry.removed_records > 0);
        }
    });
}

#[test]
fn a_trim_never_moves_the_earliest_position_back() {
    each_backend(|site| {
        let log = filled(site);
        log.trim(Trim::new().before(403).exact(true)).unwrap();
        for (before, exact) in [(0, true), (402, true), (403, true), (403, false), (404, false)] {
            let report = log.trim(Trim::new().before(before).exact(exact)).unwrap();
            assert_eq!((report.earliest_position, report.removed_records), (403, 0));
        }
    });
}

#[test]
fn a_trim_without_a_bound_or_past_the_end_is_refused() {
    each_backend(|site| {
        let log = filled(site);
        assert_fails!(log.trim(Trim::new().exact(true)), Error::InvalidArgument(_));
        assert_fails!(log.trim(Trim::new().before(701)), Error::InvalidArgument(_));
        assert_holds(&log, 0..700);
    });
}

#[test]
fn positions_go_on_after_a_trim_to_empty() {
    let everything =
        [Trim::new().max_records(0), Trim::new().max_bytes(0), Trim::new().max_age(Duration::ZERO)];
    each_backend(|site| {
        let mut next = 0;
        for trim in everything {
            for mode in [Mode::Append, Mode::Maintain] {
                fill(&site.rolling_writer(), 20, 7, 1000);
                assert_holds(&site.open(Mode::Read), next..next + 140);
                next += 140;
                assert_eq!(site.open(mode).trim(trim.exact(true)).unwrap().removed_records, 140);
                assert_holds(&site.open(Mode::Read), next..next);
            }
        }
    });
}

#[test]
fn reading_below_the_earliest_position_names_both_positions() {
    each_backend(|site| {
        let log = filled(site);
        let other = site.open(Mode::Read);
        let readers = [&log, &other].map(|handle| handle.read(Some(5)).unwrap());
        log.trim(Trim::new().before(403).exact(true)).unwrap();
        for handle in [&log, &other] {
            assert_fails!(handle.read(Some(402)), Error::Trimmed { position: 402, earliest_position: 403 });
            assert_eq!(handle.read(None).unwrap().position(), 403);
        }
        for mut reader in readers {
            assert_fails!(reader.next_record(), Error::Trimmed { position: 5, earliest_position: 403 });
        }
    });
}

#[test]
fn a_reader_whose_segment_was_recycled_is_told_it_was_trimmed() {
    each_backend(|site| {
        let log = site.options().segment_bytes(8 << 20).open(&site.path).unwrap();
        fill(&log, 1000, 1, 10_000);
        let other = site.open(Mode::Read);
        let mut readers = [&log, &other].map(|handle| handle.read(None).unwrap());
        readers.iter_mut().for_each(|reader| assert!(reader.next_record().unwrap().is_some()));
        let earliest = log.trim(Trim::new().before(1000)).unwrap().earliest_position;
        fill(&log, 1500, 1, 10_000);

        for mut reader in readers {
            // What was read ahead may still be handed out.
            while let Ok(record) = reader.next_record() {
                let record = record.unwrap();
                assert_eq!(tag_of(record.data), record.position);
                assert!(record.position < earliest, "the reader skipped the loss");
            }
            let stuck_at = reader.position();
            assert_fails!(
                reader.next_record(),
                Error::Trimmed { position, earliest_position }
                    if (*position, *earliest_position) == (stuck_at, earliest)
            );
        }
    });
}

#[test]
fn a_recycled_segment_shows_nothing_of_its_earlier_life() {
    each_backend(|site| {
        drop(site.rolling_writer());
        let empty_bytes = site.allocated_bytes();
        let spare = site.path.join("firmlog.spare");
        // Records of one size put new frames exactly where old ones began.
        for next in (1..=10).map(|round| round * 290) {
            let log = site.writer();
            fill(&log, 150, 1, 996);
            let earliest = log.trim(Trim::new().max_records(10)).unwrap().earliest_position;
            assert!(spare.exists(), "no segment was kept for recycling");
            // The spare file becomes the segment after the one that is prepared already.
            fill(&log, 140, 1, 996);
            assert!(!spare.exists(), "the spare segment was not used");
            drop(log);
            assert_holds(&site.open(Mode::Read), earliest..next);
        }
        assert!(site.allocated_bytes() < empty_bytes + (512 << 10), "trimming gave no space back");
    });
}
