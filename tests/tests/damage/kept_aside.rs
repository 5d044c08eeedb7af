//! How much of a damaged segment a repair keeps.

use std::fs;

use firmlog::{Error, Mode, limits};
use firmlog_tests::{Site, each_backend};

use crate::harm::{RECORD_BYTES, RECORDS, append_alone, edit, four_segments, frames, segment_path, shorten};
use crate::layout::{BLOCK_BYTES, FRAMES_START, Frame, envelope, u64_at};

/// The one kept file's offset, and its blocks behind the slots.
fn kept_blocks(site: &Site, records: u64) -> (usize, Vec<u8>) {
    let [kept] = site.open(Mode::Maintain).accept_loss(0..records, false).unwrap().kept.try_into().unwrap();
    let file = fs::read(kept).unwrap();
    (u64_at(&file, envelope::HEADER_BYTES + 8) as usize, file[envelope::len(&file) + FRAMES_START..].to_vec())
}

/// Flips a bit in each of the first `count` records, which have a frame each.
fn rot_frames(site: &Site, count: usize) {
    append_alone(&site.writer(), count as u64 + 5);
    let path = segment_path(site, 0);
    let frames = frames(&path).into_iter().filter(|frame| !frame.positions.is_empty());
    edit(&path, |file| {
        frames.take(count).for_each(|frame| file[frame.bytes.start + Frame::HEADER_BYTES] ^= 1)
    });
}

#[test]
fn damage_that_reaches_the_tail_keeps_the_last_blocks_and_not_the_segment() {
    each_backend(|site| {
        four_segments(site);
        let path = segment_path(site, 0);
        let file = fs::read(&path).unwrap();
        shorten(&path, file.len() - BLOCK_BYTES);
        let (offset, blocks) = kept_blocks(site, RECORDS);
        assert!(blocks.len() <= BLOCK_BYTES && blocks == file[offset..file.len() - BLOCK_BYTES]);
    });
}

#[test]
fn a_run_of_more_damaged_frames_than_there_may_be_findings_is_kept_whole() {
    const COUNT: usize = limits::GAPS + 50;
    each_backend(|site| {
        rot_frames(site, COUNT);
        let report = site.open(Mode::Read).scrub().unwrap();
        assert!(
            matches!(&report.findings[..], [Error::Corrupt { positions, .. }] if *positions == (0..COUNT as u64))
        );
        let (offset, blocks) = kept_blocks(site, COUNT as u64);
        assert!(offset == FRAMES_START && blocks.len() > COUNT * RECORD_BYTES);
        assert!(fs::read(segment_path(site, 0)).unwrap()[offset..].starts_with(&blocks));
    });
}
