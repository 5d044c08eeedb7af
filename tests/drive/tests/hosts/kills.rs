//! A killed process's ring writes can reach the drive after its death.

use std::fs::File;
use std::thread;
use std::time::Duration;

use firmlog::{Io, Log, Trim};
use firmlog_drive::{FileSystem, Spec};
use firmlog_tests::{assert_holds, each_backend, figure, fill, payload, role};

use crate::each_backend_on;

const LARGE_BYTES: usize = 1 << 20;

/// `noise` under its position, which is cheaper than a new payload each time.
fn stamp(noise: &mut [u8], position: u64) -> &[u8] {
    noise[..8].copy_from_slice(&position.to_le_bytes());
    noise
}

#[track_caller]
fn assert_large_records_then_a_small_one(log: &Log, first: u64, small: u64, noise: &mut [u8]) {
    let mut reader = log.read(Some(first)).unwrap();
    for position in first..small {
        assert!(reader.next_record().unwrap().unwrap().data == stamp(noise, position), "at {position}");
    }
    assert_eq!(reader.next_record().unwrap().unwrap().data, payload(small, 100));
    assert!(reader.next_record().unwrap().is_none(), "a dead writer's record appeared");
}

#[test]
fn a_thousand_kills_during_large_writes_let_no_late_write_through() {
    let mut noise = payload(0, LARGE_BYTES);
    let writer = role("writer", |site, parent| {
        parent.expect("go");
        let log = site.writer();
        for position in log.next_position().unwrap().. {
            parent.say(position);
            assert_eq!(log.append(stamp(&mut noise, position)).unwrap(), position);
        }
    });
    let mut rng = fastrand::Rng::with_seed(1);
    each_backend(|site| {
        // A `pwrite` cannot outlive its process, so the ring gets most of them.
        let kills = if site.io == Io::Uring { 900 } else { 100 };
        let (mut first, mut unacknowledged) = (0, 0);
        let mut waiting = writer.start(site);
        for _ in 0..kills {
            waiting.say("go");
            let mut victim = std::mem::replace(&mut waiting, writer.start(site));
            assert_eq!(victim.hear::<u64>(), first);
            thread::sleep(Duration::from_micros(rng.u64(..3000)));
            victim.kill();

            let log = site.writer();
            let next = log.next_position().unwrap();
            assert_eq!(log.append(&payload(next, 100)).unwrap(), next);
            victim.wait();
            log.close().unwrap();
            let acknowledged =
                std::iter::from_fn(|| victim.listen()).last().map_or(first, |n| n.parse().unwrap());
            assert!((acknowledged..=acknowledged + 1).contains(&next), "{next} after {acknowledged}");
            unacknowledged += next - acknowledged;

            let log = site.writer();
            assert_large_records_then_a_small_one(&log, first, next, &mut noise);
            log.trim(Trim::new().before(next)).unwrap();
            first = next + 1;
        }
        figure(&format!(
            "{kills} kills with io={}, {unacknowledged} between a write and its answer",
            site.io
        ));
    });
}

/// On a fast drive the race above is rarely lost, so this one holds the write back.
#[test]
fn recovery_touches_nothing_until_a_dead_writers_ring_write_has_landed() {
    let writer = role("writer", |site, parent| {
        let log = site.writer();
        fill(&log, 1, 1, 100);
        // The write to hold back is the commit's. A process cannot die while its upkeep waits for one in a sync.
        log.await_upkeep().unwrap();
        thread::sleep(Duration::from_millis(500));
        parent.say("open");
        parent.expect("go");
        fill(&log, 1, 1, 100);
    });
    // Without a journal, no write but the log's own can reach the gate.
    each_backend_on(Spec::new(FileSystem::Ext4WithoutJournal), |drive, site| {
        // A process cannot die inside `pwrite`.
        if site.io != Io::Uring {
            return;
        }
        let mut victim = writer.start(site);
        victim.expect("open");
        nix::unistd::syncfs(File::open(drive.path()).unwrap()).unwrap();
        let held = drive.hold_next_write(|| victim.say("go"));
        victim.kill();
        victim.wait();

        let before = site.contents();
        thread::scope(|scope| {
            let opening = scope.spawn(|| site.writer());
            thread::sleep(Duration::from_millis(300));
            let waited = !opening.is_finished() && site.contents() == before;
            drop(held);
            assert!(waited, "recovery went ahead of the write");
            assert_holds(&opening.join().unwrap(), 0..2);
        });
    });
}
