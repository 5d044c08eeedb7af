//! What a child process does.

mod append;
mod follow;
mod idle;
mod read;
mod reopen;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result};
use clap::ValueEnum;
use firmlog::Options;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::time::TimeValLike;

use crate::contenders::Contender;
use crate::figures::{Figure, Figures};
use crate::payload::Shape;
use crate::rows::Row;
use crate::{Scale, word};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Step {
    /// Write the log that the row works on.
    Fill,
    /// Append to it until killed.
    Crash,
    /// Follow the log that the parent writes.
    Follow,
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
        command.args(["--seconds", &self.scale.seconds.to_string()]);
        command.args(["--log-mib", &self.scale.log_mib.to_string()]).arg("--dir").arg(&self.dir);
        Ok(command)
    }

    pub fn run(&self, step: Step) -> Result<()> {
        set_pdeathsig(Signal::SIGKILL)?;
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
        let figures = match step {
            Step::Fill => append::fill(self)?,
            Step::Crash => return reopen::crash(self),
            Step::Follow => return follow::follower(self),
            Step::Measure => self.measure()?,
        };
        print!("{}", figures.with(Figure::Resident, peak_resident_mib()?).encode());
        Ok(())
    }

    fn measure(&self) -> Result<Figures> {
        match self.row {
            Row::Threads1 | Row::Threads16 | Row::Threads64 | Row::Threads256 | Row::Batches | Row::Bulk => {
                append::durably(self)
            }
            Row::Submit => append::submit(self),
            Row::Rolls | Row::RollsSmall => append::across_rolls(self),
            Row::FillLarge => append::fill(self),
            Row::Cold | Row::Warm | Row::ColdLarge => read::replay(self),
            Row::Seek | Row::SeekAgain => read::seek(self),
            Row::Reopen | Row::ReopenLarge => reopen::reopen(self),
            Row::Follow => follow::writer(self),
            Row::Idle => idle::idle(self, 1),
            Row::IdleLogs => idle::idle(self, 100),
        }
    }

    fn time(&self) -> Duration {
        Duration::from_secs_f64(self.scale.seconds)
    }

    fn prepared_records(&self) -> u64 {
        let mib = self.row.log_mib(self.scale).expect("the row has a prepared log");
        (mib << 20) / Shape::PREPARED.record_bytes as u64
    }

    /// For the rows that firmlog has to itself.
    fn options(&self) -> Result<Options> {
        Ok(Options::new().io(self.contender.io().context("only firmlog runs this row")?))
    }
}

/// Time on the wall and on the processors.
struct Stopwatch {
    began: Instant,
    cpu_us: i64,
}

impl Stopwatch {
    fn start() -> Self {
        Self { cpu_us: cpu_us(), began: Instant::now() }
    }

    fn cpu(&self) -> Figures {
        let share = (cpu_us() - self.cpu_us) as f64 / 1e6 / self.began.elapsed().as_secs_f64();
        Figures::default().with(Figure::Cpu, 100.0 * share)
    }

    fn rate(&self, records: u64, record_bytes: usize) -> Figures {
        self.cpu().with_rate(records, record_bytes, self.began.elapsed())
    }
}

fn cpu_us() -> i64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("the arguments are valid");
    (usage.user_time() + usage.system_time()).num_microseconds()
}

fn peak_resident_mib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(kib.context("the kernel reports no VmHWM")?.trim().parse::<f64>()? / 1024.0)
}
