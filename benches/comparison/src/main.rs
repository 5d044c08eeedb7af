//! Measures firmlog beside other embeddable logs and the bare drive. docs/performance.md has the method.

mod contenders;
mod figures;
mod payload;
mod report;
mod results;
mod rows;
mod runner;
mod targets;
mod work;
mod worker;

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

    #[command(flatten)]
    scale: Scale,

    /// Work in a new folder inside this one
    #[arg(long, default_value = "/var/tmp")]
    dir: PathBuf,

    /// Give up on a set-up or a turn after this many seconds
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
    /// How many turns each contender gets in a row
    #[arg(long, default_value_t = 48, value_parser = clap::value_parser!(u32).range(1..=1000))]
    slices: u32,

    /// How long a turn lasts, in milliseconds
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u64).range(1..=1000))]
    slice_ms: u64,

    /// The size of the logs that are read and reopened, and the most that a contender appends in batches
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u64).range(8..=3072))]
    log_mib: u64,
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
    runner.run(&chosen_or_all(&cli.rows), &chosen_or_all(&cli.only))?;
    ensure!(!runner.results.is_empty(), "nothing was measured; do these contenders run in these rows?");

    let setting = report::setting(&cli)?;
    let tables = report::tables(&runner.results, cli.scale);
    println!("{setting}\n\n{tables}");
    ensure!(runner.failures.is_empty(), "some measurements failed:\n{}", runner.failures.join("\n"));
    page.map_or(Ok(()), |page| page.rewrite(&setting, &tables, &report::chart(&runner.results, cli.scale)))
}
