//! Runs the writer's threads in the interleavings of consecutive seeds, or else processes that share a log.

use std::fmt::Display;
use std::process::ExitCode;
use std::time::Instant;

use firmlog_simulation::interleaving::{self, sharing};

const REPORT_EVERY_RUNS: u64 = 10_000;

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1).peekable();
    let is_shared = arguments.next_if_eq("--shared").is_some();
    let numbers: Result<Vec<u64>, _> = arguments.map(|text| text.parse()).collect();
    let (runs, first_seed) = match numbers.as_deref() {
        Ok(&[runs]) => (runs, 0),
        Ok(&[runs, first_seed]) => (runs, first_seed),
        _ => {
            eprintln!("usage: interleaving-soak [--shared] RUNS [FIRST_SEED]");
            return ExitCode::from(2);
        }
    };
    match is_shared {
        true => soak(runs, first_seed, sharing::run),
        false => soak(runs, first_seed, interleaving::run),
    }
    ExitCode::SUCCESS
}

fn soak<Counts: Default + Display>(runs: u64, first_seed: u64, run: fn(u64, &mut Counts)) {
    let (started, mut counts) = (Instant::now(), Counts::default());
    for done in 1..=runs {
        let seed = first_seed.wrapping_add(done - 1);
        run(seed, &mut counts);
        if done == runs || done.is_multiple_of(REPORT_EVERY_RUNS) {
            println!("seeds {first_seed} to {seed} passed in {:.0?}: {counts}", started.elapsed());
        }
    }
}
