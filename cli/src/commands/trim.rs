//! `firmlog trim`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueHint};
use firmlog::{LimitedBy, Mode, Options, TrimReport};
use serde_json::json;

use crate::failure::Result;
use crate::terminal::{self, counted};
use crate::values;

/// Remove the oldest records
///
/// A record may go as soon as any one bound allows it. Only whole segments go unless --exact is
/// given. This works beside a running writer.
#[derive(Args)]
#[command(group = ArgGroup::new("bound").required(true).multiple(true))]
pub struct Trim {
    /// The log's folder
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// Remove the records below this position
    #[arg(long, group = "bound", value_name = "POSITION")]
    #[arg(value_parser = values::whole_number, allow_hyphen_values = true)]
    before: Option<u64>,

    /// Keep the newest N records
    #[arg(long, group = "bound", value_name = "N")]
    #[arg(value_parser = values::whole_number, allow_hyphen_values = true)]
    max_records: Option<u64>,

    /// Keep the newest records whose own bytes fit in this size, such as 64MiB or "1.5 GB"
    #[arg(long, group = "bound", value_name = "SIZE")]
    #[arg(value_parser = values::size_bytes, allow_hyphen_values = true)]
    max_bytes: Option<u64>,

    /// Keep the records that arrived within this time, such as 7d or "90 min"
    #[arg(long, group = "bound", value_name = "DURATION")]
    #[arg(value_parser = values::duration, allow_hyphen_values = true)]
    max_age: Option<Duration>,

    /// Cut at the very record, even inside a segment
    #[arg(long)]
    exact: bool,

    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Trim {
    pub fn run(self) -> Result<()> {
        let log = Options::new().mode(Mode::Maintain).open(&self.dir)?;
        let report = log.trim(self.request())?;
        log.close()?;
        if !self.json {
            return terminal::print(self.describe(&report));
        }
        terminal::print_json(&json!({
            "earliest_position": report.earliest_position,
            "removed_records": report.removed_records,
            "limited_by": report.limited_by.as_ref().map(ToString::to_string),
            "dry_run": self.dry_run,
        }))
    }

    fn request(&self) -> firmlog::Trim {
        let mut trim = firmlog::Trim::new().exact(self.exact).dry_run(self.dry_run);
        if let Some(position) = self.before {
            trim = trim.before(position);
        }
        if let Some(records) = self.max_records {
            trim = trim.max_records(records);
        }
        if let Some(bytes) = self.max_bytes {
            trim = trim.max_bytes(bytes);
        }
        if let Some(age) = self.max_age {
            trim = trim.max_age(age);
        }
        trim
    }

    fn describe(&self, report: &TrimReport) -> String {
        let (removed, starts) =
            if self.dry_run { ("Would remove", "would start") } else { ("Removed", "starts") };
        let limit = match &report.limited_by {
            None => String::new(),
            Some(LimitedBy::Segment) => {
                " The rest share a segment with records that stay; --exact cuts inside it.".into()
            }
            Some(other) => format!(" Limited by {}.", terminal::printable(&other.to_string())),
        };
        format!(
            "{removed} {}; the log {starts} at position {}.{limit}\n",
            counted(report.removed_records, "record"),
            report.earliest_position
        )
    }
}
