//! `firmlog status`.

mod prometheus;
mod text;

use std::path::PathBuf;

use clap::{Args, ValueHint};
use firmlog::{Mode, Options};
use serde_json::{Map, Value, json};

use crate::failure::{Failure, Result};
use crate::terminal;

/// Show what a log holds and how it is written
///
/// It reads only the start of each segment, and needs no write access.
#[derive(Args)]
pub struct Status {
    /// The log's folder
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Print the report in Prometheus's text format
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,

    /// Exit with 1 if the report shows damage, such as a missing segment
    #[arg(long)]
    check: bool,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let status = Options::new().mode(Mode::Read).open(&self.dir)?.status()?;
        let printed = if self.json {
            terminal::print_json(&to_json(&status))
        } else if self.prometheus {
            terminal::print(prometheus::render(&status, &self.dir))
        } else {
            terminal::print(text::render(&status))
        };
        // The verdict stands whether or not anyone read the report.
        if self.check && !status.damage.is_empty() {
            return Err(Failure::found(format!("the check failed: {}", status.damage[0])));
        }
        printed
    }
}

fn to_json(status: &firmlog::Status) -> Value {
    let marks: Map<_, _> =
        status.marks.iter().map(|(source, value)| (source.clone(), json!(value))).collect();
    json!({
        "id": status.id.to_string(),
        "format_version": status.format_version,
        "earliest_position": status.earliest_position,
        "next_position": status.next_position,
        "records": records(status),
        "record_bytes": status.record_bytes,
        "disk_bytes": status.disk_bytes,
        "segments": status.segments,
        "segment_bytes": status.segment_bytes,
        "oldest_arrival_ns": status.oldest_arrival_ns,
        "newest_arrival_ns": status.newest_arrival_ns,
        "marks": marks,
        "writer_pid": status.writer_pid,
        "unproven_records": status.unproven_records,
        "io": { "backend": status.io.backend.to_string(), "reason": status.io.reason, "direct": status.io.direct },
        "damage": status.damage,
        "gaps": super::scrub::ranges_json(&status.gaps),
        "last_scrub_ns": status.last_scrub_ns,
    })
}

fn records(status: &firmlog::Status) -> u64 {
    status.next_position - status.earliest_position
}
