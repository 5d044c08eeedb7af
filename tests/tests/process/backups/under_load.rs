//! A hundred backups, half with each back end, of a log that is appended to, trimmed, compressed, consumed and claimed
//! from all the while.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use firmlog::{Batch, Compression, ConsumerOptions, Group, Log, Mode, Trim};
use firmlog_tests::{Site, each_backend, eventually, figure, payload, setting};

use super::assert_sound;

const BATCH_RECORDS: u64 = 3;
const KEPT_RECORDS: u64 = 150;

/// What the log's users have been told, and what they have done.
#[derive(Default)]
struct Ledger {
    acknowledged: AtomicU64,
    /// The consumer has finished the records before this, and has committed those before `committed`.
    consumed: AtomicU64,
    committed: AtomicU64,
    /// What the group's worker has finished, and what it has acknowledged.
    finished: Mutex<BTreeSet<u64>>,
    acked: Mutex<BTreeSet<u64>>,
    is_over: AtomicBool,
}

impl Ledger {
    fn repeat(&self, mut work: impl FnMut(u64)) {
        for round in (0..).take_while(|_| !self.is_over.load(SeqCst)) {
            work(round);
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Each batch has its first position as its id, and its end as its mark.
    fn append(&self, log: &Log, round: u64) {
        let positions = round * BATCH_RECORDS..(round + 1) * BATCH_RECORDS;
        let records: Vec<_> = positions.clone().map(|position| payload(position, 1000)).collect();
        log.append_batch(Batch::new(&records).id(&positions.start.to_le_bytes()).mark("end", positions.end))
            .unwrap();
        self.acknowledged.store(positions.end, SeqCst);
    }

    /// Leaves the records of this claim pending until the next.
    fn work(&self, group: &Group, held: &mut Vec<u64>) {
        let claims = group.claim("worker", 50, Duration::from_secs(3600), Some(Duration::ZERO)).unwrap();
        let done = std::mem::replace(held, claims.iter().map(|claim| claim.position).collect());
        self.finished.lock().unwrap().extend(&done);
        group.ack(&done).unwrap();
        self.acked.lock().unwrap().extend(done);
    }

    /// Makes one backup and checks it. Returns whether a trim overtook it.
    fn back_up(&self, log: &Log, copy: &Site) -> bool {
        let (acknowledged, committed) = (self.acknowledged.load(SeqCst), self.committed.load(SeqCst));
        let acked = self.acked.lock().unwrap().clone();
        let report = log.backup(&copy.path).unwrap();
        let (start, end) = (report.earliest_position, report.next_position);
        assert!(end >= acknowledged, "{end}..{acknowledged} were acknowledged");
        assert!(start <= log.earliest_position().unwrap(), "the log has not trimmed up to {start}");
        let (consumed, finished) = (self.consumed.load(SeqCst), self.finished.lock().unwrap().clone());

        let copied = assert_sound(copy, start..end);
        assert_eq!((end % BATCH_RECORDS, copied.mark("end").unwrap()), (0, Some(end)));
        let batches = end / BATCH_RECORDS;
        for batch in
            (0..batches).step_by(1 + batches as usize / 20).chain(batches.saturating_sub(5)..batches + 5)
        {
            let first = batch * BATCH_RECORDS;
            assert_eq!(copied.position_of(&first.to_le_bytes()).unwrap(), (first < end).then_some(first));
        }
        let position =
            copied.consumer("billing", ConsumerOptions::new().create(false)).unwrap().position().unwrap();
        assert!(
            (committed.max(start)..=consumed.min(end)).contains(&position),
            "the consumer is at {position}"
        );
        let group = copied.group("mailers", ConsumerOptions::new().create(false)).unwrap();
        let pending: BTreeSet<_> = group.pending().unwrap().iter().map(|pending| pending.position).collect();
        let position = group.position().unwrap();
        assert!((start..=end).contains(&position) && pending.iter().all(|held| (start..end).contains(held)));
        assert!(
            (0..position).all(|passed| finished.contains(&passed) || pending.contains(&passed)),
            "it skips"
        );
        assert!(acked.last() < Some(&position) && acked.is_disjoint(&pending), "it lacks acknowledgements");
        std::fs::remove_dir_all(&copy.path).unwrap();
        report.trimmed_records > 0
    }
}

#[test]
fn every_backup_of_a_busy_log_is_sound_and_has_all_that_was_acknowledged() {
    let backups = setting("FIRMLOG_TEST_BACKUPS", 100) / 2;
    each_backend(|site| {
        let options = site.options().segment_bytes(64 << 10).compression(Compression::Zstd).tiny_id_list();
        let (log, ledger) = (options.open(&site.path).unwrap(), Ledger::default());
        let (beside, reader) = (site.open(Mode::Maintain), site.open(Mode::Read));
        let consumer = beside.consumer("billing", ConsumerOptions::new().hold(true)).unwrap();
        let (group, mut held) =
            (beside.group("mailers", ConsumerOptions::new().hold(true)).unwrap(), Vec::new());
        let trim = |round| Trim::new().max_records(KEPT_RECORDS).exact(round % 16 == 0);
        let consume = |_| {
            let end = ledger.acknowledged.load(SeqCst);
            ledger.consumed.store(end, SeqCst);
            consumer.commit(end).unwrap();
            ledger.committed.store(end, SeqCst);
        };
        let back_up = |round| ledger.back_up([&log, &reader][round as usize % 2], &site.beside("copy"));
        let overtaken = thread::scope(|scope| {
            scope.spawn(|| ledger.repeat(|round| ledger.append(&log, round)));
            scope.spawn(|| ledger.repeat(|round| drop(beside.trim(trim(round)).unwrap())));
            scope.spawn(|| ledger.repeat(consume));
            scope.spawn(|| ledger.repeat(|_| ledger.work(&group, &mut held)));
            let backing_up = scope.spawn(|| {
                eventually(|| reader.earliest_position().unwrap() > 0);
                (0..backups).filter(|&round| back_up(round)).count()
            });
            let outcome = backing_up.join();
            ledger.is_over.store(true, SeqCst);
            outcome.unwrap()
        });
        let (start, end) = (log.earliest_position().unwrap(), log.next_position().unwrap());
        figure(&format!(
            "{backups} backups beside {end} appended and {start} trimmed records; {overtaken} overtaken"
        ));
    });
}
