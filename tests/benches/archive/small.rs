//! Objects of one record each, as a program makes them that waits for the archive after every append.

use std::fs;
use std::path::Path;

use firmlog::{Log, RestoreTo};
use firmlog_tests::payload;

use crate::transfer::fetch;
use crate::{Place, seconds};

const RECORD_BYTES: usize = 256;
const OBJECTS: u64 = 2000;
const IN_FLIGHT: usize = 16;
const TURNS: usize = 7;
const WAITS_PER_TURN: usize = 50;

pub fn append_and_wait(log: &Log) {
    log.wait_archived(log.append(&payload(0, RECORD_BYTES)).unwrap(), None).unwrap();
}

pub fn restore(place: &Place, folder: &Path) {
    let (log, target) = (place.open(&folder.join("log")), folder.join("target"));
    log.set_archive(Some(&place.url("tiny"))).unwrap();
    (0..OBJECTS).for_each(|_| append_and_wait(&log));
    drop(log);
    let (archive, store) = (place.archive("tiny"), place.store("tiny"));
    let names = Vec::from_iter(store.list().iter().map_while(Result::unwrap).map(|(name, _)| name));
    let turn = |_| {
        let own =
            seconds(|| assert_eq!(archive.restore(&target, RestoreTo::End).unwrap().next_position, OBJECTS));
        fs::remove_dir_all(&target).unwrap();
        (own, seconds(|| fetch(&*store, names.iter().cloned(), IN_FLIGHT, drop)))
    };
    place.report("Restore 2,000 tiny objects", &Vec::from_iter((0..TURNS).map(turn)), milliseconds, "");
}

pub fn wait(place: &Place, folder: &Path) {
    let [archived, local] = ["archived", "local"].map(|name| place.open(&folder.join(name)));
    archived.set_archive(Some(&place.url("waited"))).unwrap();
    let (store, record) = (place.store("small"), payload(0, RECORD_BYTES));
    let append_and_put = || {
        let name = local.append(&record).unwrap().to_string();
        assert!(store.create(&name, record.clone()).recv().unwrap().unwrap());
    };
    let mean = |work: &dyn Fn()| seconds(|| (0..WAITS_PER_TURN).for_each(|_| work())) / WAITS_PER_TURN as f64;
    let turns =
        Vec::from_iter((0..TURNS).map(|_| (mean(&|| append_and_wait(&archived)), mean(&append_and_put))));
    place.report("`append` and `wait_archived`", &turns, milliseconds, "");
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.1} ms", 1e3 * seconds)
}
