//! Files from a later firmlog.

use std::fs;
use std::path::{Path, PathBuf};

use firmlog::{Clock, Error, Mode, Result, Trim};
use firmlog_tests::{Site, assert_fails, assert_holds, each_backend, fill, read_all, role};
use nix::sys::signal::{Signal, raise};

use crate::harm::{RECORDS, edit, four_segments, segment_path};
use crate::layout::{BOARD, CONTROL, CONTROL_COPIES, ROOT_COPIES, SLOTS, envelope, set_u32};

/// Gives the envelopes at `starts` a later version, and then an unknown flag. `attempts` must be
/// refused each time, with the file and the reason named, and must change nothing.
fn assert_refused(site: &Site, path: &Path, starts: &[usize], attempts: impl Fn() -> Vec<Result<()>>) {
    let good = fs::read(path).unwrap();
    for (field, value, name) in
        [(envelope::VERSION_AT, 3, "format 3"), (envelope::FEATURES_AT, 0x40, "flags 0x40")]
    {
        edit(path, |file| {
            for &at in starts {
                set_u32(file, at + field, value);
                envelope::repair_checksum(&mut file[at..]);
            }
        });
        let before = site.contents();
        for attempt in attempts() {
            let message = assert_fails!(attempt, Error::Unsupported(_));
            assert!(message.contains(name) && message.contains(path.to_str().unwrap()), "{message}");
        }
        assert!(site.contents() == before, "a refusal changed a file");
        fs::write(path, &good).unwrap();
    }
}

fn open_in_each_mode(site: &Site) -> Vec<Result<()>> {
    [Mode::Read, Mode::Maintain, Mode::Append]
        .map(|mode| site.options().mode(mode).open(&site.path).map(drop))
        .into()
}

#[test]
fn a_later_control_file_is_refused_even_if_one_copy_is_still_ours() {
    each_backend(|site| {
        four_segments(site);
        for copies in
            [&CONTROL_COPIES, &ROOT_COPIES].into_iter().flat_map(|both| [&both[..], &both[..1], &both[1..]])
        {
            assert_refused(site, &site.path.join(CONTROL), copies, || open_in_each_mode(site));
        }
        assert_holds(&site.writer(), 0..RECORDS);
    });
}

#[test]
fn a_feature_that_only_writers_must_know_leaves_the_log_readable() {
    each_backend(|site| {
        four_segments(site);
        edit(&site.path.join(CONTROL), |file| {
            for at in CONTROL_COPIES {
                set_u32(file, at + envelope::FEATURES_AT, 0x40_0000);
                envelope::repair_checksum(&mut file[at..]);
            }
        });
        let before = site.contents();
        assert_holds(&site.open(Mode::Read), 0..RECORDS);
        let trim = site
            .options()
            .mode(Mode::Maintain)
            .open(&site.path)
            .and_then(|log| log.trim(Trim::new().before(100)));
        for refused in [trim.map(drop), site.options().open(&site.path).map(drop)] {
            assert!(assert_fails!(refused, Error::Unsupported(_)).contains("flags 0x400000"));
        }
        assert!(site.contents() == before, "a refusal changed a file");
    });
}

#[test]
fn a_commit_with_a_feature_that_only_writers_must_know_is_read_and_never_built_on() {
    let writer = role("writer", |site, _| {
        let log = site.writer();
        (0..11).for_each(|_| fill(&log, 1, 1, 1000));
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        let [closed, killed] = ["closed", "killed"].map(|name| site.beside(name));
        fill(&closed.writer(), 11, 1, 1000);
        writer.start(&killed).wait();
        for site in [closed, killed] {
            // The writer may have been killed before it gave the segment its name.
            let has_commits = |path: &PathBuf| {
                fs::read(path).unwrap().get(SLOTS[2]..).is_some_and(|slot| slot.starts_with(b"firmlogS"))
            };
            for path in site.files().into_iter().filter(has_commits) {
                edit(&path, |file| {
                    for &at in &SLOTS[2..] {
                        set_u32(file, at + envelope::FEATURES_AT, 0x40_0000);
                        envelope::repair_checksum(&mut file[at..]);
                    }
                });
            }
            let before = site.contents();
            let message = assert_fails!(site.options().open(&site.path), Error::Unsupported(_));
            assert!(message.contains("flags 0x400000"), "{message}");
            // Only a recovery could vouch for the killed writer's last record.
            let read = read_all(&site.open(Mode::Read)).len();
            assert!(read >= 10, "{read} records in {site:?}");
            assert!(site.contents() == before, "a file was changed");
        }
    });
}

#[test]
fn a_later_head_is_refused() {
    each_backend(|site| {
        let [.., head] = four_segments(site);
        assert_refused(site, &segment_path(site, head.start), &SLOTS, || open_in_each_mode(site));
        assert_holds(&site.writer(), 0..RECORDS);
    });
}

#[test]
fn a_later_head_is_not_recovered() {
    let writer = role("writer", |site, _| {
        let log = site.writer();
        fill(&log, 10, 1, 1000);
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        writer.start(site).wait();
        assert_refused(site, &segment_path(site, 0), &SLOTS, || open_in_each_mode(site));
        assert_holds(&site.writer(), 0..10);
    });
}

#[test]
fn a_later_sealed_segment_is_refused_and_never_taken_for_damage() {
    each_backend(|site| {
        let [_, sealed, ..] = four_segments(site);
        assert_refused(site, &segment_path(site, sealed.start), &SLOTS, || {
            let log = site.open(Mode::Maintain);
            vec![
                log.read(Some(sealed.start)).and_then(|mut reader| reader.next_record().map(drop)),
                log.position_at(i64::MAX, Clock::Writer).map(drop),
                log.status().map(drop),
                log.scrub().map(drop),
                log.accept_loss(sealed.clone(), false).map(drop),
            ]
        });
        assert_holds(&site.writer(), 0..RECORDS);
    });
}

#[test]
fn a_later_board_is_refused() {
    each_backend(|site| {
        four_segments(site);
        assert_refused(site, &site.path.join(BOARD), &[0], || open_in_each_mode(site));
        assert_holds(&site.writer(), 0..RECORDS);
    });
}
