//! An idle writer in a process with many logs gives up its threads and descriptors, and is the same writer afterwards.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{fs, thread};

use firmlog::{Error, Log, Mode, Retention, Trim};
use firmlog_tests::{PATIENCE, Site, assert_fails, assert_holds, each_backend, fill, payload, role};
use nix::sys::resource::{Resource, setrlimit};

use crate::read_only_users::roll_twice;
use crate::resources::{assert_settles_within, descriptors_and_threads, falls_silent};

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE / 3, "{what} did not happen");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn make_doze(log: &Log) {
    eventually("dozing", || log.doze().unwrap());
}

fn dozing_writer(site: &Site) -> Log {
    let log = site.rolling_writer();
    fill(&log, 10, 1, 100);
    make_doze(&log);
    log
}

#[test]
fn many_idle_logs_share_few_threads_and_still_follow_their_settings() {
    const LOGS: usize = 24;
    let site_of = |site: &Site, number: usize| site.beside(&format!("log-{number}"));
    let host = role("host", |site, parent| {
        let without_logs = descriptors_and_threads();
        let mut logs: Vec<Log> = (0..LOGS).map(|number| site_of(site, number).writer()).collect();
        logs.iter().for_each(|log| fill(log, 10, 1, 100));
        assert_settles_within((without_logs.0 + 4 * LOGS, without_logs.1 + 7));
        parent.say("idle");
        parent.expect("look");
        let harmed = logs.remove(LOGS - 2);
        assert_fails!(harmed.earliest_position(), Error::Stopped { .. });
        parent.say("stopped");
        parent.expect("append");
        for log in &logs {
            fill(log, 5, 1, 100);
            assert_holds(log, log.earliest_position().unwrap()..15);
        }
        drop((logs, harmed));
        assert_settles_within(without_logs);
    });
    each_backend(|site| {
        let host = host.start(site);
        host.expect("idle");
        assert!(falls_silent(host.pid()));
        let last = site_of(site, LOGS - 1);
        assert!(last.allocated_bytes() <= 1 << 20, "{} bytes", last.allocated_bytes());
        assert_fails!(
            last.options().lock_timeout(Some(Duration::ZERO)).open(&last.path),
            Error::Locked { .. }
        );

        // The first pass answers the change and removes nothing. Only the writer's own timer can run a later one.
        let operator = last.open(Mode::Maintain);
        assert_eq!(operator.status().unwrap().writer_pid, Some(host.pid()));
        let mut policy = Retention::new(Some(Duration::from_millis(1200)));
        (policy.max_records, policy.exact, policy.consumed) = (Some(100), true, true);
        let consumer = operator.consumer("reader", Default::default()).unwrap();
        operator.set_retention(policy).unwrap();
        eventually("a pass", || operator.status().unwrap().retention.unwrap().last_pass_ns.is_some());
        assert_eq!(operator.earliest_position().unwrap(), 0);
        consumer.commit(7).unwrap();
        eventually("a trim", || operator.earliest_position().unwrap() == 7);

        // A reader's call finds that another log's segment is gone. No thread of that log is there to hear of it.
        let harmed = site_of(site, LOGS - 2);
        fs::remove_file(harmed.path.join(format!("{:020}.flog", 0))).unwrap();
        host.say("look");
        host.expect("stopped");
        harmed.options().lock_timeout(Some(PATIENCE / 6)).open(&harmed.path).unwrap();
        host.say("append");
        host.finish();
    });
}

#[test]
fn a_writer_appends_rolls_and_closes_after_dozing() {
    each_backend(|site| {
        let log = dozing_writer(site);
        for position in 10..12 {
            assert_eq!(log.submit(&payload(position, 100)).unwrap(), position);
            eventually("a commit in the background", || log.next_position().unwrap() > position);
            make_doze(&log);
        }
        roll_twice(&log);
        make_doze(&log);
        assert_holds(&log, 0..14);
        make_doze(&log);
        log.close().unwrap();
        assert!(
            site.files().iter().all(|file| !file.to_str().unwrap().contains("next")),
            "{:?}",
            site.files()
        );
        assert_holds(&site.writer(), 0..14);
    });
}

#[test]
fn a_folder_that_is_renamed_while_its_writer_dozes_is_still_the_log() {
    each_backend(|site| {
        let (log, moved) = (dozing_writer(site), site.beside("moved"));
        fs::rename(&site.path, &moved.path).unwrap();
        roll_twice(&log);
        assert_holds(&moved.open(Mode::Read), 0..12);
    });
}

#[test]
fn without_a_free_descriptor_a_dozing_writer_refuses_the_append_and_goes_on_later() {
    let host = role("host", |site, _| {
        let log = dozing_writer(site);
        setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
        let others: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
        let message = assert_fails!(log.append(b"refused"), Error::Io { .. });
        assert!(message.contains("Too many open files"), "{message}");
        drop(others);
        fill(&log, 1, 1, 100);
        assert_holds(&log, 0..11);
    });
    each_backend(|site| host.start(site).finish());
}

#[test]
fn a_writer_closes_the_segments_that_get_has_opened_when_another_handle_trims_them() {
    let has_removed_files = |site: &Site| {
        let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten().map(|entry| entry.path());
        descriptors.any(|fd| {
            fs::read_link(&fd).is_ok_and(|target| target.starts_with(&site.path))
                && fs::metadata(&fd).is_ok_and(|file| file.nlink() == 0)
        })
    };
    each_backend(|site| {
        let log = site.options().segment_bytes(64 << 10).cache_bytes(0).open(&site.path).unwrap();
        fill(&log, 6, 1, 60_000);
        (0..5).for_each(|position| assert_eq!(log.get(position).unwrap().position, position));
        site.open(Mode::Maintain).trim(Trim::new().before(5)).unwrap();
        eventually("closing the trimmed files", || !has_removed_files(site));
    });
}
