//! A process that works beside the writer is stopped at random moments, and no append waits for it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use firmlog::{ConsumerOptions, Error, Io, Log, Mode, Options, Result, Retention, Trim, limits};
use firmlog_tests::{Line, PATIENCE, Site, payload, role, scratch, setting, skip, tag_of};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, Uid};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::read_only_users::{ask_for_a_consumer_in_vain, become_stranger, roll_twice};

/// `make soak` asks for 200, through `FIRMLOG_TEST_STOPS`.
const STOPS: u64 = 25;
/// After this many stops the side must finish a round of its work, which shows that it still does any.
const STOPS_PER_ROUND: u64 = 10;
const LONGEST_RUN_MICROSECONDS: u64 = 1500;
const KEPT_RECORDS: u64 = 16;

/// The writer runs passes of its own, which compete with the side for its locks.
fn policy(max_records: u64) -> Retention {
    let mut policy = Retention::new(Some(Duration::from_millis(50)));
    policy.max_records = Some(max_records);
    policy
}

fn options(site: &Site, mode: Mode) -> Options {
    site.options().mode(mode).connector(firmlog_archive::connect)
}

/// Repeats `work` until the parent hangs up. Each line from the parent is answered at the end of a round.
pub fn repeat(parent: &Line, mut work: impl FnMut(u64) -> Result<()>) {
    let is_asked = AtomicBool::new(false);
    thread::scope(|scope| {
        let listener = scope.spawn(|| {
            while parent.listen().is_some() {
                is_asked.store(true, SeqCst);
            }
        });
        for round in (0..).take_while(|_| !listener.is_finished()) {
            match work(round) {
                // The writer's retention goes on while this process is stopped.
                Ok(()) | Err(Error::Trimmed { .. }) => {}
                Err(error) => {
                    parent.say(format!("{error:?}"));
                    std::process::exit(1);
                }
            }
            if is_asked.swap(false, SeqCst) {
                parent.say("worked");
            }
        }
    });
}

/// Stops a process that repeats `work` on a handle in `mode`. `FIRMLOG_TEST_SEED` chooses other moments.
fn stop_at_random(mode: Mode, work: impl Fn(&Site, &Log, u64) -> Result<()>) {
    let side = role("side", |site, parent| {
        let log = options(site, mode).open(&site.path).unwrap();
        repeat(parent, |round| work(site, &log, round));
    });
    let (seed, stops) = (setting("FIRMLOG_TEST_SEED", 1), setting("FIRMLOG_TEST_STOPS", STOPS));
    let (folder, mut random) = (scratch(), SmallRng::seed_from_u64(seed));
    let site = Site { path: folder.path().join("log"), io: Io::Auto };
    let log = site.rolling_writer();
    log.set_retention(policy(KEPT_RECORDS)).unwrap();
    roll_twice(&log);
    let side = side.start(&site);
    let pid = Pid::from_raw(side.pid() as i32);

    for stop in 0..stops {
        if stop % STOPS_PER_ROUND == 0 {
            side.say("work");
            side.expect("worked");
        }
        let run = Duration::from_micros(random.random_range(0..LONGEST_RUN_MICROSECONDS));
        let started = Instant::now();
        log.submit(&payload(log.next_position().unwrap(), 100)).unwrap();
        thread::sleep(run.saturating_sub(started.elapsed()));
        kill(pid, Signal::SIGSTOP).unwrap();
        let state = waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
        assert_eq!(state, WaitStatus::Stopped(pid, Signal::SIGSTOP), "{:?}", side.listen());
        let is_alone = ends_while_stopped(pid, || log.sync().map(|()| roll_twice(&log)).unwrap());
        assert!(is_alone, "an append waited for the stopped process, at stop {stop} of seed {seed}");
    }
    side.say("work");
    side.expect("worked");
    side.finish();
    assert_eq!(log.next_position().unwrap(), 2 + 3 * stops);
    log.close().unwrap();
    assert!(site.open(Mode::Read).scrub().unwrap().ok());
}

/// Runs `work`, and then lets the stopped process go on. False if it had to go on before `work` would end.
fn ends_while_stopped(pid: Pid, work: impl FnOnce()) -> bool {
    let (working, ended) = mpsc::channel::<()>();
    let watchdog = thread::spawn(move || {
        // Shorter than the engine's own wait for a lock, which would hide the fault.
        let outcome = ended.recv_timeout(PATIENCE / 2);
        kill(pid, Signal::SIGCONT).unwrap();
        outcome == Err(RecvTimeoutError::Disconnected)
    });
    work();
    drop(working);
    watchdog.join().unwrap()
}

#[test]
fn no_append_waits_for_a_stopped_reader() {
    stop_at_random(Mode::Read, |site, _, _| {
        let log = site.open(Mode::Read);
        let mut reader = log.read(None)?.until(log.next_position()?);
        while let Some(record) = reader.next_record()? {
            assert_eq!(tag_of(record.data), record.position);
        }
        Ok(())
    });
}

#[test]
fn no_append_waits_for_a_stopped_follower() {
    stop_at_random(Mode::Read, |_, log, _| {
        let mut reader = log.read(Some(log.next_position()? - 1))?;
        loop {
            match reader.wait(Some(Duration::from_millis(5))) {
                Ok(false) | Err(Error::Timeout) => return Ok(()),
                waited => waited?,
            };
            if let Some(record) = reader.next_record()? {
                assert_eq!(tag_of(record.data), record.position);
            }
        }
    });
}

#[test]
fn no_append_waits_for_a_stopped_commit_or_seek() {
    stop_at_random(Mode::Read, |_, log, round| {
        let consumer = log.consumer("billing", ConsumerOptions::new().hold(round % 2 == 0))?;
        consumer.commit(log.next_position()?)?;
        consumer.seek(log.next_position()? - 1)
    });
}

#[test]
fn no_append_waits_for_a_stopped_claim() {
    stop_at_random(Mode::Read, |_, log, _| {
        let group = log.group("mailers", ConsumerOptions::new().hold(true))?;
        let claims = group.claim("worker", 100, Duration::from_secs(3600), Some(Duration::ZERO))?;
        group.ack(&claims.iter().map(|claim| claim.position).collect::<Vec<_>>()).map(drop)
    });
}

#[test]
fn no_append_waits_for_a_stopped_trim() {
    stop_at_random(Mode::Maintain, |_, log, round| {
        log.trim(Trim::new().max_records(KEPT_RECORDS / 2).exact(round % 2 == 0)).map(drop)
    });
}

#[test]
fn no_append_waits_for_a_stopped_dry_run() {
    stop_at_random(Mode::Maintain, |_, log, _| log.trim(Trim::new().max_records(1).dry_run(true)).map(drop));
}

#[test]
fn no_append_waits_for_a_stopped_retention_pass() {
    stop_at_random(Mode::Maintain, |_, log, _| log.apply_retention(false).map(drop));
}

#[test]
fn no_append_waits_for_a_stopped_scrub() {
    stop_at_random(Mode::Maintain, |_, log, _| log.scrub().map(|report| assert!(report.ok(), "{report:?}")));
}

#[test]
fn no_append_waits_for_a_stopped_backup() {
    stop_at_random(Mode::Read, |site, log, _| {
        let copy = site.beside("copy").path;
        log.backup(&copy).map(|_| std::fs::remove_dir_all(copy).unwrap())
    });
}

#[test]
fn no_append_waits_for_a_stopped_archiver() {
    stop_at_random(Mode::Maintain, |site, log, round| {
        if round == 0 {
            log.set_archive(site.beside("vault").path.to_str())?;
            log.start_archiver(Duration::from_millis(5))?;
        }
        log.wait_archived(log.next_position()? - 1, Some(PATIENCE)).map(|()| thread::yield_now())
    });
}

#[test]
fn no_append_waits_for_a_stopped_status() {
    stop_at_random(Mode::Read, |_, log, _| log.status().map(|status| assert_eq!(status.damage, [""; 0])));
}

#[test]
fn no_append_waits_for_a_stopped_change_of_settings() {
    stop_at_random(Mode::Maintain, |site, log, round| {
        log.set_retention(policy(KEPT_RECORDS + round % 2))?;
        let segment_bytes = limits::MIN_SEGMENT_BYTES + round % 2 * 4096;
        options(site, Mode::Maintain).segment_bytes(segment_bytes).open(&site.path)?.close()
    });
}

#[test]
fn no_append_waits_for_a_stopped_user_who_is_refused_a_consumer() {
    if !Uid::effective().is_root() {
        return skip("only root can act as another user");
    }
    stop_at_random(Mode::Read, |_, log, round| {
        if round == 0 {
            become_stranger();
        }
        ask_for_a_consumer_in_vain(log)
    });
}
