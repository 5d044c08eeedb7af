//! A worker's side of taking turns: it stops itself, and the runner continues it.

use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, raise};
use nix::sys::time::TimeValLike;

use crate::figures::{Figure, Turn};

pub struct Turns {
    done: Vec<Turn>,
    clock: Stopwatch,
}

impl Turns {
    /// Ends the set-up, which is not timed, and returns when the first turn begins.
    pub fn begin() -> Self {
        Self { done: Vec::new(), clock: stop() }
    }

    /// Ends this turn. Returns when the next one begins, or when the runner wants the report.
    pub fn pass(&mut self, mut turn: Turn) {
        turn.working_seconds = self.clock.began.elapsed().as_secs_f64();
        turn.readings.entry(Figure::Cpu).or_insert(self.clock.cpu_percent());
        self.done.push(turn);
        self.clock = stop();
    }

    pub fn report(self) -> Vec<Turn> {
        self.done
    }
}

/// Stops every thread of this process, a contender's background threads included.
fn stop() -> Stopwatch {
    raise(Signal::SIGSTOP).expect("the signal is valid");
    Stopwatch::start()
}

/// Time on the wall and on the processors.
pub struct Stopwatch {
    began: Instant,
    cpu_us: i64,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { cpu_us: cpu_us(), began: Instant::now() }
    }

    /// Of one core.
    pub fn cpu_percent(&self) -> f64 {
        (cpu_us() - self.cpu_us) as f64 / 1e4 / self.began.elapsed().as_secs_f64()
    }
}

fn cpu_us() -> i64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("the arguments are valid");
    (usage.user_time() + usage.system_time()).num_microseconds()
}
