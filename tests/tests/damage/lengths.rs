//! Length fields at their maximum, under checksums that are right, with little memory to be had.

use std::fs;

use firmlog::{Error, Mode};
use firmlog_tests::{Site, assert_fails, assert_holds, each_backend, fill, role};
use nix::sys::resource::{Resource, setrlimit};

use crate::harm::{RECORDS, edit, four_segments, frame_of, segment_path};
use crate::layout::{
    BOARD, CONTROL, CONTROL_COPIES, Frame, PULSE_AT, SLOTS, Segment, commit, envelope, section_at, set_u32,
};
use crate::tour::assert_goes_on;

/// Half of the largest frame that the format allows.
const MEMORY_BYTES: u64 = 64 << 20;

fn with_little_memory(test: impl FnOnce(&Site)) {
    let child = role("child", |site, _| {
        setrlimit(Resource::RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES).unwrap();
        test(site);
    });
    each_backend(|site| child.start(site).finish());
}

fn set_to_maximum(bytes: &mut [u8], field: std::ops::Range<usize>) {
    bytes[field].fill(0xff);
    envelope::repair_checksum(bytes);
}

#[test]
fn the_length_of_an_envelope_or_a_notice_allocates_nothing() {
    with_little_memory(|site| {
        let [_, sealed, _, head] = four_segments(site);
        let length = envelope::LENGTH_AT..envelope::HEADER_BYTES;
        edit(&site.path.join(CONTROL), |file| set_to_maximum(file, length.clone()));
        edit(&segment_path(site, sealed.start), |file| set_to_maximum(file, length.clone()));
        edit(&segment_path(site, head.start), |file| set_to_maximum(&mut file[SLOTS[3]..], length.clone()));
        edit(&site.path.join(BOARD), |file| {
            set_u32(file, PULSE_AT + 4, u32::MAX);
            set_to_maximum(file, length.clone());
        });
        for mode in [Mode::Read, Mode::Append] {
            let log = site.open(mode);
            assert_holds(&log, 0..RECORDS);
            assert_eq!(log.status().unwrap().next_position, RECORDS);
        }
    });
}

#[test]
fn the_counts_in_a_commit_record_allocate_nothing() {
    with_little_memory(|site| {
        let [_, sealed, ..] = four_segments(site);
        let path = segment_path(site, sealed.start);
        let good = fs::read(&path).unwrap();
        let end_offset = commit::END_OFFSET_AT..commit::END_OFFSET_AT + 4;
        for (next, field) in (RECORDS..).zip([end_offset, commit::SPANS_AT..commit::ENTRIES_AT]) {
            fs::write(&path, &good).unwrap();
            edit(&path, |file| {
                SLOTS.into_iter().for_each(|at| set_to_maximum(&mut file[at..], field.clone()))
            });
            assert_goes_on(site, &path, &sealed, next);
        }
    });
}

#[test]
fn the_count_of_gaps_allocates_nothing() {
    with_little_memory(|site| {
        four_segments(site);
        let file_path = site.path.join(CONTROL);
        edit(&file_path, |file| {
            let gaps = section_at(file, b'G').unwrap();
            CONTROL_COPIES.into_iter().for_each(|at| set_to_maximum(&mut file[at..], gaps..gaps + 2));
        });
        assert_fails!(site.options().open(&site.path), Error::Corrupt { path, .. } if *path == file_path);
    });
}

#[test]
fn the_length_of_a_frame_or_a_record_costs_only_that_frame() {
    let lengths = [
        (Frame::BODY_BYTES_AT, u32::MAX),
        (Frame::BODY_BYTES_AT, 128 << 20),
        (Frame::HEADER_BYTES, 0x7fff_ffff),
        (Frame::HEADER_BYTES, u32::MAX),
    ];
    with_little_memory(|site| {
        fill(&site.writer(), 20, 4, 200);
        let (path, frame) = (segment_path(site, 0), frame_of(site, 21));
        assert_eq!(frame.positions, 20..24);
        for (next, (field, length)) in (80..).zip(lengths) {
            let good = fs::read(&path).unwrap()[frame.bytes.clone()].to_vec();
            edit(&path, |file| {
                let mut segment = Segment::parse(file);
                set_u32(&mut segment.bytes, frame.bytes.start + field, length);
                segment.repair_checksums(frame.bytes.start);
                segment.store(file);
            });
            assert_goes_on(site, &path, &frame.positions, next);
            edit(&path, |file| file[frame.bytes.clone()].copy_from_slice(&good));
        }
    });
}
