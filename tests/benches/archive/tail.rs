//! How many requests it takes to read the newest part of a long archive by time.

use firmlog::{Moment, Options, ReadOptions};
use firmlog_tests::Requests;

use crate::small::append_and_wait;

const OBJECTS: u64 = 50_000;

/// The count depends on neither the place nor the drive, so both the log and the archive lie in memory.
pub fn count_requests() {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let url = folder.path().join("archive").display().to_string();
    let log = Options::new().connector(firmlog_archive::connect).open(folder.path().join("log")).unwrap();
    log.set_archive(Some(&url)).unwrap();
    (0..OBJECTS).for_each(|_| append_and_wait(&log));

    let count = |options: ReadOptions, first: u64| {
        let (archive, requests) = Requests::count(&url, firmlog_archive::connect);
        let mut reader = archive.read_with(&options).unwrap();
        let positions = std::iter::from_fn(|| Some(reader.next_record().unwrap()?.position));
        assert!(positions.eq(first..OBJECTS));
        requests.take()
    };
    let first = OBJECTS - OBJECTS / 100;
    let since = Moment::At(log.get(first).unwrap().arrival_ns);
    let counts = [count(ReadOptions::new(), 0), count(ReadOptions::new().since(since), first)];
    let all: u64 = counts[0].iter().sum();
    println!(
        "\n| Read of 50,000 objects | Pages of listings | Labels | Objects | Share |\n|---|--:|--:|--:|--:|"
    );
    for (work, [pages, labels, objects]) in ["Everything", "The last 1%, by time"].into_iter().zip(counts) {
        let share = 100.0 * (pages + labels + objects) as f64 / all as f64;
        println!("| {work} | {pages} | {labels} | {objects} | {share:.2}% |");
    }
}
