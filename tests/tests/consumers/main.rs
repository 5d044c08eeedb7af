//! Retention, consumers and groups on real files, across threads, processes and users.

mod damage;
mod groups;
mod names;
mod passes;
mod races;
mod retries;
mod users;
mod workers;

use std::time::{Duration, Instant};

use firmlog::ConsumerOptions;
use firmlog_tests::PATIENCE;

const HOUR: Duration = Duration::from_secs(3600);
const NOW: Option<Duration> = Some(Duration::ZERO);

fn plain() -> ConsumerOptions {
    ConsumerOptions::new()
}

fn holding() -> ConsumerOptions {
    ConsumerOptions::new().hold(true)
}

#[track_caller]
fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
