//! The power is cut under eight writers, while some of them are being killed.

use std::fs::File;
use std::time::Duration;

use fastrand::Rng;
use firmlog::{Log, Result, Trim};
use firmlog_drive::{Drive, FileSystem, Spec};
use firmlog_tests::crew::{self, Crew, Tally};
use firmlog_tests::{Role, Site, figure, setting};

use crate::each_backend_on;

const FILE_SYSTEMS: [FileSystem; 3] = [FileSystem::Ext4, FileSystem::Ext4WithoutJournal, FileSystem::Xfs];
/// `make soak` asks for 200, through `FIRMLOG_TEST_CUTS`.
const CUTS: u64 = 6;

struct Run {
    member: Role,
    random: Rng,
    tally: Tally,
    cuts: u64,
    /// Logs that a file system without a journal has damaged, as docs/durability.md says it may.
    spoiled_logs: u64,
}

impl Run {
    /// Cuts the power under a new log until there have been `end` cuts, or the log is spoiled.
    fn cut_until(&mut self, end: u64, drive: &Drive, site: &Site) {
        // Without a journal, a cut can spoil a log's creation too.
        drop(site.rolling_writer());
        nix::unistd::syncfs(File::open(drive.path()).unwrap()).unwrap();
        let is_cut = || !drive.has_power();
        let mut crew = Crew::new(&self.member, site, self.random.u64(..), &is_cut, &mut self.tally);
        for cuts_left in (0..end - self.cuts).rev() {
            drive.cut_after(self.random.u32(..[1000, 300, 1000, 40][cuts_left as usize % 4]));
            while drive.has_power() {
                crew.disturb();
            }
            // Nobody tells them to: each has to get an error.
            crew.await_ends();
            drive.power_on().unwrap();
            self.cuts += 1;
            if drive.repairs().may_have_harmed_files() && !is_whole(site).unwrap_or(false) {
                self.spoiled_logs += 1;
                return;
            }
            // After the other cuts, it is the members who recover the log.
            if cuts_left % 3 == 0 {
                let log = open(site).unwrap();
                crew.check(&log);
                log.trim(Trim::new().max_records(0)).unwrap();
            }
        }
    }
}

fn open(site: &Site) -> Result<Log> {
    site.options().tiny_id_list().open(&site.path)
}

fn is_whole(site: &Site) -> Result<bool> {
    let log = open(site)?;
    Ok(log.scrub()?.ok() && log.mark("any").is_ok())
}

#[test]
fn eight_writers_lose_move_and_double_nothing_in_power_cuts() {
    let (member, first_seed) = (crew::member(), setting("FIRMLOG_TEST_SEED", 1));
    let cuts_per_drive = setting("FIRMLOG_TEST_CUTS", CUTS).div_ceil(2 * FILE_SYSTEMS.len() as u64);
    let mut run =
        Run { member, random: Rng::with_seed(first_seed), tally: Tally::default(), cuts: 0, spoiled_logs: 0 };
    for (seed, file_system) in (first_seed..).zip(FILE_SYSTEMS) {
        println!("on {file_system:?}, with seed {first_seed}:");
        each_backend_on(Spec { seed, bytes: 512 << 20, ..Spec::new(file_system) }, |drive, site| {
            drive.delay_writes(Duration::from_micros(300));
            let end = run.cuts + cuts_per_drive;
            while run.cuts < end {
                run.cut_until(end, drive, &site.beside(&format!("log-{}", run.cuts)));
            }
        });
    }
    let Run { cuts, tally, spoiled_logs, .. } = run;
    // Without any cut, the test has been reported as skipped.
    assert!(cuts == 0 || tally.acknowledged > 0, "only {tally}");
    figure(&format!("{cuts} power cuts, {spoiled_logs} logs spoiled by the file system, {tally}"));
}
