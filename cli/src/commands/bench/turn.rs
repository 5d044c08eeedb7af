//! One turn of the log or of the bare drive, and the threads that take it.

use std::iter::Sum;
use std::panic;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use crate::failure::{Failure, Result};

/// A turn ends at the first of these bounds.
#[derive(Clone, Copy)]
pub struct Turn {
    pub time: Duration,
    /// For each thread.
    pub calls: u64,
}

impl Turn {
    /// Makes at least one call, and returns how long each took.
    pub fn repeat<E>(
        self,
        began: Instant,
        mut call: impl FnMut() -> Result<(), E>,
    ) -> Result<Vec<Duration>, E> {
        let (mut latencies, mut before) = (Vec::new(), Instant::now());
        loop {
            call()?;
            let after = Instant::now();
            latencies.push(after - before);
            if latencies.len() as u64 >= self.calls || after - began >= self.time {
                return Ok(latencies);
            }
            before = after;
        }
    }
}

/// Records, and how long they took.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub records: u64,
    pub elapsed: Duration,
}

impl Pace {
    pub fn per_second(self) -> f64 {
        self.records as f64 / self.elapsed.as_secs_f64()
    }
}

impl Sum for Pace {
    fn sum<I: Iterator<Item = Self>>(paces: I) -> Self {
        paces.fold(Self::default(), |sum, one| Self {
            records: sum.records + one.records,
            elapsed: sum.elapsed + one.elapsed,
        })
    }
}

/// A turn of the log, and the turn of the bare drive that followed it.
pub struct Pair {
    pub log: Pace,
    pub drive: Pace,
}

pub fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    let spawned = thread::Builder::new().spawn_scoped(scope, work);
    spawned.map_err(|error| Failure::other(format!("cannot start a thread: {error}; try fewer --threads")))
}

pub fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
}
