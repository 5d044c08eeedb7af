//! Takes the measurements in turn, each in a process of its own.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{SigSet, Signal};
use tempfile::TempDir;

use crate::contenders::Contender;
use crate::figures::{Figures, Results};
use crate::rows::Row;
use crate::work::{Job, Step};
use crate::{Cli, Scale, word};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Runner {
    folder: TempDir,
    scale: Scale,
    timeout: Duration,
    prepared: BTreeSet<PathBuf>,
    pub results: Results,
    pub failures: Vec<String>,
}

impl Runner {
    pub fn new(cli: &Cli) -> Result<Self> {
        // Ctrl-C must not leave gigabytes behind.
        let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
        signals.thread_block()?;
        thread::spawn(move || INTERRUPTED.store(signals.wait().is_ok(), Ordering::Relaxed));
        Ok(Self {
            folder: TempDir::with_prefix_in("firmlog-comparison-", &cli.dir)?,
            scale: cli.scale,
            timeout: Duration::from_secs(cli.timeout.into()),
            prepared: BTreeSet::new(),
            results: Results::default(),
            failures: Vec::new(),
        })
    }

    /// A row's rounds follow each other, so that a drifting machine treats its contenders alike.
    pub fn run(&mut self, rows: &[Row], contenders: &[Contender], rounds: u32) -> Result<()> {
        for &row in rows {
            let mut order: Vec<_> = contenders.iter().copied().filter(|&one| row.takes(one)).collect();
            let rounds = if matches!(row, Row::FillLarge | Row::ColdLarge) { 1 } else { rounds };
            for round in 1..=rounds {
                for &contender in &order {
                    let label = format!("{} {round}/{rounds} {}", word(&row), word(&contender));
                    let outcome = self.measure(row, contender);
                    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
                    match outcome {
                        Ok(figures) => {
                            eprintln!("{label:<30} {}", figures.summary());
                            self.results.add(row, contender, figures);
                        }
                        Err(error) => {
                            eprintln!("{label:<30} failed: {error:#}");
                            self.failures.push(format!("{label}: {error:#}"));
                        }
                    }
                }
                // Nobody always follows the same neighbour.
                order.reverse();
            }
        }
        Ok(())
    }

    fn measure(&mut self, row: Row, contender: Contender) -> Result<Figures> {
        let scale = self.scale;
        let Some(log_mib) = row.log_mib(scale) else {
            let folder = TempDir::new_in(&self.folder)?;
            return self.step(&Job { row, contender, dir: folder.path().into(), scale }, Step::Measure);
        };
        // Both back ends write one format, so they share a log.
        let owner = if contender.io().is_some() { Contender::Firmlog } else { contender };
        let dir = self.folder.path().join(format!("{}-{log_mib}", word(&owner)));
        let job = Job { row, contender, dir, scale };
        if !self.prepared.contains(&job.dir) {
            fs::create_dir(&job.dir).context("an earlier attempt to write this log failed")?;
            let figures = self.step(&job, Step::Fill)?;
            self.prepared.insert(job.dir.clone());
            if row == Row::FillLarge {
                return Ok(figures);
            }
        }
        if matches!(row, Row::Reopen | Row::ReopenLarge) {
            self.step(&job, Step::Crash)?;
        }
        self.step(&job, Step::Measure)
    }

    fn step(&self, job: &Job, step: Step) -> Result<Figures> {
        settle(self.folder.path())?;
        let (status, printed) = self.supervise(job.command(step)?)?;
        let killed = status.signal() == Some(Signal::SIGKILL as i32);
        ensure!(if step == Step::Crash { killed } else { status.success() }, "{}: {status}", word(&step));
        Figures::decode(&printed)
    }

    fn supervise(&self, mut command: Command) -> Result<(std::process::ExitStatus, String)> {
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let output = child.stdout.take().expect("it was piped");
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(io::read_to_string(output)));
        let began = Instant::now();
        while began.elapsed() < self.timeout && !INTERRUPTED.load(Ordering::Relaxed) {
            if let Ok(printed) = receiver.recv_timeout(Duration::from_millis(250)) {
                return Ok((child.wait()?, printed?));
            }
        }
        child.kill()?;
        child.wait()?;
        bail!("no result after {:.0?}", began.elapsed())
    }
}

/// Writes out what the file system still holds, so that the next measurement does not pay for it.
pub fn settle(dir: &Path) -> Result<()> {
    Ok(nix::unistd::syncfs(fs::File::open(dir)?)?)
}
