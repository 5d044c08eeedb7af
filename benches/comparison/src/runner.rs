//! Gives the contenders of each row their turns, and keeps the clock.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::contenders::Contender;
use crate::figures::{Turn, summary};
use crate::results::Results;
use crate::rows::Row;
use crate::work::{Job, Step};
use crate::worker::{self, Worker};
use crate::{Cli, Scale, word};

pub struct Runner {
    folder: TempDir,
    scale: Scale,
    prepared: BTreeSet<PathBuf>,
    pub results: Results,
    pub failures: Vec<String>,
}

impl Runner {
    pub fn new(cli: &Cli) -> Result<Self> {
        worker::start_watchdog(Duration::from_secs(cli.timeout.into()))?;
        Ok(Self {
            folder: TempDir::with_prefix_in("firmlog-comparison-", &cli.dir)?,
            scale: cli.scale,
            prepared: BTreeSet::new(),
            results: Results::default(),
            failures: Vec::new(),
        })
    }

    pub fn run(&mut self, rows: &[Row], contenders: &[Contender]) -> Result<()> {
        for &row in rows {
            let entrants: Vec<_> = contenders.iter().copied().filter(|&one| row.takes(one)).collect();
            if entrants.is_empty() {
                continue;
            }
            let began = Instant::now();
            let outcome = self.measure(row, &entrants);
            ensure!(!worker::is_interrupted(), "interrupted");
            eprintln!("{}, in {:.1?}", word(&row), began.elapsed());
            match outcome {
                Ok(all_turns) => {
                    for (contender, turns) in entrants.into_iter().zip(all_turns) {
                        eprintln!("  {:<13} {}", word(&contender), summary(&turns));
                        self.results.add(row, contender, turns);
                    }
                }
                Err(error) => {
                    eprintln!("  failed: {error:#}");
                    self.failures.push(format!("{}: {error:#}", word(&row)));
                }
            }
        }
        Ok(())
    }

    /// Returns the turns of each contender.
    fn measure(&mut self, row: Row, contenders: &[Contender]) -> Result<Vec<Vec<Turn>>> {
        let scratch = TempDir::new_in(&self.folder)?;
        let jobs = contenders.iter().map(|&contender| self.job(row, contender, scratch.path()));
        let jobs = jobs.collect::<Result<Vec<_>>>()?;
        let schedule = row.schedule(self.scale);
        let mut all_turns = vec![Vec::new(); jobs.len()];
        for process in 0..schedule.processes {
            if matches!(row, Row::Reopen | Row::ReopenLarge) {
                // The back ends share a log, which only one of them can have open.
                for index in order(jobs.len(), process) {
                    Worker::spawn(&jobs[index], Step::Crash)?.await_crash()?;
                    all_turns[index].extend(self.alternate(&jobs[index..=index], 0..1)?.remove(0));
                }
            } else {
                let cycles = process * schedule.turns..(process + 1) * schedule.turns;
                all_turns
                    .iter_mut()
                    .zip(self.alternate(&jobs, cycles)?)
                    .for_each(|(all, new)| all.extend(new));
            }
        }
        Ok(all_turns)
    }

    /// Starts a process for each job, and gives each one turn in every cycle.
    fn alternate(&self, jobs: &[Job], cycles: std::ops::Range<u32>) -> Result<Vec<Vec<Turn>>> {
        let folder = File::open(&self.folder)?;
        let mut workers = Vec::new();
        for job in jobs {
            nix::unistd::syncfs(&folder)?;
            let worker = Worker::spawn(job, Step::Measure)?;
            worker.await_stop()?;
            workers.push((worker, Vec::new()));
        }
        nix::unistd::syncfs(&folder)?;
        for index in cycles.flat_map(|cycle| order(jobs.len(), cycle)) {
            ensure!(!worker::is_interrupted(), "interrupted");
            // A contender pays for all the time in which any of its threads can run, and for the writes
            // that it leaves to the kernel. So work in the background is neither free nor a rival's burden.
            let (worker, charges) = &mut workers[index];
            let began = Instant::now();
            worker.take_turn()?;
            nix::unistd::syncfs(&folder)?;
            charges.push(began.elapsed().as_secs_f64());
        }
        let collect = |(worker, charges): (Worker, Vec<f64>)| {
            let turns = worker.finish()?;
            ensure!(turns.len() == charges.len(), "a worker was stopped from outside");
            Ok(turns
                .into_iter()
                .zip(charges)
                .map(|(turn, charged_seconds)| Turn { charged_seconds, ..turn })
                .collect())
        };
        workers.into_iter().map(collect).collect()
    }

    /// Makes the job's folder, and writes the log that it works on unless an earlier row has.
    fn job(&mut self, row: Row, contender: Contender, scratch: &Path) -> Result<Job> {
        let scale = self.scale;
        let Some(log) = row.prepared_log(scale) else {
            let dir = scratch.join(word(&contender));
            fs::create_dir(&dir)?;
            return Ok(Job { row, contender, dir, scale });
        };
        // Both back ends write one format, so they share a log.
        let owner = if contender.io().is_some() { Contender::Firmlog } else { contender };
        let dir = self.folder.path().join(format!("{}-{}", word(&owner), log.mib));
        let job = Job { row, contender, dir, scale };
        if !self.prepared.contains(&job.dir) {
            fs::create_dir(&job.dir).context("an earlier attempt to write this log failed")?;
            Worker::spawn(&job, Step::Fill)?.finish()?;
            self.prepared.insert(job.dir.clone());
        }
        Ok(job)
    }
}

/// Who goes when in this cycle. The order rotates, so that everybody gets every place. It reverses after each
/// full rotation, so that nobody always follows the same neighbour.
fn order(contenders: usize, cycle: u32) -> Vec<usize> {
    let mut order: Vec<_> = (0..contenders).collect();
    order.rotate_left(cycle as usize % contenders);
    if cycle as usize / contenders % 2 == 1 {
        order.reverse();
    }
    order
}
