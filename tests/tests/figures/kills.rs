//! Writers killed under load, one after another, while another process follows.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;
use std::{iter, thread};

use firmlog::{Batch, Log, Mode, limits};
use firmlog_tests::{Child, Line, Site, figure, payload, role, tag_of};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::each_backend_in_company;

const ROUNDS: u64 = 200;
const THREADS: u64 = 4;
/// The tag of the record that tells the follower to stop.
const LAST: u64 = u64::MAX;

/// Opens the log when told the round, and appends from several threads until it is killed.
fn write(site: &Site, parent: &Line) {
    parent.say("ready");
    let round: u64 = parent.hear();
    let segment_bytes = if round.is_multiple_of(2) { limits::MIN_SEGMENT_BYTES } else { 64 << 20 };
    let log = &site.options().segment_bytes(segment_bytes).open(&site.path).unwrap();
    thread::scope(|scope| {
        for thread in 0..THREADS {
            scope.spawn(move || append_for_ever(log, parent, round, thread));
        }
    });
}

/// Thread `n` appends batches of `n + 1` records. A tag is the round, the thread and a count.
fn append_for_ever(log: &Log, parent: &Line, round: u64, thread: u64) {
    let mut random = SmallRng::seed_from_u64(round * THREADS + thread);
    let longest = if round.is_multiple_of(5) && thread == 0 { 500_000 } else { 2000 };
    for first_tag in (round << 40 | thread << 32..).step_by(thread as usize + 1) {
        let tags = first_tag..=first_tag + thread;
        let records: Vec<_> = tags.map(|tag| payload(tag, random.random_range(16..longest))).collect();
        let outcome = if random.random() {
            log.append_batch(Batch::new(&records))
        } else {
            log.submit_batch(Batch::new(&records)).and_then(|at| log.wait(at.end - 1, None).map(|()| at))
        };
        match outcome {
            Ok(positions) => {
                positions.zip(first_tag..).for_each(|(at, tag)| parent.say(format!("{at} {tag}")))
            }
            Err(error) => return parent.say(error),
        }
    }
}

/// Every record's tag, read with one reader that waits for the last one.
fn tags_until_last(log: &Log) -> Vec<u64> {
    let mut reader = log.read(None).unwrap();
    let mut tags = Vec::new();
    while tags.last() != Some(&LAST) {
        assert!(reader.wait(None).unwrap());
        let record = reader.next_record().unwrap().unwrap();
        assert_eq!(record.position, tags.len() as u64);
        tags.push(tag_of(record.data));
    }
    tags
}

fn follow(site: &Site, parent: &Line) {
    let log = site.open(Mode::Read);
    parent.say("following");
    tags_until_last(&log).into_iter().for_each(|tag| parent.say(tag));
}

/// The positions and tags that a writer reports as durable.
fn acknowledgements(writer: &Child) -> impl Iterator<Item = (usize, u64)> {
    let parse = |line: &str| line.split_once(' ').and_then(|(at, tag)| at.parse().ok().zip(tag.parse().ok()));
    iter::from_fn(|| writer.listen())
        .map(move |line| parse(&line).unwrap_or_else(|| panic!("a writer says: {line}")))
}

fn assert_batches_are_whole(mut tags: &[u64]) {
    while let [first, ..] = *tags {
        let thread = first >> 32 & 0xff;
        let (batch, rest) = tags.split_at(thread as usize + 1);
        assert!(batch.iter().copied().eq(first..=first + thread), "a broken batch: {batch:x?}");
        tags = rest;
    }
}

#[test]
fn two_hundred_kills_lose_nothing_and_a_follower_sees_each_record_once() {
    let (writers, follower) = (role("writer", write), role("follower", follow));
    each_backend_in_company(|site| {
        drop(site.writer());
        let follower = follower.start(site);
        follower.expect("following");
        let mut random = SmallRng::seed_from_u64(4);
        let mut acknowledged = Vec::new();

        let mut writer = writers.start(site);
        writer.expect("ready");
        writer.say(0);
        for round in 1..=ROUNDS {
            // The successor is already running, so that it opens while the victim is still dying.
            let successor = writers.start(site);
            successor.expect("ready");
            acknowledged.extend(acknowledgements(&writer).take(random.random_range(1..400)));
            thread::sleep(Duration::from_micros(random.random_range(0..500)));
            writer.kill();
            if round < ROUNDS {
                successor.say(round);
            }
            acknowledged.extend(acknowledgements(&writer));
            assert_eq!(writer.wait().signal(), Some(libc::SIGKILL), "round {round} ended by itself");
            writer = successor;
        }

        let log = site.writer();
        log.append(&payload(LAST, 16)).unwrap();
        let stored = tags_until_last(&log);
        let lost = acknowledged.iter().filter(|(position, tag)| stored.get(*position) != Some(tag)).count();
        let followed: Vec<u64> =
            iter::from_fn(|| follower.listen()).map(|tag| tag.parse().unwrap()).collect();
        figure(&format!(
            "io={}: {ROUNDS} kills, {} records acknowledged, {lost} lost, {} stored, {} followed",
            site.io,
            acknowledged.len(),
            stored.len(),
            followed.len(),
        ));
        follower.finish();
        assert_eq!(lost, 0);
        assert!(followed == stored, "the follower saw another history");
        assert_eq!(stored.iter().collect::<HashSet<_>>().len(), stored.len(), "a record is stored twice");
        assert_batches_are_whole(&stored[..stored.len() - 1]);
        assert_eq!(log.status().unwrap().damage, [""; 0]);
    });
}
