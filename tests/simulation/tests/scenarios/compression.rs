//! Crashes, and what another process does to a segment, while its compressed copy is being written.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use firmlog::{Compression, Log, Mode, Options, Trim};
use firmlog_simulation::{Bucket, Fault, Loss, Machine};
use firmlog_tests::{append_events, assert_events};

const FIRST: &str = "00000000000000000000.flog";

/// Compresses a log with one archived segment, and runs `meddle` once that has been read. Returns what `meddle` has
/// left under the segment's name.
fn compress_beside(meddle: impl FnOnce(&Machine, &Log) + Send + 'static) -> (Machine, Option<Vec<u8>>) {
    let (machine, options) = (Machine::new(1), Bucket::default().connect(Options::new()));
    let log = machine.spawn().open(&options).unwrap();
    log.set_archive(Some(Bucket::URL)).unwrap();
    append_events(&log, 1000);
    log.archive().unwrap();
    drop(log);

    let options = options.mode(Mode::Maintain).compression(Compression::Zstd);
    let [log, other] = [(); 2].map(|()| machine.spawn().open(&options).unwrap());
    let (meddle, left) = (Mutex::new(Some(meddle)), Arc::new(Mutex::new(None)));
    let (watched, sink) = (machine.clone(), left.clone());
    machine.watch(move |_| {
        let is_due = watched.file("firmlog.compressing").is_some_and(|copy| !copy.is_empty());
        let meddle = meddle.lock().unwrap().take_if(|_| is_due);
        if let Some(meddle) = meddle {
            meddle(&watched, &other);
            *sink.lock().unwrap() = Some(watched.file(FIRST));
        }
    });
    assert_eq!(log.compress().unwrap(), 0);
    machine.stop_watching();
    assert_eq!(machine.file("firmlog.compressing"), None);
    let left = left.lock().unwrap().take().expect("the other process has had its turn");
    (machine, left)
}

#[test]
fn a_segment_that_is_trimmed_meanwhile_does_not_come_back() {
    let (machine, left) = compress_beside(|_, other| drop(other.trim(Trim::new().before(1000)).unwrap()));
    assert_eq!((left, machine.file(FIRST)), (None, None));
}

#[test]
fn a_segment_that_is_healed_meanwhile_is_not_replaced() {
    let (machine, healed) = compress_beside(|machine, other| {
        let mut file = machine.file(FIRST).unwrap();
        file[50_000] ^= 1;
        machine.set_file(FIRST, &file);
        assert_eq!(other.repair_from_archive(false, |_| ControlFlow::Continue(())).unwrap().segments, 1);
    });
    assert!(healed.is_some() && machine.file(FIRST) == healed);
    let log = machine.spawn().open(&Options::new().mode(Mode::Maintain)).unwrap();
    assert_eq!(log.compress().unwrap(), 1);
    assert_events(&mut log.read(None).unwrap(), 0..1000);
}

#[test]
fn a_crash_at_any_step_leaves_every_record_and_the_next_compression_finishes() {
    let (before, options) = (Machine::new(2), Options::new().compression(Compression::Zstd));
    append_events(&before.spawn().open(&options).unwrap(), 1000);
    let options = options.mode(Mode::Maintain);
    let cuts = [Loss::Everything, Loss::Noise, Loss::Random, Loss::Random].map(Fault::PowerCut);
    for (seed, fault) in
        (0..).zip(cuts.into_iter().chain([Fault::Kill, Fault::FailedWrite, Fault::FailedSync]))
    {
        for steps in 0.. {
            let machine = before.fork(1000 * seed + steps);
            let log = machine.spawn().open(&options).unwrap();
            machine.arm(steps, fault);
            let compressed = log.compress();
            if machine.disarm().is_none() {
                assert!(steps > 0 && compressed.unwrap() == 1);
                break;
            }
            drop(log);
            let log = machine.spawn().open(&options).unwrap();
            assert_events(&mut log.read(None).unwrap(), 0..1000);
            log.compress().unwrap();
            assert_eq!(log.status().unwrap().compressed_segments, 1, "{fault:?} after {steps} steps");
            assert_events(&mut log.read(None).unwrap(), 0..1000);
            assert_eq!(machine.file("firmlog.compressing"), None);
        }
    }
}
