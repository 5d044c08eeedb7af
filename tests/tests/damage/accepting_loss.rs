//! Turning damage into a gap, and living with one.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use firmlog::{Batch, Clock, Error, Log, Mode, Options, Trim};
use firmlog_simulation::Machine;
use firmlog_tests::{
    PATIENCE, Site, Stored, assert_fails, assert_holds, block_on, each_backend, fill, payload, read_all,
    readable, role, tag_of,
};
use nix::sys::signal::{Signal, raise};

use crate::harm::{
    RECORD_BYTES, RECORDS, edit, flip, four_segments, frame_of, rot_record, segment_path, shorten,
};
use crate::layout::{FRAMES_START, SLOTS, Segment, envelope, segment_name, u64_at};
use crate::tour::Tour;

/// Asserts that nothing is wrong with the log but for exactly these gaps.
#[track_caller]
fn assert_clean(log: &Log, gaps: &[Range<u64>]) {
    let (tour, status) = (Tour::of_tagged(log), log.status().unwrap());
    assert_eq!((&tour.gaps[..], tour.damage), (gaps, vec![]));
    assert_eq!((&status.gaps[..], status.damage), (gaps, vec![]));
    let report = log.scrub().unwrap();
    assert!(report.ok() && report.damaged.is_empty(), "{report:?}");
}

#[test]
fn a_dry_run_names_the_gaps_and_changes_nothing() {
    each_backend(|site| {
        four_segments(site);
        [5, 70, 71].into_iter().for_each(|position| rot_record(site, position));
        let before = site.contents();
        assert_eq!(site.open(Mode::Maintain).accept_loss(0..RECORDS, true).unwrap().gaps, [5..6, 70..72]);
        assert!(site.contents() == before);
    });
}

#[test]
fn only_unreadable_records_within_the_range_are_given_up() {
    each_backend(|site| {
        four_segments(site);
        [5, 70, 71, 150].into_iter().for_each(|position| rot_record(site, position));
        let log = site.open(Mode::Maintain);
        assert_eq!(log.accept_loss(6..71, false).unwrap().gaps, [70..71]);
        let tour = Tour::of_tagged(&log);
        assert_eq!((tour.damaged(), tour.gaps), (vec![5..6, 71..72, 150..151], vec![70..71]));
        assert_eq!(log.accept_loss(0..RECORDS, false).unwrap().gaps, [5..6, 71..72, 150..151]);
        assert_clean(&site.open(Mode::Read), &[5..6, 70..72, 150..151]);
    });
}

#[test]
fn a_request_with_nothing_to_accept_or_no_right_to_is_refused_and_changes_nothing() {
    each_backend(|site| {
        four_segments(site);
        rot_record(site, 70);
        let (log, before) = (site.open(Mode::Maintain), site.contents());
        for positions in [0..70, 71..RECORDS, 70..70, Range { start: 71, end: 70 }, 0..RECORDS + 1] {
            assert_fails!(log.accept_loss(positions.clone(), false), Error::InvalidArgument(_));
        }
        assert_fails!(site.open(Mode::Read).accept_loss(70..71, false), Error::InvalidArgument(_));
        assert!(site.contents() == before);
        log.accept_loss(70..71, false).unwrap();
        assert_fails!(log.accept_loss(70..71, false), Error::InvalidArgument(_));
    });
}

#[test]
fn the_damaged_bytes_are_kept_aside_and_outlive_a_trim() {
    each_backend(|site| {
        let [_, second, ..] = four_segments(site);
        let frame = frame_of(site, 70).bytes;
        rot_record(site, 70);
        let damaged = fs::read(segment_path(site, 70)).unwrap();
        let log = site.writer();
        let kept = log.accept_loss(0..RECORDS, false).unwrap().kept;
        assert_eq!(kept, [site.path.join("firmlog.damaged.70-71")]);
        log.trim(Trim::new().before(RECORDS).exact(true)).unwrap();
        assert_clean(&log, &[]);
        log.close().unwrap();

        let file = fs::read(&kept[0]).unwrap();
        let [first, offset, start, end] = [0, 8, 16, 24].map(|at| u64_at(&file, envelope::HEADER_BYTES + at));
        assert_eq!((&file[..8], first, start..end), (&b"firmlogD"[..], second.start, 70..71));
        let ((slots, blocks), offset) =
            (file[envelope::len(&file)..].split_at(FRAMES_START), offset as usize);
        assert!(slots == &damaged[..FRAMES_START]);
        assert!(offset <= frame.start && frame.end <= offset + blocks.len());
        assert!(blocks == &damaged[offset..offset + blocks.len()]);
    });
}

#[test]
fn every_kind_of_loss_leaves_a_clean_log_once_accepted() {
    type Harm = fn(&Site, u64);
    let harms: [(&str, Harm); 5] = [
        ("rotten", |site, first| rot_record(site, first)),
        ("deleted", |site, first| fs::remove_file(segment_path(site, first)).unwrap()),
        ("cut", |site, first| shorten(&segment_path(site, first), FRAMES_START + 5000)),
        ("emptied", |site, first| shorten(&segment_path(site, first), 0)),
        ("slotless", |site, first| edit(&segment_path(site, first), |file| file[..FRAMES_START].fill(0))),
    ];
    each_backend(|site| {
        for ((name, harm), number) in harms.into_iter().flat_map(|harm| [(harm, 0), (harm, 1), (harm, 3)]) {
            println!("segment {number} is {name}");
            let site = site.beside(&format!("{name}-{number}"));
            harm(&site, four_segments(&site)[number].start);
            let log = site.open(Mode::Maintain);
            let damaged = log.scrub().unwrap().damaged;
            assert_eq!(log.accept_loss(0..RECORDS, false).unwrap().gaps, damaged);
            assert_clean(&log, &damaged);
            let writer = site.writer();
            assert_eq!(writer.append(&payload(RECORDS, 100)).unwrap(), RECORDS);
            assert_clean(&writer, &damaged);
        }
    });
}

#[test]
fn every_reader_meets_the_gap_once_and_goes_on() {
    each_backend(|site| {
        four_segments(site);
        (70..73).for_each(|position| rot_record(site, position));
        let log = site.open(Mode::Read);
        let [mut stuck, mut behind] = [70, 69].map(|position| log.read(Some(position)).unwrap());
        assert_fails!(stuck.next_record(), Error::Corrupt { .. });
        behind.next_record().unwrap();
        site.open(Mode::Maintain).accept_loss(0..RECORDS, false).unwrap();

        let [fresh, inside] = [70, 72].map(|position| log.read(Some(position)).unwrap());
        for (mut reader, first) in [(stuck, 70), (behind, 70), (fresh, 70), (inside, 72)] {
            assert_fails!(reader.next_record(), Error::Gap { positions } if *positions == (first..73));
            assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), 73);
        }
        assert_eq!(tag_of(log.read(Some(73)).unwrap().next_record().unwrap().unwrap().data), 73);
        assert!(log.read(Some(70)).unwrap().until(70).next_record().unwrap().is_none());
        let mut bounded = log.read(Some(70)).unwrap().until(71);
        assert_fails!(bounded.next_record(), Error::Gap { .. });
        assert!(bounded.next_record().unwrap().is_none());
    });
}

#[test]
fn followers_meet_a_gap_at_the_very_end_once_and_then_get_new_records() {
    let follower = role("follower", |site, parent| {
        let log = site.open(Mode::Read);
        let mut reader = log.read(Some(parent.hear())).unwrap().until(RECORDS + 1);
        while reader.wait(Some(PATIENCE)).unwrap() {
            match reader.next_record() {
                Err(Error::Gap { positions }) => parent.say(format!("{positions:?}")),
                record => parent.say(tag_of(record.unwrap().unwrap().data)),
            }
        }
    });
    each_backend(|site| {
        let [.., head] = four_segments(site);
        fs::remove_file(segment_path(site, head.start)).unwrap();
        let writer = site.writer();
        writer.accept_loss(head.clone(), false).unwrap();
        let follower = follower.start(site);
        follower.say(head.start);
        follower.expect(&format!("{head:?}"));
        let [mut polling, mut awaiting] = [(); 2].map(|()| writer.read(Some(head.start)).unwrap());
        assert!(readable(polling.fd().unwrap(), PATIENCE) && block_on(awaiting.wait_async()).unwrap());
        for reader in [&mut polling, &mut awaiting] {
            assert_fails!(reader.next_record(), Error::Gap { positions } if *positions == head);
            assert!(reader.next_record().unwrap().is_none());
        }

        fill(&writer, 1, 1, 100);
        assert_eq!(follower.hear::<u64>(), RECORDS);
        follower.finish();
        assert!(readable(polling.fd().unwrap(), PATIENCE) && block_on(awaiting.wait_async()).unwrap());
        for reader in [&mut polling, &mut awaiting] {
            assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), RECORDS);
        }
    });
}

#[test]
fn a_gap_accepted_beside_a_live_writer_outlives_its_rolls_and_its_close() {
    each_backend(|site| {
        let [.., head] = four_segments(site);
        let (writer, lost) = (site.writer(), head.start + 3..head.start + 4);
        rot_record(site, lost.start);
        let maintainer = site.open(Mode::Maintain);
        std::thread::scope(|scope| {
            scope.spawn(|| (0..50).for_each(|_| fill(&writer, 4, 1, RECORD_BYTES)));
            assert_eq!(maintainer.accept_loss(0..RECORDS, false).unwrap().gaps, std::slice::from_ref(&lost));
        });
        assert_clean(&writer, std::slice::from_ref(&lost));
        writer.close().unwrap();
        assert_eq!(maintainer.next_position().unwrap(), RECORDS + 200);
        assert_clean(&site.open(Mode::Read), &[lost]);
    });
}

/// A log with gaps of a record, of two, of a segment and of the last record in a home block, and what
/// it held before. It is simulated, so that every record has its own arrival and the clock can be read.
fn log_with_gaps() -> (Machine, Log, Vec<Stored>, Vec<Range<u64>>) {
    let machine = Machine::new(1);
    let log = machine.spawn().open(&Options::new().segment_bytes(64 << 10)).unwrap();
    for position in 0..RECORDS {
        machine.step_clock(1_000_000_000);
        log.append_batch(Batch::new(&[payload(position, RECORD_BYTES)]).timestamps(&[position as i64]))
            .unwrap();
    }
    let records = read_all(&log);
    log.close().unwrap();
    let starts: Vec<u64> =
        machine.file_names().iter().filter_map(|name| name.get(..20)?.parse().ok()).collect();
    machine.remove_file(&segment_name(starts[1]));
    for (first, frames) in [(0, &[0, 20, 21][..]), (starts[3], &[18])] {
        let mut file = machine.file(&segment_name(first)).unwrap();
        let segment = Segment::parse(&file);
        frames.iter().for_each(|&number| file[segment.frames[number].bytes.end - 9] ^= 1);
        machine.set_file(&segment_name(first), &file);
    }
    let log = machine.spawn().open(&Options::new().mode(Mode::Maintain)).unwrap();
    let gaps = log.accept_loss(0..RECORDS, false).unwrap().gaps;
    assert_eq!(gaps, [0..1, 20..22, starts[1]..starts[2], starts[3] + 18..starts[3] + 19]);
    (machine, log, records, gaps)
}

#[test]
fn a_seek_by_time_passes_gaps_and_stops_at_one_that_may_have_held_the_answer() {
    let (_machine, log, records, gaps) = log_with_gaps();
    for record in &records {
        let position = record.position;
        let inside = gaps.iter().find(|gap| gap.contains(&position)).map(|gap| gap.start);
        let just_behind = gaps.iter().find(|gap| gap.end == position).map(|gap| gap.start);
        for (when_ns, clock) in [(record.arrival_ns, Clock::Arrival), (position as i64, Clock::Writer)] {
            let found = log.position_at(when_ns, clock).unwrap();
            assert!(
                found == inside.unwrap_or(position) || Some(found) == just_behind,
                "position {position} by {clock} was sought, and {found} found"
            );
        }
    }
    assert_eq!(log.position_at(i64::MAX, Clock::Writer).unwrap(), RECORDS);
}

#[test]
fn every_trim_bound_passes_gaps_and_takes_no_record_that_must_stay() {
    let (machine, log, records, gaps) = log_with_gaps();
    let readable_before = |end: u64| (0..end).filter(|at| !gaps.iter().any(|gap| gap.contains(at))).count();
    for record in &records {
        let (position, kept) = (record.position, RECORDS - record.position);
        let age =
            Duration::from_nanos((machine.now_ns() - record.arrival_ns) as u64) + Duration::from_millis(500);
        let trim = Trim::new().exact(true).dry_run(true);
        for trim in [trim.before(position), trim.max_records(kept), trim.max_age(age)] {
            let earliest = log.trim(trim).unwrap().earliest_position;
            assert_eq!(readable_before(earliest), readable_before(position), "{trim:?} ended at {earliest}");
        }
        // The lengths went with the records, so the rest of a gap's stride of 16 may stay too.
        let earliest = log.trim(trim.max_bytes(kept * 1000)).unwrap().earliest_position;
        let stopped_at_gap =
            gaps.iter().any(|gap| (gap.start..=gap.end).contains(&earliest)) && earliest < position;
        assert!(
            readable_before(earliest) == readable_before(position)
                || (stopped_at_gap && position - earliest < 16),
            "a trim to the bytes from {position} on ended at {earliest}"
        );
    }
    log.trim(Trim::new().before(21).exact(true)).unwrap();
    assert_clean(&log, &[21..22, gaps[2].clone(), gaps[3].clone()]);
    log.trim(Trim::new().max_bytes(5000).exact(true)).unwrap();
    assert_holds(&log, RECORDS - 5..RECORDS);
    assert_clean(&log, &[]);
}

#[test]
fn lost_marks_are_an_error_until_accepted_and_then_the_older_ones_count() {
    let writer = role("writer", |site, _| {
        let log = site.writer();
        log.append_batch(Batch::new(&[payload(1, 5000)]).mark("orders", 2)).unwrap();
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        for mode in [Mode::Maintain, Mode::Append] {
            let site = site.beside(&format!("accepted-in-{mode}"));
            site.writer().append_batch(Batch::new(&[payload(0, 5000)]).mark("orders", 1)).unwrap();
            writer.start(&site).wait();
            SLOTS[2..].iter().for_each(|at| flip(&segment_path(&site, 0), at + 50));

            let (live, maintainer) = (site.writer(), site.open(Mode::Maintain));
            let (next, log) =
                (live.next_position().unwrap(), if mode == Mode::Append { &live } else { &maintainer });
            assert!(log.accept_loss(0..next, true).unwrap().accepted_older_marks);
            assert_fails!(live.mark("orders"), Error::Corrupt { .. });
            assert!(!log.scrub().unwrap().ok());

            let report = log.accept_loss(0..next, false).unwrap();
            assert!(report.accepted_older_marks);
            assert_eq!(live.mark("orders").unwrap(), Some(1));
            let records = [payload(next, 100)];
            live.append_batch(Batch::new(&records).expect_mark("orders", Some(1)).mark("orders", 2)).unwrap();
            assert_clean(&maintainer, &report.gaps);
        }
    });
}
