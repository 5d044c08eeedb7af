//! A producer that retries under its ids, killed again and again.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;
use std::{iter, thread};

use firmlog_tests::producer::{Answer, Answers, Lane, restless};
use firmlog_tests::{Child, Line, Site, figure, role};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::each_backend_in_company;

const LANES: u64 = 3;

fn produce(site: &Site, parent: &Line) {
    let starts: Vec<u64> = (0..LANES).map(|_| parent.hear()).collect();
    let log = &restless(site.options()).open(&site.path).unwrap();
    let tell = |Answer { lane, number, position, is_repeat }| {
        parent.say(format!("{lane} {number} {position} {}", u8::from(is_repeat)))
    };
    thread::scope(|scope| {
        for (lane, start) in (0..).zip(starts) {
            scope.spawn(move || {
                Lane(lane).send(log, start..u64::MAX / 2, tell).map_err(|error| parent.say(error))
            });
        }
    });
}

fn answers_of(producer: &Child) -> impl Iterator<Item = Answer> {
    iter::from_fn(|| producer.listen()).map(|line| {
        let numbers: Vec<u64> = line.split(' ').map_while(|word| word.parse().ok()).collect();
        let [lane, number, position, repeats] = numbers[..] else { panic!("the producer says: {line}") };
        Answer { lane, number, position, is_repeat: repeats == 1 }
    })
}

#[test]
fn a_producer_that_retries_under_ids_stores_each_record_once_through_kills() {
    // `make soak` asks for 250 with each back end.
    let kills: u64 = std::env::var("FIRMLOG_TEST_KILLS").map_or(40, |kills| kills.parse().unwrap());
    let producers = role("producer", produce);
    each_backend_in_company(|site| {
        let (mut random, mut answers) = (SmallRng::seed_from_u64(15), Answers::default());
        for round in 0..kills {
            let mut producer = producers.start(site);
            (0..LANES).for_each(|lane| producer.say(answers.restart(lane)));
            // Some kills come during the recovery.
            answers_of(&producer)
                .take(random.random_range(0..160usize).saturating_sub(10))
                .for_each(|answer| answers.note(answer));
            thread::sleep(Duration::from_micros(
                random.random_range(0..if round % 8 == 0 { 8000 } else { 500 }),
            ));
            producer.kill();
            answers_of(&producer).for_each(|answer| answers.note(answer));
            assert_eq!(producer.wait().signal(), Some(libc::SIGKILL), "round {round} ended by itself");
        }
        let log = restless(site.options()).open(&site.path).unwrap();
        let (records, saved) = (answers.finish(&log, LANES), answers.saved_from_doubling);
        figure(&format!(
            "io={}: {kills} kills, {records} records each stored once, {saved} batches in doubt were repeats",
            site.io
        ));
        assert!(saved > 0, "no kill left a stored batch in doubt");
        assert_eq!(log.scrub().unwrap().findings.len(), 0);
    });
}
