//! Power cuts and failed flushes under real file systems.

use std::fs::{self, File};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use firmlog::{ConsumerOptions, Io, Log, Options};
use firmlog_drive::{Campaign, Drive, FileSystem, Spec, Tally};
use firmlog_tests::producer::{Answers, Lane, restless};
use firmlog_tests::{figure, fill, skip};

const CUTS_PER_BACK_END: u64 = 60;

fn nothing_is_lost_on(file_system: FileSystem, seed: u64) {
    let runs = [(Io::Uring, seed), (Io::Sync, seed + 1)].map(|(io, seed)| {
        let campaign = Campaign { file_system, io, cuts: CUTS_PER_BACK_END, seed };
        thread::spawn(move || Drive::missing(file_system).map_or_else(|| Ok(campaign.run()), Err))
    });
    let mut total = Tally::default();
    for run in runs {
        match run.join().unwrap() {
            Ok(outcome) => total += outcome.unwrap_or_else(|failure| panic!("{failure}")),
            Err(missing) => return skip(&missing),
        }
    }
    assert!(total.cuts_in_recovery > 0 && total.failed_flushes > 0 && total.records > 0, "only {total}");
    figure(&format!("{total}, none lost"));
}

#[test]
fn nothing_is_lost_on_ext4() {
    nothing_is_lost_on(FileSystem::Ext4, 10);
}

#[test]
fn nothing_is_lost_on_ext4_without_a_journal() {
    nothing_is_lost_on(FileSystem::Ext4WithoutJournal, 20);
}

#[test]
fn nothing_is_lost_on_xfs() {
    nothing_is_lost_on(FileSystem::Xfs, 30);
}

#[test]
fn a_new_log_never_comes_back_with_the_bookmarks_of_a_removed_one() {
    let Some(drive) = Drive::or_skip(Spec::new(FileSystem::Ext4WithoutJournal)) else { return };
    let (path, sync) =
        (drive.path().join("log"), || nix::unistd::syncfs(File::open(drive.path()).unwrap()).unwrap());
    for round in [1, 4, 8] {
        // Its segments take the removed files' inodes.
        let log = Options::new().segment_bytes(64 << 10).open(&path).unwrap();
        fill(&log, round, 1, 60_000);
        drive.power_on().unwrap();
        drop(log);
        assert_eq!(fs::read_dir(path.join("consumers")).unwrap().count(), 0);
        Log::open(&path).unwrap().consumer("follower", ConsumerOptions::new()).unwrap();
        drive.power_on().unwrap();
        fs::remove_dir_all(&path).unwrap();
        sync();
    }
}

#[test]
fn a_producer_that_retries_under_ids_stores_each_record_once_through_102_power_cuts() {
    const LANES: u64 = 3;
    let cut_34_times = |file_system, io| {
        let Some(drive) = Drive::or_skip(Spec::new(file_system)) else { return };
        let (path, options) = (drive.path().join("log"), restless(Options::new().io(io)));
        let (answers, mut random) = (Mutex::new(Answers::default()), fastrand::Rng::with_seed(15));
        drop(options.open(&path).unwrap());
        drive.delay_writes(Duration::from_millis(1));
        for cut in 0..34 {
            drive.cut_after(random.u32(..[20, 200, 400][cut % 3]));
            let starts: Vec<_> = (0..LANES).map(|lane| answers.lock().unwrap().restart(lane)).collect();
            let check = |error: firmlog::Error| assert!(!drive.has_power(), "before cut {cut}: {error}");
            match &options.open(&path) {
                Ok(log) => thread::scope(|scope| {
                    for (lane, start) in (0..).zip(starts) {
                        let tell = |answer| answers.lock().unwrap().note(answer);
                        scope.spawn(move || {
                            check(Lane(lane).send(log, start..u64::MAX / 2, tell).unwrap_err())
                        });
                    }
                }),
                Err(error) => check(error.clone()),
            }
            drive.power_on().unwrap();
        }
        let (log, mut answers) = (options.open(&path).unwrap(), answers.into_inner().unwrap());
        let (records, saved) = (answers.finish(&log, LANES), answers.saved_from_doubling);
        figure(&format!(
            "{file_system:?}: 34 cuts, {records} records each stored once, {saved} batches in doubt were repeats"
        ));
    };
    cut_34_times(FileSystem::Ext4, Io::Uring);
    cut_34_times(FileSystem::Xfs, Io::Sync);
    cut_34_times(FileSystem::Ext4WithoutJournal, Io::Uring);
}
