//! Workers that share their syncs, against power cuts and failed flushes under real file systems.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use firmlog::{ConsumerOptions, Group, Log, Mode, Options, Result};
use firmlog_drive::{Drive, FileSystem, Spec};
use firmlog_tests::{figure, fill};

const WORKERS: usize = 4;
const RECORDS_A_CUT: u64 = 500;

/// What the workers were told.
#[derive(Default)]
struct Ledger {
    claimed: BTreeSet<u64>,
    acknowledged: BTreeSet<u64>,
}

/// It leaves every third record pending.
fn work(group: &Group, ledger: &Mutex<Ledger>) -> Result<()> {
    for _ in 0..RECORDS_A_CUT / WORKERS as u64 {
        for claim in group.claim("worker", 1, Duration::from_secs(3600), Some(Duration::ZERO))? {
            assert!(ledger.lock().unwrap().claimed.insert(claim.position), "{} came twice", claim.position);
            if claim.position % 3 > 0 {
                assert_eq!(group.ack(&[claim.position])?, 1);
                ledger.lock().unwrap().acknowledged.insert(claim.position);
            }
        }
    }
    Ok(())
}

fn nothing_is_lost_on(file_system: FileSystem) {
    let Some(drive) = Drive::or_skip(Spec::new(file_system)) else { return };
    let cuts = std::env::var("FIRMLOG_TEST_CUTS").map_or(12, |cuts| cuts.parse().unwrap());
    let (path, ledger, mut random) =
        (drive.path().join("log"), Mutex::default(), fastrand::Rng::with_seed(16));
    let open = || -> Result<_> {
        let log = Options::new().mode(Mode::Read).open(&path)?;
        Ok((log.group("workers", ConsumerOptions::new())?, log))
    };
    fill(&Log::open(&path).unwrap(), cuts, RECORDS_A_CUT, 8);
    for cut in 0..cuts {
        let workers = [(); WORKERS].map(|()| open().unwrap());
        drive.cut_after(random.u32(..600));
        if cut % 3 == 0 {
            drive.fail_flush_after(random.u32(..40));
        }
        thread::scope(|scope| {
            workers.iter().for_each(|(group, _)| drop(scope.spawn(|| work(group, &ledger))))
        });
        drop(workers);
        drive.cancel_flush_failure();
        drive.power_on().unwrap();

        let ((group, _log), Ledger { claimed, acknowledged }) = (open().unwrap(), &*ledger.lock().unwrap());
        let pending = BTreeSet::from_iter(group.pending().unwrap().iter().map(|pending| pending.position));
        assert!(claimed.last() < Some(&group.position().unwrap()), "cut {cut} lost a claim");
        assert!(claimed.iter().all(|position| position % 3 > 0 || pending.contains(position)), "cut {cut}");
        assert!(acknowledged.is_disjoint(&pending), "cut {cut} lost an acknowledgement");
    }
    let acknowledged = ledger.into_inner().unwrap().acknowledged.len();
    assert!(acknowledged > 0);
    figure(&format!("{cuts} cuts, {acknowledged} acknowledgements, none lost"));
}

#[test]
fn no_claim_or_acknowledgement_is_lost_on_ext4() {
    nothing_is_lost_on(FileSystem::Ext4);
}

#[test]
fn no_claim_or_acknowledgement_is_lost_on_ext4_without_a_journal() {
    nothing_is_lost_on(FileSystem::Ext4WithoutJournal);
}

#[test]
fn no_claim_or_acknowledgement_is_lost_on_xfs() {
    nothing_is_lost_on(FileSystem::Xfs);
}
