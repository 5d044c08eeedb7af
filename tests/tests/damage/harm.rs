//! Logs on real files, and ways to harm them.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use firmlog::Log;
use firmlog_tests::{Site, payload};

use crate::layout::{Frame, Segment, segment_name};

pub const RECORD_BYTES: usize = 1000;
pub const RECORDS: u64 = 220;

/// Gives each record a frame of its own. Submitted ones would share theirs.
pub fn append_alone(log: &Log, records: u64) {
    let start = log.next_position().unwrap();
    for position in start..start + records {
        assert_eq!(log.append(&payload(position, RECORD_BYTES)).unwrap(), position);
    }
    log.await_upkeep().unwrap();
}

/// Makes a closed log of three sealed segments and a head, with a frame for each record.
/// Returns the positions of each segment.
pub fn four_segments(site: &Site) -> [Range<u64>; 4] {
    append_alone(&site.rolling_writer(), RECORDS);
    let [a, b, c, d] = site.segment_starts().try_into().unwrap();
    [a..b, b..c, c..d, d..RECORDS]
}

/// The file that holds `position`.
pub fn segment_path(site: &Site, position: u64) -> PathBuf {
    site.path.join(segment_name(site.segment_starts().into_iter().rfind(|&first| first <= position).unwrap()))
}

pub fn frames(path: &Path) -> Vec<Frame> {
    Segment::parse(&fs::read(path).unwrap()).frames
}

pub fn frame_of(site: &Site, position: u64) -> Frame {
    frames(&segment_path(site, position))
        .into_iter()
        .find(|frame| frame.positions.contains(&position))
        .unwrap()
}

/// Writes back only the bytes from the first change to the last, since a writer may have the file open.
pub fn edit(path: &Path, change: impl FnOnce(&mut [u8])) {
    let before = fs::read(path).unwrap();
    let mut after = before.clone();
    change(&mut after);
    let differs = |&at: &usize| before[at] != after[at];
    let first = (0..after.len()).find(differs).expect("the edit changes something");
    let last = (0..after.len()).rfind(differs).unwrap();
    let file = File::options().write(true).open(path).unwrap();
    file.write_all_at(&after[first..=last], first as u64).unwrap();
    file.sync_all().unwrap();
}

pub fn flip(path: &Path, at: usize) {
    edit(path, |bytes| bytes[at] ^= 0x10);
}

/// Flips a bit in the body of the frame that holds `position`, which must not be in the tail.
pub fn rot_record(site: &Site, position: u64) {
    flip(&segment_path(site, position), frame_of(site, position).bytes.start + Frame::HEADER_BYTES);
}

pub fn shorten(path: &Path, bytes: usize) {
    File::options().write(true).open(path).unwrap().set_len(bytes as u64).unwrap();
}

/// The positions of those `frames` that have a byte within `bytes`.
pub fn positions_within(frames: &[Frame], bytes: Range<usize>) -> Range<u64> {
    let hit: Vec<_> = frames
        .iter()
        .filter(|frame| frame.bytes.start < bytes.end && bytes.start < frame.bytes.end)
        .collect();
    hit[0].positions.start..hit[hit.len() - 1].positions.end
}
