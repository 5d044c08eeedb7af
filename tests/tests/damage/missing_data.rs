//! Segments that were deleted, cut short or replaced.

use std::fs;

use firmlog::{Error, Mode};
use firmlog_tests::{Site, assert_fails, each_backend, fill, payload, role};
use nix::sys::signal::{Signal, raise};

use crate::harm::{
    RECORD_BYTES, RECORDS, four_segments, frame_of, frames, positions_within, segment_path, shorten,
};
use crate::layout::{BLOCK_BYTES, FRAMES_START, SLOTS};
use crate::tour::{Tour, assert_goes_on};

#[track_caller]
fn assert_status_names(site: &Site, path: &std::path::Path) {
    let damage = site.open(Mode::Read).status().unwrap().damage;
    assert!(damage.iter().any(|line| line.contains(path.to_str().unwrap())), "{damage:?}");
}

#[test]
fn a_deleted_segment_is_missing_data_whether_first_middle_or_last() {
    each_backend(|site| {
        for number in 0..4 {
            let site = site.beside(&format!("without-{number}"));
            let lost = &four_segments(&site)[number];
            let path = segment_path(&site, lost.start);
            fs::remove_file(&path).unwrap();
            assert_status_names(&site, &path);
            assert_goes_on(&site, &path, lost, RECORDS);
        }
    });
}

#[test]
fn a_log_that_has_lost_every_segment_keeps_its_positions() {
    each_backend(|site| {
        let paths = four_segments(site).map(|positions| segment_path(site, positions.start));
        paths.iter().for_each(|path| fs::remove_file(path).unwrap());
        let log = site.writer();
        assert_eq!(log.append(&payload(RECORDS, 100)).unwrap(), RECORDS);
        assert_eq!(Tour::of_tagged(&log).damaged(), [0..RECORDS]);
    });
}

#[test]
fn a_segment_cut_at_a_record_boundary_is_missing_data_whether_middle_or_last() {
    each_backend(|site| {
        for number in [1, 3] {
            let site = site.beside(&format!("cut-{number}"));
            let first_lost = four_segments(&site)[number].start + 10;
            let (path, cut) = (segment_path(&site, first_lost), frame_of(&site, first_lost).bytes.start);
            // The last records are in the slots, and outlive the cut.
            let lost = positions_within(&frames(&path), cut..path.metadata().unwrap().len() as usize);
            shorten(&path, cut);
            assert_eq!(lost.start, first_lost);
            assert_status_names(&site, &path);
            assert_goes_on(&site, &path, &lost, RECORDS);
        }
    });
}

#[test]
fn an_emptied_segment_is_missing_data_whether_middle_or_last() {
    each_backend(|site| {
        for number in [1, 3] {
            let site = site.beside(&format!("empty-{number}"));
            let lost = &four_segments(&site)[number];
            let path = segment_path(&site, lost.start);
            shorten(&path, 0);
            assert_status_names(&site, &path);
            assert_goes_on(&site, &path, lost, RECORDS);
        }
    });
}

#[test]
fn another_file_in_a_segments_place_gives_none_of_its_records() {
    each_backend(|site| {
        let (other, [first, second, ..]) = (site.beside("other"), four_segments(site));
        four_segments(&other);
        let path = segment_path(site, second.start);
        for (round, impostor) in
            (0..).zip([segment_path(&other, second.start), segment_path(site, first.start)])
        {
            fs::copy(impostor, &path).unwrap();
            assert_goes_on(site, &path, &second, RECORDS + round);
        }
    });
}

#[test]
fn a_newest_segment_deleted_or_cut_after_a_kill_is_reported_and_no_position_returns() {
    let writer = role("writer", |site, parent| {
        let log = site.rolling_writer();
        fill(&log, 90, 1, RECORD_BYTES);
        for position in 90..parent.hear() {
            log.append(&payload(position, RECORD_BYTES)).unwrap();
        }
        raise(Signal::SIGKILL).unwrap();
    });
    let lengths = [0, SLOTS[2], SLOTS[3], FRAMES_START, FRAMES_START + 3 * BLOCK_BYTES];
    each_backend(|site| {
        // The last commit may be in either slot.
        for (length, acknowledged) in
            lengths.map(Some).into_iter().chain([None]).flat_map(|at| [(at, 93), (at, 94)])
        {
            println!("{acknowledged} records, and a file of {length:?} bytes");
            let site = site.beside(&format!("{length:?}-{acknowledged}"));
            let mut writer = writer.start(&site);
            writer.say(acknowledged);
            writer.wait();
            let (path, first) = (segment_path(&site, acknowledged), site.segment_starts()[1]);
            let first_lost = positions_within(&frames(&path), length.unwrap_or(0)..usize::MAX).start;
            length.map_or_else(|| fs::remove_file(&path).unwrap(), |length| shorten(&path, length));

            let log = site.open(Mode::Read);
            let (next, [lost]) =
                (log.next_position().unwrap(), Tour::of_tagged(&log).damaged().try_into().unwrap());
            assert!(next >= acknowledged, "position {next} was acknowledged, and would be used again");
            assert_eq!(lost.start, first_lost);
            if length >= Some(FRAMES_START) {
                assert_eq!(next, acknowledged);
            } else if length <= Some(SLOTS[2]) {
                // With the slots went the knowledge of which marks the segment had changed.
                assert_eq!(lost.start, first);
                assert_fails!(log.mark("orders"), Error::Corrupt { .. });
            }
            assert_goes_on(&site, &path, &lost, next);
        }
    });
}
