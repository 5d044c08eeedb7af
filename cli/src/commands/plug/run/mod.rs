//! `firmlog plug run`.

mod bench;
mod job;
mod report;
mod target;

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueHint};

use self::bench::Bench;
use super::verify::Verdict;
use super::write::Load;
use crate::failure::{Failure, Result};
use crate::terminal::{self, Interrupt};
use crate::values;

const MAX_CYCLES: u64 = 100_000;
const MAX_TIME: Duration = Duration::from_secs(7 * 86_400);

/// Write, cut the power and verify, again and again, from the witness
///
/// It stops at the first loss and leaves the log as it is. It ends with a report, after Ctrl-C too. The
/// verdict is nothing lost (exit status 0), lost or corrupt (1), or inconclusive (3).
#[derive(Args)]
pub struct Run {
    /// A folder on the drive under test, as the target names it
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// How to run a shell command on the target, such as 'ssh root@target'; without it, on this machine
    #[arg(long, value_name = "COMMAND")]
    target: Option<OsString>,

    /// A shell command, run on this machine, that cuts the power at once
    #[arg(long, value_name = "COMMAND")]
    power_off: OsString,

    /// A shell command, run on this machine, that brings the power back
    #[arg(long, value_name = "COMMAND")]
    power_on: OsString,

    /// How often to cut the power
    #[arg(long, value_name = "N", default_value = "20", value_parser = cycles)]
    cycles: u64,

    /// How long to write before a cut, on average
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = time)]
    write_time: Duration,

    /// How long the power stays off once the writer has fallen silent
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = time)]
    off_time: Duration,

    /// How long the writer may go on after the power-off command has returned
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = time)]
    stop_timeout: Duration,

    /// How long any other step may take, the target's boot included
    #[arg(long, value_name = "DURATION", default_value = "5min", value_parser = time)]
    timeout: Duration,

    /// Count a cut even if the target shows no sign of having lost power
    #[arg(long)]
    trust_power_off: bool,

    /// Where the firmlog command is on the target, if not in its PATH
    #[arg(long, value_name = "PATH")]
    firmlog: Option<PathBuf>,

    #[command(flatten)]
    load: Load,

    /// Also append the acknowledgements to this file, for plug verify
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    acks: Option<PathBuf>,

    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    report: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn cycles(text: &str) -> Result<u64, String> {
    let cycles = values::whole_number(text)?;
    (1..=MAX_CYCLES).contains(&cycles).then_some(cycles).ok_or(format!("choose from 1 to {MAX_CYCLES}"))
}

fn time(text: &str) -> Result<Duration, String> {
    let time = values::duration(text)?;
    (time <= MAX_TIME).then_some(time).ok_or("the limit is 7 days".into())
}

impl Run {
    pub fn run(self) -> Result<()> {
        if self.dir.starts_with("~") {
            let complaint = "the target's shell will not expand ~; leave it out, or give the whole path";
            return Err(firmlog::Error::InvalidArgument(complaint.into()).into());
        }
        // A bad path shows now, and not after a night of cycles.
        let open = |path: &Path, append| {
            let opened = File::options().create(true).write(true).append(append).truncate(!append).open(path);
            opened.map_err(|error| Failure::other(format!("cannot write {path:?}: {error}")))
        };
        let acks_file = self.acks.as_deref().map(|path| open(path, true)).transpose()?;
        let report_file = self.report.as_deref().map(|path| open(path, false)).transpose()?;
        let interrupt = Interrupt::catch()?;

        let report = Bench::new(&self, &interrupt, acks_file.map(BufWriter::new)).run();

        let json = report.to_json();
        let printed = if self.json {
            terminal::print_json(&json)
        } else {
            terminal::print(terminal::table(&report.rows()))
        };
        let saved = report_file.map_or(Ok(()), |mut file| writeln!(file, "{json}"));
        let saved = saved.map_err(|error| Failure::other(format!("cannot save the report: {error}")));
        if report.verdict() < Verdict::Corrupt && saved.is_ok() {
            interrupt.pass_on();
        }
        report.verdict().outcome(&report.findings()).and(saved).and(printed)
    }
}
