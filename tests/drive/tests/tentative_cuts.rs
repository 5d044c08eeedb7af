//! Histories of a tentative log, against power cuts and failed flushes under real file systems.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use firmlog::{Error, Io, Log, Mode, Options, Result};
use firmlog_drive::{Drive, FileSystem, Spec};
use firmlog_simulation::tentative::{Counts, Ledger, choose_options};
use firmlog_tests::{figure, setting};

const FIRST_POSITION: u64 = 200_000_000;
/// A log that `e2fsck` has damaged is given up for a new one, but that is rare.
const MAX_HISTORIES: u64 = 3;

struct Campaign {
    drive: Drive,
    rng: Rng,
    ledger: Ledger,
    counts: Counts,
    /// Since the last check, `e2fsck` has made a repair that can harm durable files.
    may_be_spoiled: bool,
}

impl Campaign {
    fn options(&mut self) -> Options {
        let io = if self.rng.bool() { Io::Uring } else { Io::Sync };
        choose_options(FIRST_POSITION, &mut self.rng).io(io)
    }

    fn cut_during_recovery(&mut self) {
        self.drive.cut_after(self.rng.u32(..24));
        let opened = self.options().open(self.path());
        assert!(opened.is_ok() || !self.drive.has_power(), "an error on a working drive: {opened:?}");
        self.drive.cut();
        drop(opened);
        self.power_cycle();
    }

    /// The cut comes in the middle of a request, or else right after the last call.
    fn cut_under_load(&mut self) {
        let (writer, other) = self.open();
        let horizon = [30, 200, 1000][self.rng.usize(..3)];
        self.drive.cut_after(self.rng.u32(..horizon));
        let calls = if self.rng.bool() { self.rng.u32(1..30) } else { 200 };
        let outcome = self.make_calls(calls, &writer, &other);
        assert!(outcome.is_ok() || !self.drive.has_power(), "an error on a working drive: {outcome:?}");
        self.drive.cut();
        drop((writer, other));
        self.power_cycle();
    }

    /// The next writer finds bytes that are readable and not durable, unless the file system has shut down.
    fn fail_a_flush(&mut self) {
        let (writer, other) = self.open();
        self.drive.fail_flushes_after(self.rng.u32(..30));
        let error = self.make_calls(2000, &writer, &other).expect_err("no call heard of the failed flush");
        drop((writer, other));
        assert!(!self.drive.cancel_flush_failure(), "an error on a working drive: {error}");
        self.counts.failures += 1;
        if fs::write(self.drive.path().join("probe"), b"alive").is_err() {
            self.power_cycle();
        }
    }

    /// A writer that has been checked, and a second handle.
    fn open(&mut self) -> (Log, Log) {
        let writer = self.options().open(self.path()).unwrap();
        let may_be_spoiled = std::mem::take(&mut self.may_be_spoiled);
        match self.ledger.check_new_writer(&writer) {
            Err(Error::Corrupt { .. }) if may_be_spoiled && self.counts.histories < MAX_HISTORIES => {
                (self.ledger, self.counts.histories) =
                    (Ledger::new(FIRST_POSITION), self.counts.histories + 1);
                return self.open();
            }
            checked => checked.unwrap(),
        }
        (writer, Options::new().mode(Mode::Maintain).open(self.path()).unwrap())
    }

    fn make_calls(&mut self, count: u32, writer: &Log, other: &Log) -> Result<()> {
        (0..count).try_for_each(|_| {
            let call = self.ledger.plan(&mut self.rng);
            println!("{call:?}");
            self.counts.note(&call);
            self.ledger.make(&call, writer, other).inspect_err(|error| println!("  {error}"))
        })
    }

    fn power_cycle(&mut self) {
        println!("power on");
        self.counts.power_cuts += 1;
        self.drive.power_on().unwrap();
        let repairs = self.drive.repairs();
        print!("{}", repairs.0);
        self.may_be_spoiled |= repairs.may_have_harmed_files();
    }

    fn path(&self) -> PathBuf {
        self.drive.path().join(format!("log-{}", self.counts.histories))
    }
}

fn no_promise_breaks_on(file_system: FileSystem, seed: u64) {
    let seed = seed + setting("FIRMLOG_TEST_SEED", 0);
    let Some(drive) = Drive::or_skip(Spec { seed, ..Spec::new(file_system) }) else { return };
    let (ledger, counts) = (Ledger::new(FIRST_POSITION), Counts { histories: 1, ..Counts::default() });
    let mut campaign = Campaign { drive, rng: Rng::with_seed(seed), ledger, counts, may_be_spoiled: false };
    drop(campaign.open());
    campaign.drive.delay_writes(Duration::from_millis(1));
    while campaign.counts.power_cuts < setting("FIRMLOG_TEST_CUTS", 10) {
        match campaign.rng.u8(..8) {
            0 => campaign.fail_a_flush(),
            1..3 => campaign.cut_during_recovery(),
            _ => campaign.cut_under_load(),
        }
    }
    drop(campaign.open());
    assert!(campaign.counts.truncations > 0, "the log is never truncated");
    figure(&campaign.counts.to_string());
}

#[test]
fn no_truncated_record_returns_and_no_vote_is_lost_on_ext4() {
    no_promise_breaks_on(FileSystem::Ext4, 1000);
}

#[test]
fn no_truncated_record_returns_and_no_vote_is_lost_on_ext4_without_a_journal() {
    no_promise_breaks_on(FileSystem::Ext4WithoutJournal, 2000);
}

#[test]
fn no_truncated_record_returns_and_no_vote_is_lost_on_xfs() {
    no_promise_breaks_on(FileSystem::Xfs, 3000);
}
