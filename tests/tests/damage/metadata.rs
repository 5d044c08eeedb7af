//! The control file, the board and the slots: zeroed, emptied and torn.

use std::fs;

use firmlog::{Batch, Error, Mode, Trim};
use firmlog_tests::{Site, assert_fails, assert_holds, each_backend, fill, payload};

use crate::harm::{RECORDS, edit, four_segments, frames, positions_within, segment_path, shorten};
use crate::layout::{
    BLOCK_BYTES, BOARD, CONTROL, CONTROL_COPIES, FRAMES_START, MARKS_COPIES, ROOT_COPIES, SLOTS,
};
use crate::tour::assert_goes_on;

const MODES: [Mode; 3] = [Mode::Read, Mode::Maintain, Mode::Append];

/// The first block of each control copy.
fn copies(site: &Site) -> [Vec<u8>; 2] {
    let file = fs::read(site.path.join(CONTROL)).unwrap();
    CONTROL_COPIES.map(|at| file[at..at + BLOCK_BYTES].to_vec())
}

fn set_copy(site: &Site, copy: usize, block: &[u8]) {
    edit(&site.path.join(CONTROL), |file| file[CONTROL_COPIES[copy]..][..BLOCK_BYTES].copy_from_slice(block));
}

/// Asserts that the log is whole in every mode and takes one more record, at `next`.
#[track_caller]
fn assert_unharmed(site: &Site, earliest: u64, next: u64) {
    MODES.into_iter().for_each(|mode| assert_holds(&site.open(mode), earliest..next));
    let log = site.writer();
    fill(&log, 1, 1, 100);
    assert_holds(&log, earliest..next + 1);
}

#[test]
fn either_control_copy_is_enough_and_the_other_is_mended() {
    each_backend(|site| {
        four_segments(site);
        site.writer().append_batch(Batch::<&[u8]>::new(&[]).mark("orders", 812)).unwrap();
        site.writer().trim(Trim::new().before(70).exact(true)).unwrap();
        let harms = [vec![0; BLOCK_BYTES], payload(1, BLOCK_BYTES)];
        // Each round relies on the copy that the round before it harmed.
        for (next, (block, copy)) in (RECORDS..).zip(harms.iter().flat_map(|block| [(block, 0), (block, 1)]))
        {
            set_copy(site, copy, block);
            assert_eq!(site.open(Mode::Read).mark("orders").unwrap(), Some(812));
            assert_unharmed(site, 70, next);
        }
        for (next, at) in (RECORDS + 4..).zip(ROOT_COPIES.into_iter().chain(MARKS_COPIES)) {
            edit(&site.path.join(CONTROL), |file| file[at..at + BLOCK_BYTES].fill(0));
            assert_eq!(site.open(Mode::Read).mark("orders").unwrap(), Some(812));
            assert_unharmed(site, 70, next);
        }
        shorten(&site.path.join(CONTROL), MARKS_COPIES[1]);
        assert_unharmed(site, 70, RECORDS + 8);
        assert_eq!(site.open(Mode::Read).mark("orders").unwrap(), Some(812));
        assert!(site.open(Mode::Read).scrub().unwrap().ok());
    });
}

#[test]
fn an_interrupted_control_update_gives_the_old_value_or_the_new() {
    each_backend(|site| {
        four_segments(site);
        let old = copies(site);
        site.open(Mode::Maintain).trim(Trim::new().before(5).exact(true)).unwrap();
        let new = copies(site);
        let torn = [0, 1].map(|copy| [&new[copy][..40], &old[copy][40..]].concat());
        let states = [(&torn, &old, &[0][..]), (&new, &old, &[0, 5]), (&new, &torn, &[5])];
        for ((first, second, allowed), copy) in states.into_iter().flat_map(|state| [(state, 0), (state, 1)])
        {
            edit(&site.path.join(CONTROL), |file| {
                file[CONTROL_COPIES[copy]..][..BLOCK_BYTES].copy_from_slice(&first[copy]);
                file[CONTROL_COPIES[1 - copy]..][..BLOCK_BYTES].copy_from_slice(&second[1 - copy]);
            });
            let seen = [Mode::Read, Mode::Maintain, Mode::Read].map(|mode| {
                let log = site.open(mode);
                let earliest = log.earliest_position().unwrap();
                assert_holds(&log, earliest..RECORDS);
                earliest
            });
            assert!(seen.is_sorted() && seen.iter().all(|earliest| allowed.contains(earliest)), "{seen:?}");
        }
    });
}

#[test]
fn a_control_file_with_no_good_copy_is_one_clear_error_and_never_a_new_log() {
    each_backend(|site| {
        four_segments(site);
        let control = site.path.join(CONTROL);
        let good = fs::read(&control).unwrap();
        let mut torn = good.clone();
        CONTROL_COPIES.into_iter().for_each(|at| torn[at + 40..at + BLOCK_BYTES].fill(0));
        for bytes in [Some(torn), Some(vec![0; good.len()]), Some(good[..30].to_vec()), Some(vec![]), None] {
            bytes.map_or_else(|| fs::remove_file(&control), |bytes| fs::write(&control, bytes)).unwrap();
            let before = site.contents();
            for mode in MODES {
                let opened = site.options().mode(mode).open(&site.path);
                let message = assert_fails!(opened, Error::Corrupt { path, .. } if *path == control);
                assert!(message.contains("restore"), "{message}");
            }
            assert!(site.contents() == before);
        }
        fs::write(&control, good).unwrap();
        assert_unharmed(site, 0, RECORDS);
    });
}

#[test]
fn a_board_that_is_zeroed_emptied_torn_stale_or_gone_costs_nothing() {
    each_backend(|site| {
        four_segments(site);
        let board = site.path.join(BOARD);
        let stale = fs::read(&board).unwrap();
        let (zeros, noise, torn) = (vec![0; stale.len()], payload(1, stale.len()), stale[..600].to_vec());
        for (next, bytes) in
            (RECORDS..).zip([Some(zeros), Some(vec![]), Some(noise), Some(torn), Some(stale), None])
        {
            bytes.map_or_else(|| fs::remove_file(&board), |bytes| fs::write(&board, bytes)).unwrap();
            assert_unharmed(site, 0, next);
        }
    });
}

#[test]
fn leftovers_of_a_creation_and_a_spare_full_of_noise_cost_nothing() {
    each_backend(|site| {
        fs::create_dir(&site.path).unwrap();
        fs::write(site.path.join("firmlog.control.new"), payload(1, 5000)).unwrap();
        let log = site.rolling_writer();
        fs::write(site.path.join("firmlog.spare"), payload(2, 70_001)).unwrap();
        fill(&log, 100, 1, 1000);
        drop(log);
        assert_unharmed(site, 0, 100);
    });
}

#[test]
fn any_one_slot_can_be_zeroed_and_so_can_both_seals() {
    each_backend(|site| {
        for zeroed in [0..1, 1..2, 2..3, 3..4, 0..2] {
            let site = site.beside(&format!("{zeroed:?}"));
            let [_, sealed, _, head] = four_segments(&site);
            for position in [sealed.start, head.start] {
                edit(&segment_path(&site, position), |file| {
                    SLOTS[zeroed.clone()].iter().for_each(|&at| file[at..at + 2 * BLOCK_BYTES].fill(0));
                });
            }
            assert_unharmed(&site, 0, RECORDS);
        }
    });
}

#[test]
fn a_closed_head_without_its_commit_slots_loses_only_its_tail() {
    each_backend(|site| {
        let [.., head] = four_segments(site);
        let path = segment_path(site, head.start);
        let lost = positions_within(&frames(&path), path.metadata().unwrap().len() as usize..usize::MAX);
        edit(&path, |file| file[SLOTS[2]..FRAMES_START].fill(0));
        assert_goes_on(site, &path, &lost, RECORDS);
    });
}
