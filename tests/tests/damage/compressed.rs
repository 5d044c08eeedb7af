//! Damage to compressed segments, and to segments that were about to be compressed.

use std::fs;
use std::path::PathBuf;

use firmlog::{Compression, Error, Log, Mode};
use firmlog_tests::{Site, append_events, assert_events, assert_fails, each_backend};

use crate::harm::{edit, flip, frames, positions_within, rot_record, segment_path, shorten};
use crate::layout::compressed::{self, DECODED_BYTES, blocks, is_compressed};
use crate::layout::{BLOCK_BYTES, FRAMES_START, Frame, commit, set_u32, u64_at};

const EVENTS: u64 = 2500;

/// A closed log with one segment, of six blocks once it is compressed.
fn plain(site: &Site) -> Log {
    append_events(&site.writer(), EVENTS);
    site.options().mode(Mode::Maintain).compression(Compression::Zstd).open(&site.path).unwrap()
}

/// Also returns the segment's path, and where its frames were before.
fn compressed(site: &Site) -> (Log, PathBuf, Vec<Frame>) {
    let (log, path) = (plain(site), segment_path(site, 0));
    let frames = frames(&path);
    assert_eq!(log.compress().unwrap(), 1);
    (log, path, frames)
}

fn decoded_range(block: usize) -> std::ops::Range<usize> {
    FRAMES_START + block * DECODED_BYTES..FRAMES_START + (block + 1) * DECODED_BYTES
}

#[test]
fn damage_takes_only_its_block_and_its_loss_can_be_accepted() {
    each_backend(|site| {
        let (log, path, frames) = compressed(site);
        let block = blocks(&fs::read(&path).unwrap())[2].clone();
        flip(&path, block.start + 500);
        let lost = positions_within(&frames, decoded_range(2));

        let mut reader = log.read(None).unwrap();
        assert_events(&mut reader, 0..lost.start);
        let message = assert_fails!(reader.next_record(), Error::Corrupt { positions, .. } if positions.start == lost.start);
        assert!(message.contains(&format!("compressed block at byte {} fails its checksum", block.start)));
        assert_fails!(log.get(lost.end - 1), Error::Corrupt { .. });
        assert_events(&mut log.read(Some(lost.end)).unwrap(), lost.end..EVENTS);
        assert_eq!(log.scrub().unwrap().damaged, std::slice::from_ref(&lost));

        let report = log.accept_loss(0..EVENTS, false).unwrap();
        assert_eq!(report.gaps, std::slice::from_ref(&lost));
        let (kept, stored) = (fs::read(&report.kept[0]).unwrap(), fs::read(&path).unwrap());
        assert!(kept.windows(block.len()).any(|bytes| *bytes == stored[block.clone()]));
        assert_fails!(log.get(lost.start), Error::Gap { .. });
        assert!(log.scrub().unwrap().ok());
    });
}

#[test]
fn scrub_finds_a_flipped_bit_anywhere_behind_the_slots_and_the_table_has_a_second_copy() {
    each_backend(|site| {
        let (_, path, _) = compressed(site);
        let (log, file) = (site.open(Mode::Read), fs::read(&path).unwrap());
        let stored = blocks(&file)[0].start..file.len() - BLOCK_BYTES;
        let edges = blocks(&file).into_iter().flat_map(|block| [block.start, block.start + 4, block.end - 1]);
        for at in
            (FRAMES_START..file.len()).step_by(3001).chain(edges).chain([FRAMES_START + 5, file.len() - 1])
        {
            flip(&path, at);
            let report = log.scrub().unwrap();
            assert!(!report.ok(), "byte {at}");
            assert_eq!(report.damaged.len(), usize::from(stored.contains(&at)), "byte {at}");
            flip(&path, at);
        }
    });
}

#[test]
fn a_block_that_claims_a_huge_size_is_refused_by_name() {
    let claims: [fn(&mut [u8]); 2] =
        [compressed::claim_a_terabyte, |block| set_u32(block, compressed::LENGTH_AT, u32::MAX)];
    each_backend(|site| {
        let (log, path, frames) = compressed(site);
        for (number, claim) in claims.into_iter().enumerate() {
            edit(&path, |file| {
                let (salt, block) = (u64_at(file, commit::SALT_AT), blocks(file)[2 * number].clone());
                claim(&mut file[block.clone()]);
                compressed::repair_checksum(&mut file[block], salt, decoded_range(2 * number).start);
            });
            let position = positions_within(&frames, decoded_range(2 * number)).start;
            let message = assert_fails!(log.get(position), Error::Corrupt { .. });
            assert!(message.contains("claims more than the 64 KiB"), "{message}");
        }
    });
}

#[test]
fn a_shortened_file_keeps_the_blocks_before_the_cut() {
    each_backend(|site| {
        let (log, path, frames) = compressed(site);
        shorten(&path, blocks(&fs::read(&path).unwrap())[3].start + 20);
        let first_lost = positions_within(&frames, decoded_range(3)).start;
        let mut reader = log.read(None).unwrap();
        assert_events(&mut reader, 0..first_lost);
        assert!(assert_fails!(reader.next_record(), Error::Corrupt { .. }).contains("of its"));
        assert_eq!(log.scrub().unwrap().damaged[0].start, first_lost);
    });
}

#[test]
fn a_damaged_segment_is_left_as_it_is() {
    each_backend(|site| {
        let (log, path) = (plain(site), segment_path(site, 0));
        rot_record(site, 2000);
        let before = fs::read(&path).unwrap();
        assert_eq!(log.compress().unwrap(), 0);
        let after = fs::read(&path).unwrap();
        assert!(!is_compressed(&after) && after[FRAMES_START..] == before[FRAMES_START..]);
        assert_eq!(log.scrub().unwrap().damaged, [2000..2001]);
        assert!(!site.path.join("firmlog.compressing").exists());
    });
}
