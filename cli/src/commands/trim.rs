//! `firmlog trim`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueHint};
use firmlog::{Mode, Options};

use crate::failure::Result;
use crate::{report, terminal, values};

/// Remove the oldest records
///
/// A record may go as soon as any one bound allows it. Only whole segments go unless --exact is
/// given, and no trim passes a consumer with a hold or a record that the archive still lacks. This
/// works beside a running writer.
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
        let outcome = log.trim(self.request())?;
        let archive = report::trim::limiting_archive(&outcome, &log);
        log.close()?;
        if self.json {
            return terminal::print_json(&report::trim::json(&outcome, self.dry_run));
        }
        terminal::print(report::trim::text(
            &outcome,
            archive.as_ref(),
            self.dry_run,
            &self.dir,
            "--exact cuts inside it",
        ))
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
}
