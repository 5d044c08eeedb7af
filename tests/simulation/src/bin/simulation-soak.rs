//! Runs histories with consecutive seeds until they have crashed often enough.

use std::process::ExitCode;
use std::time::Instant;

use firmlog_simulation::{Counts, run};

const REPORT_EVERY_CRASHES: u64 = 100_000;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> =
        std::env::args().skip(1).map(|text| text.replace(['_', ','], "").parse()).collect();
    let (crashes, first_seed) = match numbers.as_deref() {
        Ok(&[crashes]) => (crashes, 0),
        Ok(&[crashes, first_seed]) => (crashes, first_seed),
        _ => {
            eprintln!("usage: simulation-soak CRASHES [FIRST_SEED]");
            return ExitCode::from(2);
        }
    };
    let (started, mut counts, mut seed) = (Instant::now(), Counts::default(), first_seed);
    loop {
        let reports = counts.crashes() / REPORT_EVERY_CRASHES;
        counts += run(seed).0;
        let is_done = counts.crashes() >= crashes;
        if is_done || counts.crashes() / REPORT_EVERY_CRASHES > reports {
            println!("seeds {first_seed} to {seed} passed in {:.0?}: {counts}", started.elapsed());
        }
        if is_done {
            return ExitCode::SUCCESS;
        }
        seed = seed.wrapping_add(1);
    }
}
