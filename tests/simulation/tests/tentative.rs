//! Tentative logs in random histories and interleavings. `make soak` runs more seeds of the same.

use std::ops::Range;
use std::panic::{catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use firmlog::{Batch, Error, Log, Mode, Options, Trim, limits};
use firmlog_simulation::interleaving::{resending, truncating};
use firmlog_simulation::tentative::{Counts, run};
use firmlog_simulation::{Fault, Loss, Machine, Step};
use firmlog_tests::{PATIENCE, assert_fails, assert_holds, figure, fill, payload, setting, tag_of};

const SEEDS: u64 = 40;

fn seeds() -> Range<u64> {
    let first = setting("FIRMLOG_TEST_SEED", 0);
    first..first + setting("FIRMLOG_TEST_SEEDS", SEEDS)
}

fn naming_the_seed<T>(seed: u64, run: fn(u64) -> T) -> T {
    catch_unwind(|| run(seed)).unwrap_or_else(|panic| {
        eprintln!("repeat it with: FIRMLOG_TEST_SEED={seed} cargo test --workspace --test tentative");
        resume_unwind(panic)
    })
}

/// A log with `count` tentative records, a few to a segment, whose writer has nothing left to do.
fn filled(count: u64) -> (Machine, Arc<Log>) {
    let machine = Machine::new(1);
    let options = Options::new().tentative(true).segment_bytes(limits::MIN_SEGMENT_BYTES);
    let log = machine.spawn().open(&options).unwrap();
    fill(&log, count, 1, 20_000);
    log.step_background().unwrap();
    (machine, Arc::new(log))
}

fn reader(machine: &Machine) -> Log {
    machine.spawn().open(&Options::new().mode(Mode::Read)).unwrap()
}

#[test]
fn a_crash_leaves_the_log_as_it_was_after_some_call_since_the_last_acknowledged_one() {
    let mut counts = Counts::default();
    seeds().for_each(|seed| run(seed, &mut counts));
    figure(&counts.to_string());
    let Counts { truncations, resets, state_values, kills, failures, refusals, .. } = counts;
    let cases = [truncations, resets, state_values, kills, failures, refusals];
    assert!(!cases.contains(&0) || seeds().count() < SEEDS as usize, "some case never comes up");
}

#[test]
fn truncations_confirmations_and_votes_may_race_with_appends() {
    let power_cuts: u64 = seeds().map(|seed| naming_the_seed(seed, truncating::run)).sum();
    figure(&format!("{} interleavings with {power_cuts} power cuts", seeds().count()));
}

#[test]
fn a_removed_segment_stays_away_if_the_power_fails_while_recovery_finishes_the_truncation() {
    let options = Options::new().tentative(true).segment_bytes(limits::MIN_SEGMENT_BYTES);
    let crashed = Machine::new(1);
    let process = crashed.spawn();
    let log = process.open(&options).unwrap();
    fill(&log, 20, 1, 20_000);
    log.step_background().and_then(|()| log.truncate(2)).unwrap();
    // These take the removed segments' positions, and recovery has to write their blocks again.
    log.append_batch(Batch::new(&Vec::from_iter((2..30).map(|position| payload(position, 1000))))).unwrap();
    process.kill();
    for (steps, loss) in (0..60).flat_map(|steps| [Loss::Everything, Loss::Random].map(|loss| (steps, loss)))
    {
        let machine = crashed.fork(steps);
        machine.arm(steps, Fault::PowerCut(loss));
        drop(machine.spawn().open(&options));
        machine.disarm();
        let log = machine.spawn().open(&options.clone().cache_bytes(0)).unwrap();
        assert_holds(&log, 0..30);
        (0..30).rev().for_each(|position| assert_eq!(tag_of(&log.get(position).unwrap().data), position));
    }
}

#[test]
fn ids_may_be_sent_again_and_merged_during_a_truncation() {
    seeds().for_each(|seed| naming_the_seed(seed, resending::run));
}

#[test]
fn a_trim_that_a_truncation_overtakes_keeps_the_new_records() {
    let (machine, log) = filled(20);
    let (trim, rival) = (Trim::new().before(12), log.clone());
    assert!(log.trim(trim.dry_run(true)).unwrap().earliest_position > 2);
    // A trim reads the clock after it has taken its view.
    machine.before_next_clock_reading(move || {
        rival.truncate(2).unwrap();
        let records = Vec::from_iter((2..40).map(|position| payload(position, 100)));
        rival.append_batch(Batch::new(&records)).and_then(|_| rival.confirm(40)).unwrap();
    });
    assert_eq!(log.trim(trim).unwrap().earliest_position, 2);
    assert_holds(&reader(&machine), 2..40);
}

/// Returns once the writer has shortened a file, and keeps it from going on until `release` is closed.
fn pause_after_shortening(machine: &Machine, writer: Arc<Log>, release: mpsc::Receiver<()>) {
    let (paused, pause) = mpsc::channel();
    let (has_resized, release) = (AtomicBool::new(false), Mutex::new(release));
    machine.watch(move |step| {
        if has_resized.swap(step == Step::Resize, Relaxed) && paused.send(()).is_ok() {
            _ = release.lock().unwrap().recv();
        }
    });
    thread::spawn(move || writer.step_background().unwrap());
    pause.recv_timeout(PATIENCE).unwrap();
}

#[test]
fn a_truncation_may_shorten_its_segment_before_any_read_of_another_handle() {
    for end in 1..30 {
        for reads in 0.. {
            let machine = Machine::new(1);
            let log = Arc::new(machine.spawn().open(&Options::new().tentative(true)).unwrap());
            fill(&log, 40, 1, 700);
            log.confirm(end).and_then(|()| log.truncate(end)).unwrap();
            let (other, watched, (_hold, release)) = (reader(&machine), machine.clone(), mpsc::channel());
            machine.before_read(reads, move || pause_after_shortening(&watched, log, release));
            let last = other.get(end - 1).unwrap_or_else(|error| panic!("end {end}, read {reads}: {error}"));
            assert_eq!(tag_of(&last.data), end - 1);
            assert_holds(&other, 0..end);
            if machine.cancel_before_read() {
                assert!(reads > 0);
                break;
            }
        }
    }
}

/// Runs `check` on another handle, with a whole truncation at the confirmed position before each of its reads in turn.
fn overtake_each_read(check: impl Fn(&Log, u64)) {
    for end in 1..14 {
        for reads in 0.. {
            let machine = Machine::new(1);
            let log = machine.spawn().open(&Options::new().tentative(true)).unwrap();
            fill(&log, 40, 1, 700);
            log.confirm(end).and_then(|()| log.step_background()).unwrap();
            let log = Arc::new(log);
            let (other, writer) =
                (machine.spawn().open(&Options::new().mode(Mode::Maintain)).unwrap(), log.clone());
            let watched = machine.clone();
            machine.before_read(reads, move || {
                let length = || watched.file("00000000000000000000.flog").unwrap().len();
                let before = length();
                // The writer shortens the file before it records the next segment.
                writer.truncate(end).and_then(|()| writer.append(b"next term")).unwrap();
                writer.await_upkeep().unwrap();
                assert!(length() < before);
            });
            check(&other, end);
            if machine.cancel_before_read() {
                assert!(reads > 0);
                break;
            }
        }
    }
}

#[test]
fn a_repair_that_a_truncation_overtakes_gives_up_no_confirmed_record() {
    overtake_each_read(|log, end| {
        _ = assert_fails!(log.accept_loss(0..end, true), Error::InvalidArgument(_))
    });
}

#[test]
fn a_trim_that_a_truncation_overtakes_meets_no_damage() {
    let trim = Trim::new().max_bytes(700).exact(true).dry_run(true);
    overtake_each_read(|log, end| assert_eq!(log.trim(trim).unwrap().earliest_position, end - 1));
}

#[test]
fn a_truncation_that_the_background_overtakes_loses_no_marks() {
    for reads in 0.. {
        let (machine, log) = filled(2);
        // A segment with only a mark is removed when the roll is recorded, and its successor takes its name.
        log.truncate(1).unwrap();
        log.append_batch(Batch::new(&[] as &[&str]).mark("north", 1)).unwrap();
        log.await_upkeep().unwrap();
        let records = Vec::from_iter((1..9).map(|position| payload(position, 100_000)));
        log.append_batch(Batch::new(&records).mark("north", 2)).unwrap();
        let writer = log.clone();
        machine.before_read(reads, move || (0..3).for_each(|_| writer.step_writer().unwrap()));
        log.truncate(3).unwrap();
        let is_over = machine.cancel_before_read();
        assert_eq!(log.mark("north").unwrap(), Some(1));
        if is_over {
            break;
        }
    }
}

#[test]
fn a_confirmation_during_a_reset_shows_no_doomed_record() {
    let (machine, log) = filled(10);
    log.confirm(2).and_then(|()| log.step_background()).unwrap();
    let ends = Arc::new(Mutex::new(Vec::new()));
    let (rival, other, seen) = (log.clone(), reader(&machine), ends.clone());
    machine.watch(move |step| {
        if step == Step::Sync {
            let is_confirmed = rival.confirm(5).is_ok();
            seen.lock().unwrap().push((
                is_confirmed,
                rival.confirmed_position().unwrap(),
                other.next_position().unwrap(),
            ));
        }
    });
    log.reset(100).unwrap();
    machine.stop_watching();
    let ends = ends.lock().unwrap();
    assert!(matches!(ends[0], (false, 2, _)), "{ends:?}");
    assert!(ends.iter().all(|end| matches!(end, (false, 2, 2 | 100) | (true, 100, 100))), "{ends:?}");
    assert_eq!(log.confirmed_position().unwrap(), 100);
}

#[test]
fn a_reset_that_fails_confirms_nothing() {
    let (machine, log) = filled(10);
    log.confirm(2).and_then(|()| log.step_background()).unwrap();
    machine.arm(0, Fault::FailedSync);
    log.reset(100).unwrap_err();
    assert_eq!(log.confirmed_position().unwrap(), 2);
}

#[test]
fn a_root_that_stores_a_confirmation_wakes_those_who_wait() {
    let (machine, log) = filled(10);
    let pulse = || machine.file("firmlog.live").unwrap()[520..524].to_vec();
    log.truncate(8).and_then(|()| log.confirm(5)).unwrap();
    let before = pulse();
    log.step_background().unwrap();
    assert_ne!(pulse(), before);
}

#[test]
fn a_scrub_reports_damage_only_to_confirmed_records() {
    let (machine, log) = filled(10);
    log.confirm(1).and_then(|()| log.close()).unwrap();
    let name = machine.file_names().into_iter().find(|name| name.ends_with(".flog")).unwrap();
    machine.remove_file(&name);

    let log = machine.spawn().open(&Options::new().mode(Mode::Maintain)).unwrap();
    let (damaged, confirmed) = (log.scrub().unwrap().damaged, 0..1);
    assert_eq!(damaged, std::slice::from_ref(&confirmed));
    assert_eq!(log.accept_loss(confirmed, false).unwrap().gaps, damaged);
}
