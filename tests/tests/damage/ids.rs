//! Damage to the index of ids. A repeat is never taken for a new batch, unless an operator has accepted that.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use firmlog::{Batch, Check, Error, Log, Mode, Result, Trim};
use firmlog_tests::producer::restless;
use firmlog_tests::{Site, assert_fails, each_backend, eventually, payload};

use crate::harm::{flip, rot_record, shorten};

const IDS: u64 = 330;
const BLOCK_BYTES: usize = 4096;

fn send(log: &Log, number: u64) -> Result<Range<u64>> {
    log.append_batch(Batch::new(&[payload(number, 400)]).id(&number.to_le_bytes()))
}

/// Makes a closed log with ids in tables and in the list, and returns its largest table.
fn prepare(site: &Site) -> PathBuf {
    let log = restless(site.options()).open(&site.path).unwrap();
    (0..IDS - 10).for_each(|number| _ = send(&log, number).unwrap());
    drop(log);
    // This writer empties the list, and its own ids stay there.
    let log = site.writer();
    (IDS - 10..IDS).for_each(|number| _ = send(&log, number).unwrap());
    drop(log);
    let tables = site.files().into_iter().filter(|file| file.to_string_lossy().contains("firmlog.ids."));
    tables.max_by_key(|file| file.metadata().unwrap().len()).unwrap()
}

#[track_caller]
fn assert_all_are_repeats(log: &Log) {
    (0..IDS).for_each(|number| assert_eq!(send(log, number).unwrap(), number..number + 1));
}

#[test]
fn a_damaged_or_missing_file_is_rebuilt_from_the_records() {
    let harms: [fn(&PathBuf, &PathBuf); 7] = [
        |table, _| flip(table, 100),
        |table, _| flip(table, BLOCK_BYTES + 100),
        |table, _| shorten(table, BLOCK_BYTES),
        |table, _| fs::remove_file(table).unwrap(),
        |_, list| flip(list, 100),
        |_, list| shorten(list, 0),
        |_, list| fs::remove_file(list).unwrap(),
    ];
    each_backend(|site| {
        for (number, harm) in harms.into_iter().enumerate() {
            let site = site.beside(&number.to_string());
            harm(&prepare(&site), &site.path.join("firmlog.ids"));
            let reader = site.open(Mode::Read);
            assert!(reader.scrub().unwrap().findings[0].to_string().contains("firmlog.ids"), "harm {number}");
            for number in 0..IDS {
                let found = reader.position_of(&number.to_le_bytes());
                assert!(matches!(found, Err(Error::Corrupt { .. })) || found.unwrap() == Some(number));
            }
            let log = site.writer();
            assert_all_are_repeats(&log);
            assert_eq!(send(&log, IDS).unwrap(), IDS..IDS + 1);
            eventually(|| reader.scrub().unwrap().ok());
        }
    });
}

#[test]
fn a_scrub_makes_a_live_writer_rebuild_what_no_append_has_touched() {
    each_backend(|site| {
        let (table, log) = (prepare(site), site.writer());
        log.await_upkeep().unwrap();
        flip(&table, BLOCK_BYTES + 100);
        flip(&site.path.join("firmlog.ids"), 100);
        assert_eq!(site.open(Mode::Maintain).scrub().unwrap().findings.len(), 2);
        let reader = site.open(Mode::Read);
        eventually(|| reader.scrub().unwrap().ok());
        assert!((0..IDS).all(|number| reader.position_of(&number.to_le_bytes()).unwrap() == Some(number)));
    });
}

#[test]
fn ids_that_are_lost_with_their_records_refuse_new_ids_until_the_loss_is_accepted() {
    each_backend(|site| {
        let table = prepare(site);
        site.open(Mode::Maintain).trim(Trim::new().max_records(0)).unwrap();
        fs::remove_file(table).unwrap();
        for log in [(); 2].into_iter().map(|()| site.writer()) {
            let refused = (0..IDS).filter(|&number| {
                send(&log, number).inspect(|positions| assert_eq!(positions.start, number)).is_err()
            });
            assert!(refused.count() > 0);
            assert!(assert_fails!(send(&log, IDS), Error::Corrupt { .. }).contains("were lost to damage"));
            assert_fails!(log.position_of(b"any other"), Error::Corrupt { .. });
            assert!(log.status().unwrap().problems(Check::new()).concat().contains("the ids of positions"));
        }
        let log = site.writer();
        assert_eq!(log.append(b"appends without an id go on").unwrap(), IDS);
        assert!(site.open(Mode::Maintain).accept_loss(0..0, false).unwrap().accepted_lost_ids);
        assert_eq!(send(&log, IDS).unwrap(), IDS + 1..IDS + 2);
        assert_eq!(send(&log, IDS - 1).unwrap(), IDS - 1..IDS);
        assert!(log.scrub().unwrap().ok() && log.status().unwrap().damage.is_empty());
    });
}

#[test]
fn a_frame_that_rots_before_a_crash_hides_its_id_until_its_record_is_given_up() {
    each_backend(|site| {
        let (log, copy) = (site.writer(), site.beside("crashed"));
        (0..40).for_each(|number| _ = send(&log, number).unwrap());
        log.await_upkeep().unwrap();
        fs::create_dir(&copy.path).unwrap();
        for file in site.files() {
            fs::copy(&file, copy.path.join(file.file_name().unwrap())).unwrap();
        }
        rot_record(&copy, 7);

        let log = copy.writer();
        assert_eq!(send(&log, 8).unwrap(), 8..9);
        assert!(assert_fails!(send(&log, 7), Error::Corrupt { .. }).contains("the ids of positions 7..8"));
        assert_eq!(log.accept_loss(0..40, false).unwrap().gaps, [7..8]);
        assert_eq!(send(&log, 7).unwrap(), 40..41);
    });
}

#[test]
fn a_batch_whose_loss_was_accepted_is_stored_again() {
    each_backend(|site| {
        prepare(site);
        rot_record(site, 7);
        let log = site.writer();
        assert_eq!(send(&log, 7).unwrap(), 7..8);
        assert_eq!(log.accept_loss(0..IDS, false).unwrap().gaps, [7..8]);
        assert_eq!(site.open(Mode::Read).position_of(&7u64.to_le_bytes()).unwrap(), None);
        assert_eq!([7, 7, 8].map(|number| send(&log, number).unwrap().start), [IDS, IDS, 8]);
    });
}

#[test]
fn damage_to_ids_that_have_left_the_window_refuses_nothing() {
    each_backend(|site| {
        prepare(site);
        site.open(Mode::Maintain).trim(Trim::new().max_records(0)).unwrap();
        fs::remove_file(site.path.join("firmlog.ids")).unwrap();
        std::thread::sleep(Duration::from_millis(600));
        let log = site.options().id_window(Duration::from_millis(500)).open(&site.path).unwrap();
        assert_eq!(send(&log, 0).unwrap(), IDS..IDS + 1);
    });
}
