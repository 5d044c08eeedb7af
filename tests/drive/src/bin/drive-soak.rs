//! Many more power cuts than the tests make.

use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use clap::Parser;
use firmlog::Io;
use firmlog_drive::{Campaign, Drive, FileSystem, Tally};

const FILE_SYSTEMS: [FileSystem; 3] = [FileSystem::Ext4, FileSystem::Xfs, FileSystem::Ext4WithoutJournal];
const CUTS_PER_DRIVE: u64 = 50;

/// Cuts the power under firmlog on ext4 and XFS, with both back ends. Needs root.
#[derive(Parser)]
struct Arguments {
    /// How many cuts to make at least.
    #[arg(default_value_t = 5000)]
    cuts: u64,
    /// The first drive's seed; each further drive takes the next. `soak 50 SEED` runs one drive again.
    #[arg(default_value_t = 0)]
    seed: u64,
    /// How many drives run at once.
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=32))]
    drives: u8,
}

fn main() -> ExitCode {
    let Arguments { cuts, seed, drives } = Arguments::parse();
    let started = Instant::now();
    let campaigns = Mutex::new((0..cuts.div_ceil(CUTS_PER_DRIVE)).map(|n| campaign(seed.wrapping_add(n))));
    let next = || campaigns.lock().unwrap().next();
    let (total, failures) = (Mutex::new(Tally::default()), Mutex::new(0));
    thread::scope(|scope| {
        for _ in 0..drives {
            scope.spawn(|| {
                while let Some(campaign) = next() {
                    match Drive::missing(campaign.file_system).map_or_else(|| campaign.run(), Err) {
                        Ok(tally) => {
                            println!("{campaign:?}: {tally}");
                            *total.lock().unwrap() += tally;
                        }
                        Err(failure) => {
                            eprintln!("FAILED {failure}");
                            *failures.lock().unwrap() += 1;
                        }
                    }
                }
            });
        }
    });
    let (total, failures) = (total.into_inner().unwrap(), failures.into_inner().unwrap());
    println!("{total} in {:.0?}; {failures} drives failed", started.elapsed());
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Six seeds in a row cover every file system with both back ends.
fn campaign(seed: u64) -> Campaign {
    let (file_system, io) = (FILE_SYSTEMS[(seed % 3) as usize], [Io::Uring, Io::Sync][(seed % 2) as usize]);
    Campaign { file_system, io, cuts: CUTS_PER_DRIVE, seed }
}
