//! Ids: a batch that is sent again is stored once.

use std::ops::Range;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use firmlog::{Batch, Error, Log, Mode, Trim, limits};
use firmlog_tests::producer::restless;
use firmlog_tests::{Site, assert_fails, block_on, each_backend, eventually, payload, read_all};

/// The positions, and whether the batch was a repeat.
#[track_caller]
fn send(log: &Log, id: &str, records: &[&str]) -> (Range<u64>, bool) {
    let is_repeat = AtomicBool::new(false);
    let positions = log.append_batch(Batch::new(records).id(id.as_bytes()).flag_repeat(&is_repeat)).unwrap();
    (positions, is_repeat.load(Relaxed))
}

/// Submits a record for each number, with the number as its id. Each must get the number as its position.
#[track_caller]
fn send_numbers(log: &Log, numbers: impl Iterator<Item = u64>, record_bytes: usize) {
    for number in numbers {
        let positions =
            log.submit_batch(Batch::new(&[payload(number, record_bytes)]).id(&number.to_le_bytes())).unwrap();
        assert_eq!(positions.start, number);
    }
    log.sync().unwrap();
}

fn tables(site: &Site) -> usize {
    site.files().iter().filter(|file| file.to_string_lossy().contains("firmlog.ids.")).count()
}

#[test]
fn a_repeat_writes_nothing_and_gives_the_original_positions_in_every_way_of_appending() {
    each_backend(|site| {
        let log = site.writer();
        log.append(b"before").unwrap();
        assert_eq!(send(&log, "order 7", &["a", "b", "c"]), (1..4, false));
        let commits = log.stats().unwrap().commits;
        assert_eq!(send(&log, "order 7", &["other records"]), (1..4, true));
        assert_eq!(send(&log, "order 7", &[]), (1..4, true));
        let records = [&b"x"[..]];
        let again = Batch::new(&records).id(b"order 7");
        assert_eq!(log.submit_batch(again).unwrap(), 1..4);
        assert_eq!(log.try_submit_batch(again).unwrap(), 1..4);
        assert_eq!(block_on(log.append_batch_async(again)).unwrap(), 1..4);
        assert_eq!(log.append_queue().unwrap().push(again).outcome().unwrap().unwrap(), 1..4);
        assert_eq!((log.next_position().unwrap(), log.stats().unwrap().commits), (4, commits));
        assert_eq!(send(&log, "Order 7", &["d"]), (4..5, false));
        assert_eq!(
            read_all(&log).iter().map(|record| &record.data[..]).collect::<Vec<_>>().concat(),
            b"beforeabcd"
        );
    });
}

#[test]
fn a_repeat_is_no_conflict_and_a_refused_batch_leaves_no_id() {
    each_backend(|site| {
        let log = site.writer();
        let marked = Batch::new(&["a"]).id(b"one").mark("orders", 5).expect_position(0);
        assert_eq!([marked; 2].map(|batch| log.append_batch(batch).unwrap()), [0..1, 0..1]);
        assert_fails!(
            log.append_batch(Batch::new(&["b"]).id(b"two").mark("orders", 5)),
            Error::Conflict { .. }
        );
        assert_eq!(send(&log, "three", &[]), (1..1, false));
        assert_eq!([&b"two"[..], b"three"].map(|id| log.position_of(id).unwrap()), [None, None]);
        assert_eq!(send(&log, "two", &["b"]), (1..2, false));
    });
}

#[test]
fn an_empty_or_overlong_id_is_refused_and_writes_nothing() {
    each_backend(|site| {
        let (log, longest) = (site.writer(), [0xff; limits::ID_BYTES + 1]);
        let append = |id| log.append_batch(Batch::new(&["a"]).id(id));
        assert!(assert_fails!(append(b""), Error::InvalidArgument(_)).contains("the id is empty"));
        assert_fails!(append(&longest), Error::TooLarge { size: 256, limit: 255, .. });
        assert_fails!(log.position_of(b""), Error::InvalidArgument(_));
        assert_fails!(log.position_of(&longest), Error::TooLarge { .. });
        assert_eq!((log.next_position().unwrap(), site.path.join("firmlog.ids").exists()), (0, false));
        assert_eq!([(); 2].map(|()| append(&longest[1..]).unwrap()), [0..1, 0..1]);
    });
}

#[test]
fn threads_that_race_with_the_same_ids_store_each_batch_once() {
    each_backend(|site| {
        let (log, barrier) = (&restless(site.options()).open(&site.path).unwrap(), &Barrier::new(8));
        let race = move || {
            barrier.wait();
            let answer = |number| {
                let (positions, is_repeat) = send(log, &format!("id {number}"), &[&"x".repeat(500), "y"]);
                assert!(
                    positions.end <= log.next_position().unwrap(),
                    "a repeat returned before its original was durable"
                );
                (positions, is_repeat)
            };
            (0..600).map(answer).collect::<Vec<_>>()
        };
        let answers =
            thread::scope(|scope| [(); 8].map(|()| scope.spawn(race)).map(|thread| thread.join().unwrap()));
        for number in 0..600 {
            assert!(
                answers.iter().all(|answers| answers[number].0 == (2 * number as u64..2 * number as u64 + 2))
            );
            assert_eq!(answers.iter().filter(|answers| !answers[number].1).count(), 1);
        }
        assert_eq!(log.next_position().unwrap(), 1200);
    });
}

#[test]
fn the_id_of_a_batch_of_many_frames_or_a_streamed_one_gives_all_its_positions() {
    each_backend(|site| {
        let (small, large) = (vec![[1; 100]; 3000], [vec![2; 600 << 10], vec![3; 600 << 10]]);
        for _ in 0..2 {
            let log = site.writer();
            assert_eq!(log.append_batch(Batch::new(&small).id(b"small")).unwrap(), 0..3000);
            assert_eq!(log.append_batch(Batch::new(&large).id(b"large")).unwrap(), 3000..3002);
            let reader = site.open(Mode::Read);
            assert_eq!([b"small", b"large"].map(|id| reader.position_of(id).unwrap()), [Some(0), Some(3000)]);
        }
    });
}

#[test]
fn ids_outlive_trims_and_reopens_and_every_handle_finds_them() {
    const IDS: u64 = 60_000;
    each_backend(|site| {
        let log = site.options().segment_bytes(256 << 10).open(&site.path).unwrap();
        let reader = site.open(Mode::Read);
        for first in (0..IDS).step_by(5000) {
            send_numbers(&log, first..first + 5000, 16);
            for handle in [&log, &reader] {
                let found = [0, first + 4999, first + 5000]
                    .map(|number| handle.position_of(&number.to_le_bytes()).unwrap());
                assert_eq!(found, [Some(0), Some(first + 4999), None]);
            }
        }
        // Without merges there would be more.
        eventually(|| (1..7).contains(&tables(site)));
        log.close().unwrap();
        site.open(Mode::Maintain).trim(Trim::new().max_records(0).exact(true)).unwrap();
        assert_eq!(site.segment_starts().len(), 1);
        let log = site.writer();
        send_numbers(&log, (0..IDS).step_by(37).chain(IDS..IDS + 10), 16);
        assert!(
            (0..IDS)
                .step_by(997)
                .all(|number| reader.position_of(&number.to_le_bytes()).unwrap() == Some(number))
        );
        assert!(log.scrub().unwrap().ok());
    });
}

#[test]
fn the_window_is_stored_and_ends_and_an_idle_writer_then_gives_the_space_back() {
    each_backend(|site| {
        let log = restless(site.options()).open(&site.path).unwrap();
        assert_eq!(log.status().unwrap().id_window, Duration::from_secs(86_400));
        send_numbers(&log, 0..1000, 300);
        assert!(tables(site) > 0);
        let short = Duration::from_millis(200);
        assert_fails!(
            site.options().mode(Mode::Read).id_window(short).open(&site.path),
            Error::InvalidArgument(_)
        );
        assert_fails!(site.options().id_window(Duration::ZERO).open(&site.path), Error::InvalidArgument(_));
        let beside = site.options().mode(Mode::Maintain).id_window(short).open(&site.path).unwrap();
        let id = 999u64.to_le_bytes();
        eventually(|| {
            tables(site) == 0 && [&log, &beside].iter().all(|log| log.position_of(&id).unwrap().is_none())
        });
        assert_eq!(log.append_batch(Batch::new(&["again"]).id(&id)).unwrap(), 1000..1001);
        log.close().unwrap();
        assert_eq!(site.writer().status().unwrap().id_window, short);

        // Both uses of the id are within a longer window, and the later one counts.
        let log = site.options().id_window(Duration::from_secs(3600)).open(&site.path).unwrap();
        assert_eq!([&log, &beside].map(|log| log.position_of(&id).unwrap()), [Some(1000); 2]);
    });
}

#[test]
fn an_id_costs_its_own_bytes_and_a_small_constant() {
    each_backend(|site| {
        let bytes_with = |name, has_ids: bool| {
            let (site, records) = (site.beside(name), ["a", "b"]);
            let log = site.writer();
            for id in (0..60_000).map(|number| format!("{number:036}")) {
                log.submit_batch(if has_ids {
                    Batch::new(&records).id(id.as_bytes())
                } else {
                    Batch::new(&records)
                })
                .unwrap();
            }
            log.close().unwrap();
            assert_eq!(site.path.join("firmlog.ids").exists(), has_ids);
            // The list's space is reserved, and stops growing at 4 MiB.
            let files = site.files().into_iter().filter(|file| !file.ends_with("firmlog.ids"));
            files.map(|file| file.metadata().unwrap().len()).sum::<u64>()
        };
        let per_id = (bytes_with("with", true) - bytes_with("without", false)) / 60_000;
        assert!(per_id <= 36 + 2 + 49 + 1, "an id of 36 bytes takes {per_id}");
    });
}
