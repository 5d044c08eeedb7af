//! A writer whose time passes only when a test says so.

use std::ops::Deref;
use std::time::Duration;

use firmlog::limits::MIN_SEGMENT_BYTES;
use firmlog::{Batch, Check, ConsumerOptions, Log, Mode, Options, Retention, RetentionStatus};
use firmlog_simulation::Machine;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);
pub const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// Three records of this size fill a segment.
pub const THIRD_BYTES: usize = 20_000;

pub fn ns(duration: Duration) -> i64 {
    duration.as_nanos() as i64
}

pub fn policy(interval: Option<Duration>, set_bounds: impl FnOnce(&mut Retention)) -> Retention {
    let mut policy = Retention::new(interval);
    set_bounds(&mut policy);
    policy
}

pub fn hourly_by_age(max_age: Duration) -> Retention {
    policy(Some(HOUR), |policy| policy.max_age = Some(max_age))
}

pub fn plain() -> ConsumerOptions {
    ConsumerOptions::new()
}

pub fn holding() -> ConsumerOptions {
    ConsumerOptions::new().hold(true)
}

pub fn problems(log: &Log) -> Vec<String> {
    log.status().unwrap().problems(Check::new())
}

#[track_caller]
pub fn assert_one_problem(problems: &[String], words: &str) {
    assert!(matches!(problems, [problem] if problem.contains(words)), "{problems:?} is not {words:?}");
}

pub struct Service {
    pub machine: Machine,
    log: Log,
}

impl Deref for Service {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.log
    }
}

impl Service {
    pub fn new() -> Self {
        Self::on(Machine::new(1), Options::new())
    }

    pub fn with(policy: Retention) -> Self {
        let service = Self::new();
        service.set_retention(policy).unwrap();
        service
    }

    pub fn on(machine: Machine, options: Options) -> Self {
        Self { log: machine.spawn().open(&options.segment_bytes(MIN_SEGMENT_BYTES)).unwrap(), machine }
    }

    pub fn operator(&self) -> Log {
        self.machine.spawn().open(&Options::new().mode(Mode::Maintain)).unwrap()
    }

    pub fn now_ns(&self) -> i64 {
        self.machine.now_ns()
    }

    pub fn add(&self, records: u64, bytes: usize) {
        (0..records).for_each(|_| _ = self.append(&vec![1; bytes]).unwrap());
    }

    pub fn add_dated(&self, timestamp_ns: i64, bytes: usize) {
        self.append_batch(Batch::new(&[vec![1; bytes]]).timestamps(&[timestamp_ns])).unwrap();
    }

    pub fn earliest(&self) -> u64 {
        self.earliest_position().unwrap()
    }

    pub fn explanation(&self) -> RetentionStatus {
        self.status().unwrap().retention.unwrap()
    }

    /// Lets time pass, and the background work that falls due run within ten minutes.
    pub fn idle(&self, time: Duration) {
        let end_ns = self.now_ns() + ns(time);
        while self.now_ns() < end_ns {
            self.machine.step_clock(ns(10 * MINUTE).min(end_ns - self.now_ns()));
            self.step_background().unwrap();
        }
    }

    /// Appends a record, and waits an hour.
    pub fn work(&self, hours: u64, bytes: usize) {
        for _ in 0..hours {
            self.add(1, bytes);
            self.idle(HOUR);
        }
    }

    /// Idles until the jump that the status foretells, and checks its time and place.
    #[track_caller]
    pub fn await_jump(&self) -> u64 {
        let (told, before) = (self.explanation(), self.earliest());
        let wait_ns = told.next_jump_ns.expect("a jump is foretold") - self.now_ns();
        self.idle(Duration::from_nanos((wait_ns - 1).max(0) as u64));
        assert_eq!(self.earliest(), before, "the jump came early: {told:?}");
        self.machine.step_clock(wait_ns.min(1));
        self.step_background().unwrap();
        assert_eq!(Some(self.earliest()), told.next_earliest_position, "{told:?}");
        self.earliest()
    }
}
