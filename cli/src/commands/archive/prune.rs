//! `firmlog archive prune`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint};
use firmlog::{Mode, Options};
use serde_json::json;

use super::Place;
use crate::failure::Result;
use crate::terminal::{self, counted};
use crate::{archiving, values};

/// Remove the oldest objects from an archive
///
/// An object goes once all its records are past --max-age, also spelt --older-than. The last one always
/// stays, and what remains still restores.
#[derive(Args)]
pub struct Prune {
    /// A log's folder, an archive's directory, or s3://bucket/prefix
    #[arg(value_name = "DIR|URL", value_hint = ValueHint::DirPath)]
    place: PathBuf,

    /// Keep the records that arrived within this time, such as 365d
    #[arg(long, visible_alias = "older-than", value_name = "DURATION")]
    #[arg(value_parser = values::duration, allow_hyphen_values = true)]
    max_age: Duration,

    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Prune {
    pub fn run(self) -> Result<()> {
        let archive = match Place::open(&self.place, |dir| Options::new().mode(Mode::Read).open(dir))? {
            Place::Log(log) => {
                // A fenced log's archive is another's by now, and this refuses it.
                let archive = log.archive_status()?.ok_or_else(|| archiving::missing(&self.place))?;
                archiving::open(&archive.url)?
            }
            Place::Archive(archive) => archive,
        };
        let report = archive.prune(self.max_age, self.dry_run)?;
        if self.json {
            return terminal::print_json(&json!({
                "earliest_position": report.earliest_position,
                "removed_objects": report.removed_objects,
                "dry_run": self.dry_run,
            }));
        }
        let (removed, starts) =
            if self.dry_run { ("Would remove", "would start") } else { ("Removed", "starts") };
        terminal::print(format!(
            "{removed} {}; the archive {starts} at position {}.\n",
            counted(report.removed_objects, "object"),
            report.earliest_position
        ))
    }
}
