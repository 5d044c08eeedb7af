//! Files that are removed, replaced or copied while they are a log.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use firmlog::{Batch, Check, ConsumerOptions, Error, Log, Mode, Trim};
use firmlog_tests::{
    PATIENCE, Site, assert_fails, assert_holds, block_on, each_backend, fill, let_others_block, payload,
    readable, role,
};
use nix::sys::signal::{Signal, raise};

/// A handle notices within this time that its files are no longer the log.
const A_SECOND: Duration = Duration::from_secs(1);

pub fn cp(flags: &str, from: &Path, to: &Path) {
    assert!(Command::new("cp").arg(flags).arg(from).arg(to).status().unwrap().success());
}

fn newest_segment(site: &Site) -> std::path::PathBuf {
    site.path.join(format!("{:020}.flog", site.segment_starts().last().unwrap()))
}

fn remove_folder(site: &Site) {
    fs::remove_dir_all(&site.path).unwrap();
}

fn remove_newest_segment(site: &Site) {
    fs::remove_file(newest_segment(site)).unwrap();
}

fn swap_in_a_copy(site: &Site) {
    let old = site.path.with_extension("old");
    fs::rename(&site.path, &old).unwrap();
    cp("-a", &old, &site.path);
}

fn swap_in_a_copy_of(file: &Path) {
    let copy = file.with_extension("copy");
    fs::copy(file, &copy).unwrap();
    fs::rename(copy, file).unwrap();
}

type Mishap = (&'static str, fn(&Site));

const FOR_EVERY_HANDLE: [Mishap; 4] = [
    ("removed", remove_folder),
    ("removed", remove_newest_segment),
    ("replaced", swap_in_a_copy),
    ("replaced", |site| swap_in_a_copy_of(&site.path.join("firmlog.control"))),
];

const FOR_THE_WRITER: [Mishap; 2] = [
    ("replaced", |site| swap_in_a_copy_of(&newest_segment(site))),
    ("shortened", |site| drop(fs::File::create(newest_segment(site)).unwrap())),
];

/// Runs `test` for all mishaps at once, each on a log of its own.
fn each_mishap(mishaps: &[Mishap], test: impl Fn(&Site, Mishap) + Sync) {
    each_backend(|site| {
        thread::scope(|scope| {
            for (number, &mishap) in mishaps.iter().enumerate() {
                let (site, test) = (site.beside(&format!("log-{number}")), &test);
                scope.spawn(move || test(&site, mishap));
            }
        });
    });
}

#[track_caller]
pub fn assert_names<T>(result: firmlog::Result<T>, word: &str) {
    let message = result.err().expect("the call succeeded").to_string();
    // Once the writer has stopped, a reader finds the removed segment by itself.
    assert!(message.replace("segment is missing", "segment was removed").contains(word), "{message}");
}

#[test]
fn an_idle_writer_whose_files_are_gone_acknowledges_nothing_more() {
    each_mishap(&[&FOR_EVERY_HANDLE[..], &FOR_THE_WRITER].concat(), |site, (word, mishap)| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        thread::sleep(A_SECOND / 4);
        mishap(site);
        thread::sleep(A_SECOND);
        assert_names(log.append(b"lost"), word);
        assert_fails!(log.append(b"lost"), Error::Stopped { .. });
    });
}

#[test]
fn a_dozing_writer_whose_files_are_gone_acknowledges_nothing_more() {
    each_mishap(&[&FOR_EVERY_HANDLE[..], &FOR_THE_WRITER].concat(), |site, (word, mishap)| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        crate::dozing::make_doze(&log);
        mishap(site);
        thread::sleep(A_SECOND);
        assert_names(log.append(b"lost"), word);
        assert_fails!(log.append(b"lost"), Error::Stopped { .. });
    });
}

#[test]
fn a_busy_writer_whose_files_are_gone_stops() {
    each_mishap(&FOR_EVERY_HANDLE[1..], |site, (word, mishap)| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        mishap(site);
        // Together these pauses last more than a second, and none lets the writer fall idle.
        let mut append = |_| log.append(b"lost").map(|_| thread::sleep(A_SECOND / 50));
        assert_names((0..55).try_for_each(&mut append), word);
    });
}

#[test]
fn closing_at_once_reports_that_the_files_are_gone() {
    each_mishap(&[&FOR_EVERY_HANDLE[..], &FOR_THE_WRITER].concat(), |site, (word, mishap)| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        mishap(site);
        assert_names(log.close(), word);
    });
}

#[test]
fn every_kind_of_waiter_hears_that_the_files_are_gone() {
    each_mishap(&FOR_EVERY_HANDLE, |site, (word, mishap)| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        let group = site.open(Mode::Read);
        let group = (group.group("workers", ConsumerOptions::new().start(10)).unwrap(), group);
        let handles = [(); 3].map(|()| site.open(Mode::Read));
        let [mut blocking, mut future, mut polled] = [0, 1, 2].map(|n| handles[n].read(Some(10)).unwrap());
        polled.fd().unwrap();
        assert!(polled.next_record().unwrap().is_none());
        thread::sleep(A_SECOND / 4);
        let patience = Some(5 * A_SECOND);
        thread::scope(|scope| {
            scope.spawn(|| assert_names(blocking.wait(patience), word));
            scope.spawn(|| assert_names(block_on(future.wait_async()), word));
            scope.spawn(|| assert_names(group.0.claim("worker", 1, PATIENCE, patience), word));
            let_others_block();
            mishap(site);
            while polled.next_record().is_ok() {
                assert!(readable(polled.fd().unwrap(), 5 * A_SECOND), "the descriptor stays silent");
            }
        });
    });
}

#[test]
fn calls_on_a_log_that_was_swapped_for_a_copy_fail_and_change_neither() {
    each_backend(|site| {
        fill(&site.writer(), 10, 1, 100);
        let handles = [(); 4].map(|()| site.open(Mode::Maintain));
        let consumer = handles[0].consumer("billing", ConsumerOptions::new()).unwrap();
        swap_in_a_copy(site);
        assert_names(consumer.commit(5), "replaced");
        assert_names(handles[1].trim(Trim::new().before(5).exact(true)), "replaced");
        thread::sleep(A_SECOND);
        assert_names(handles[2].status(), "replaced");
        assert_names(handles[3].next_position(), "replaced");
        assert_holds(&site.open(Mode::Read), 0..10);
        assert_holds(&site.beside("log.old").open(Mode::Read), 0..10);
    });
}

#[test]
fn a_writer_notices_an_older_copy_written_over_its_files() {
    each_backend(|site| {
        let (log, backup) = (site.writer(), site.beside("backup"));
        fill(&log, 10, 1, 100);
        cp("-a", &site.path, &backup.path);
        fill(&log, 10, 1, 1000);
        thread::sleep(A_SECOND / 4);
        cp("-a", &backup.path.join("."), &site.path);
        thread::sleep(A_SECOND);
        assert_names(log.append(b"lost"), "overwritten");
    });
}

#[test]
fn a_folder_that_is_only_renamed_is_still_the_log() {
    each_backend(|site| {
        let (log, moved) = (site.rolling_writer(), site.beside("moved"));
        fill(&log, 10, 1, 1000);
        fs::rename(&site.path, &moved.path).unwrap();
        thread::sleep(A_SECOND);
        fill(&log, 100, 1, 1000);
        log.close().unwrap();
        assert_holds(&moved.open(Mode::Read), 0..110);
    });
}

#[test]
fn nothing_done_to_a_hard_link_snapshot_harms_the_log() {
    let writer = role("writer", |site, _| {
        let log = site.rolling_writer();
        fill(&log, 10, 1, 1000);
        log.consumer("billing", ConsumerOptions::new()).unwrap();
        let_others_block();
        cp("-al", &site.path, &site.beside("snapshot").path);
        (10..110).for_each(|position| assert_eq!(log.append(&payload(position, 1000)).unwrap(), position));
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        writer.start(site).wait();
        let (snapshot, before) = (site.beside("snapshot"), site.contents());
        let look = snapshot.open(Mode::Read);
        look.status().unwrap();
        assert!(site.contents() == before, "a look at the snapshot wrote to the log");
        let commit = look.consumer("billing", ConsumerOptions::new()).and_then(|billing| billing.commit(5));
        assert_names(commit, "hard link");
        for mode in [Mode::Maintain, Mode::Append] {
            assert_names(snapshot.options().mode(mode).open(&snapshot.path), "hard link");
        }
        assert!(site.contents() == before);

        let log = site.writer();
        fill(&log, 100, 1, 1000);
        assert_holds(&log, 0..210);
        assert_eq!(log.consumer("billing", ConsumerOptions::new()).unwrap().position().unwrap(), 0);
    });
}

fn move_mark(log: &Log, value: u64) -> firmlog::Result<()> {
    log.append_batch(Batch::<&[u8]>::new(&[]).mark("orders", value)).map(drop)
}

#[test]
fn an_old_copy_of_a_closed_segment_does_not_let_a_batch_in_twice() {
    let batch = || Batch::new(&["once"]).mark("orders", 100);
    let writer = role("writer", |site, _| {
        let log = site.writer();
        log.append_batch(batch()).unwrap();
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        fill(&site.writer(), 3, 1, 100);
        let (segment, old) = (newest_segment(site), fs::read(newest_segment(site)).unwrap());
        let log = site.writer();
        (1..=5).for_each(|value| move_mark(&log, value).unwrap());
        drop(log);
        fs::write(segment, old).unwrap();
        writer.start(site).wait();
        assert_fails!(site.writer().append_batch(batch()), Error::Conflict { stored: Some(100), .. });
    });
}

#[test]
fn a_bookmark_past_the_end_of_a_copy_is_reported_and_skips_nothing() {
    each_backend(|site| {
        let (log, copy) = (site.writer(), site.beside("copy"));
        fill(&log, 100, 1, 100);
        let consumer = log.consumer("billing", ConsumerOptions::new().start(100)).unwrap();
        let group = log.group("workers", ConsumerOptions::new().start(95)).unwrap();
        cp("-a", &site.path, &copy.path);
        fill(&log, 20, 1, 100);
        consumer.commit(120).unwrap();
        assert_eq!(group.claim("worker", 10, PATIENCE, None).unwrap().len(), 10);
        cp("-a", &site.path.join("consumers"), &copy.path);

        let problems = copy.open(Mode::Read).status().unwrap().problems(Check::new());
        assert!(
            matches!(&problems[..], [a, b] if a.contains("billing") && b.contains("workers")),
            "{problems:?}"
        );
        let log = copy.writer();
        fill(&log, 50, 1, 100);
        assert_eq!(log.consumer("billing", ConsumerOptions::new()).unwrap().read().unwrap().position(), 100);
        let group = log.group("workers", ConsumerOptions::new()).unwrap();
        assert_eq!((group.position().unwrap(), group.pending().unwrap().len()), (100, 5));
    });
}

#[test]
fn no_record_is_acknowledged_into_a_prepared_segment_that_was_removed() {
    each_backend(|site| {
        let log = site.rolling_writer();
        fill(&log, 1, 1, 40_000);
        let is_prepared = |file: &std::path::PathBuf| file.to_string_lossy().contains("firmlog.next.");
        fs::remove_file(site.files().into_iter().find(is_prepared).unwrap()).unwrap();
        assert_names(log.append(&payload(1, 40_000)), "removed");
    });
}

#[test]
fn a_snapshot_is_known_by_the_stored_home_and_not_by_the_age_of_its_folder() {
    each_backend(|site| {
        let (older, younger, later) = (site.beside("older"), site.beside("younger"), site.beside("later"));
        fs::create_dir(&older.path).unwrap();
        thread::sleep(A_SECOND / 20);
        fill(&site.writer(), 10, 1, 100);
        cp("-al", &site.path.join("."), &older.path);
        assert_names(older.options().open(&older.path), "hard link");
        fs::remove_dir_all(&older.path).unwrap();

        // The log moves into a folder that is younger than its files.
        fs::create_dir(&younger.path).unwrap();
        for file in site.files() {
            fs::rename(&file, younger.path.join(file.file_name().unwrap())).unwrap();
        }
        fill(&younger.writer(), 1, 1, 100);
        cp("-al", &younger.path, &later.path);
        fill(&younger.writer(), 1, 1, 100);
        assert_names(later.options().open(&later.path), "hard link");
        assert_holds(&younger.open(Mode::Read), 0..12);
    });
}

#[test]
fn a_follower_without_a_writer_hears_that_the_newest_segment_is_gone() {
    each_backend(|site| {
        fill(&site.writer(), 5, 1, 100);
        let log = site.open(Mode::Read);
        let mut follower = log.read(Some(5)).unwrap();
        assert!(!follower.wait(Some(A_SECOND / 10)).unwrap());
        remove_newest_segment(site);
        assert_names(follower.wait(Some(10 * A_SECOND)), "removed");
    });
}

#[test]
fn sync_and_wait_do_not_vouch_for_a_log_that_is_gone() {
    each_backend(|site| {
        let sites = [site.beside("synced"), site.beside("awaited")];
        let logs = sites.each_ref().map(Site::writer);
        logs.iter().for_each(|log| fill(log, 1, 1, 100));
        sites.iter().for_each(remove_folder);
        thread::sleep(A_SECOND);
        assert_names(logs[0].sync(), "removed");
        assert_names(logs[1].wait(0, None), "removed");
    });
}
