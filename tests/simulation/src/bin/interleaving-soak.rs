//! Runs the writer's threads, and processes that share a log, in the interleavings of consecutive seeds.

use std::process::ExitCode;
use std::time::Instant;

use firmlog_simulation::interleaving::{Counts, run, sharing};

const REPORT_EVERY_RUNS: u64 = 10_000;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let (runs, first_seed) = match numbers.as_deref() {
        Ok(&[runs]) => (runs, 0),
        Ok(&[runs, first_seed]) => (runs, first_seed),
        _ => {
            eprintln!("usage: interleaving-soak RUNS [FIRST_SEED]");
            return ExitCode::from(2);
        }
    };
    let (started, mut counts, mut shared) = (Instant::now(), Counts::default(), sharing::Counts::default());
    for seed in (0..runs).map(|run| first_seed.wrapping_add(run)) {
        run(seed, &mut counts);
        sharing::run(seed, &mut shared);
        if counts.runs == runs || counts.runs.is_multiple_of(REPORT_EVERY_RUNS) {
            println!("seeds {first_seed} to {seed} passed in {:.0?}: {counts}; {shared}", started.elapsed());
        }
    }
    ExitCode::SUCCESS
}
