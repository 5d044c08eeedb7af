//! Measures firmlog beside other embeddable logs and the bare drive. docs/performance.md has the method.

mod contenders;
mod figures;
mod payload;
mod report;
mod rows;
mod runner;
mod work;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Parser, ValueEnum};

use crate::contenders::Contender;
use crate::rows::Row;
use crate::runner::Runner;
use crate::work::Step;

/// Measure firmlog beside its peers and the bare drive
#[derive(Parser)]
struct Cli {
    /// Run only these rows
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    rows: Vec<Row>,

    /// Run only these contenders
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    only: Vec<Contender>,

    /// How often to take each measurement
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,

    #[command(flatten)]
    scale: Scale,

    /// Work in a new folder inside this one
    #[arg(long, default_value = "/var/tmp")]
    dir: PathBuf,

    /// Give up on a measurement after this many seconds
    #[arg(long, default_value_t = 180)]
    timeout: u32,

    /// Rewrite the results in performance.md, and performance.svg, in this folder
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, default_missing_value = "docs")]
    write_docs: Option<PathBuf>,

    /// Be the child process that does one step for one row and contender.
    #[arg(long, hide = true, requires_all = ["rows", "only"])]
    step: Option<Step>,
}

#[derive(Args, Clone, Copy)]
struct Scale {
    /// How long to append in each measurement
    #[arg(long, default_value_t = 0.75, value_parser = seconds)]
    seconds: f64,

    /// The size of the logs that are read and reopened, and the most that one measurement appends
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u64).range(8..=3072))]
    log_mib: u64,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=30.0).contains(seconds));
    seconds.ok_or("give a number from 0.01 to 30")
}

/// The word for `value` on the command line.
fn word(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().to_owned()
}

fn chosen_or_all<T: ValueEnum + PartialEq>(chosen: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|value| chosen.is_empty() || chosen.contains(value)).cloned().collect()
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    if let Some(step) = cli.step {
        return work::Job { row: cli.rows[0], contender: cli.only[0], dir: cli.dir, scale: cli.scale }
            .run(step);
    }
    let page = cli.write_docs.as_deref().map(report::Page::find).transpose()?;
    let mut runner = Runner::new(&cli)?;
    runner.run(&chosen_or_all(&cli.rows), &chosen_or_all(&cli.only), cli.rounds)?;
    ensure!(!runner.results.is_empty(), "nothing was measured; do these contenders run in these rows?");

    let setting = report::setting(&cli)?;
    let table = report::table(&runner.results, cli.scale);
    println!("{setting}\n\n{table}");
    ensure!(runner.failures.is_empty(), "some measurements failed:\n{}", runner.failures.join("\n"));
    page.map_or(Ok(()), |page| page.rewrite(&setting, &table, &report::chart(&runner.results, cli.scale)))
}
