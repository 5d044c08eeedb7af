//! `firmlog repair`.

use std::ops::Range;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use firmlog::{Mode, Options, RepairReport};
use serde_json::{Value, json};

use super::scrub::ranges_json;
use crate::failure::Result;
use crate::terminal::{self, counted, printable};
use crate::values;

/// Give up damaged records, so that readers and trims can get past them
///
/// Only records that cannot be read are given up. They become a gap that every reader is told of.
/// Positions do not shift, and the damaged bytes are copied to a file in the log's folder.
#[derive(Args)]
pub struct Repair {
    /// The log's folder
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// The positions that may be given up, as scrub prints them: 812..815 is 812, 813 and 814
    #[arg(long, value_name = "RANGE", value_parser = positions, allow_hyphen_values = true)]
    accept_loss: Range<u64>,

    /// Say what would be given up, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Repair {
    pub fn run(self) -> Result<()> {
        let log = Options::new().mode(Mode::Maintain).open(&self.dir)?;
        let report = log.accept_loss(self.accept_loss.clone(), self.dry_run)?;
        if !self.json {
            return terminal::print(self.describe(&report));
        }
        terminal::print_json(&json!({
            "gaps": ranges_json(&report.gaps),
            "kept": report.kept.iter().map(|path| path.to_string_lossy()).collect::<Value>(),
            "accepted_older_marks": report.accepted_older_marks,
            "dry_run": self.dry_run,
        }))
    }

    fn describe(&self, report: &RepairReport) -> String {
        let verb = if self.dry_run { "Would give up" } else { "Gave up" };
        let gaps = report
            .gaps
            .iter()
            .map(|gap| format!("{verb} {} at {gap:?}.", counted(gap.end - gap.start, "record")));
        let kept = report.kept.iter().map(|path| format!("Kept the damaged bytes in {}.", path.display()));
        let marks = report
            .accepted_older_marks
            .then(|| format!("{verb} the lost changes to marks: some may be too low."));
        gaps.chain(kept).chain(marks).map(|line| printable(&line) + "\n").collect()
    }
}

fn positions(text: &str) -> Result<Range<u64>, String> {
    let after = |last| values::whole_number(last).map(|last| last.saturating_add(1));
    let (start, end) = match text.split_once("..") {
        Some((start, end)) => {
            (start, end.strip_prefix('=').map_or_else(|| values::whole_number(end), after)?)
        }
        None if text.trim().contains(['-', ':']) => {
            return Err(
                "it is unclear whether the end counts; write 812..815 to leave it out, or 812..=815".into()
            );
        }
        None => (text, after(text)?),
    };
    let range = values::whole_number(start)?..end;
    if range.is_empty() {
        Err("the range is empty: its end is the first position that stays".into())
    } else {
        Ok(range)
    }
}
