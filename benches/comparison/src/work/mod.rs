//! What a worker process does.

mod append;
mod idle;
mod read;
mod reopen;
mod turns;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::ValueEnum;
use firmlog::Options;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;

use crate::contenders::Contender;
use crate::figures::{Figure, Turn};
use crate::payload::Shape;
use crate::rows::{PreparedLog, Row, Schedule};
use crate::{Scale, word};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Step {
    /// Write the log that the row works on.
    Fill,
    /// Append to it until killed.
    Crash,
    /// Take turns, and then print them.
    Measure,
}

pub struct Job {
    pub row: Row,
    pub contender: Contender,
    pub dir: PathBuf,
    pub scale: Scale,
}

impl Job {
    pub fn command(&self, step: Step) -> Result<Command> {
        // This still names the running program after a new build has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        std::os::unix::process::CommandExt::arg0(&mut command, env::current_exe()?);
        command.args(["--step", &word(&step), "--rows", &word(&self.row), "--only", &word(&self.contender)]);
        command.args(["--slices", &self.scale.slices.to_string()]);
        command.args(["--slice-ms", &self.scale.slice_ms.to_string()]);
        command.args(["--log-mib", &self.scale.log_mib.to_string()]).arg("--dir").arg(&self.dir);
        Ok(command)
    }

    pub fn run(&self, step: Step) -> Result<()> {
        set_pdeathsig(Signal::SIGKILL)?;
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
        let mut turns = match step {
            Step::Fill => append::fill(self).map(|()| Vec::new())?,
            Step::Crash => return reopen::crash(self),
            Step::Measure => self.measure()?,
        };
        if let Some(last) = turns.last_mut() {
            last.readings.insert(Figure::Resident, peak_resident_mib()?);
        }
        println!("{}", serde_json::to_string(&turns)?);
        Ok(())
    }

    fn measure(&self) -> Result<Vec<Turn>> {
        match self.row {
            Row::Submit if self.contender.io().is_some() => append::submit(self),
            Row::Cold | Row::ColdLarge => read::replay(self),
            Row::Get | Row::GetFirst | Row::GetHuge | Row::GetFirstHuge => read::by_position(self),
            Row::Reopen | Row::ReopenLarge => reopen::reopen(self),
            Row::Idle => idle::idle(self),
            _ => append::durably(self),
        }
    }

    fn schedule(&self) -> Schedule {
        self.row.schedule(self.scale)
    }

    fn prepared_log(&self) -> PreparedLog {
        self.row.prepared_log(self.scale).expect("the row has a prepared log")
    }

    fn prepared_records(&self) -> u64 {
        (self.prepared_log().mib << 20) / Shape::PREPARED.record_bytes as u64
    }

    /// For the rows that firmlog has to itself.
    fn options(&self) -> Result<Options> {
        Ok(Options::new().io(self.contender.io().context("only firmlog runs this row")?))
    }
}

fn peak_resident_mib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(kib.context("the kernel reports no VmHWM")?.trim().parse::<f64>()? / 1024.0)
}
