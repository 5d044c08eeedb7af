//! Runs a command on the emulated drive, to measure how it copes with quick and with slow flushes.

use std::error::Error;
use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::time::Duration;

use clap::Parser;
use firmlog_drive::{Drive, FileSystem, Flushes, Spec};
use nix::sys::prctl::{get_timerslack, set_timerslack};

/// Mounts ext4 on an emulated drive in memory, and runs a command that can see it. Needs root.
#[derive(Parser)]
struct Arguments {
    /// How many microseconds each flush takes, on top of what the emulation costs.
    #[arg(long, value_parser = clap::value_parser!(u64).range(0..=1_000_000))]
    flush_us: u64,
    /// The drive's size. What is written to it takes twice its size in memory.
    #[arg(long, default_value_t = 4096, value_parser = clap::value_parser!(u64).range(64..=65_536))]
    mib: u64,
    /// The command and its arguments. An argument `{}` stands for the drive's folder.
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    run(Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("on-emulated-drive: {error}");
        ExitCode::FAILURE
    })
}

fn run(arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    if let Some(reason) = Drive::missing(FileSystem::Ext4) {
        return Err(reason.into());
    }
    // The kernel normally lets a sleep run 50 us over, which is longer than a quick flush. The drive's threads
    // inherit the exact timers, and the command gets the usual ones.
    let usual_slack_ns = get_timerslack()?;
    set_timerslack(1)?;
    let drive = Drive::new(Spec { bytes: arguments.mib << 20, ..Spec::new(FileSystem::Ext4) })?;
    set_timerslack(usual_slack_ns.try_into()?)?;
    drive.set_flushes(Flushes::Slow(Duration::from_micros(arguments.flush_us)));

    let (program, words) = arguments.command.split_first().expect("the command is required");
    let words = words.iter().map(|word| if word == "{}" { drive.path().as_os_str() } else { word });
    let status = Command::new(program).args(words).status();
    let status = status.map_err(|error| format!("cannot run {program:?}: {error}"))?;
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
