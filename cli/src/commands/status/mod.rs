//! `firmlog status`.

mod prometheus;
mod text;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint};
use firmlog::{MaxLag, Mode, Options};
use serde_json::{Map, Value, json};

use crate::failure::{Failure, Result};
use crate::{report, terminal, values};

/// Show what a log holds, why its oldest records are still there, and how far behind its consumers and its archive are
///
/// It opens only a few of the segments, and needs no write access.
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

    /// Exit with 1, naming every cause, on damage, lost records, lag, a failed or overdue pass or fold, or a fence
    #[arg(long)]
    check: bool,

    /// How far behind a consumer may be: a duration such as 15d, or a share of the retention (50% by default)
    #[arg(long, requires = "check", value_name = "DURATION|PERCENT")]
    #[arg(value_parser = values::max_lag, allow_hyphen_values = true)]
    max_lag: Option<MaxLag>,

    /// How long a record may wait for the archive; by default two of the archiver's intervals and a second
    #[arg(long, requires = "check", value_name = "DURATION")]
    #[arg(value_parser = values::duration, allow_hyphen_values = true)]
    max_archive_lag: Option<Duration>,

    /// Also fail the check if no scrub has ended within this time
    #[arg(long, requires = "check", value_name = "DURATION")]
    #[arg(value_parser = values::duration, allow_hyphen_values = true)]
    max_scrub_age: Option<Duration>,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let status = Options::new().mode(Mode::Read).open(&self.dir)?.status()?;
        let problems = status.problems(
            firmlog::Check::new()
                .max_lag(self.max_lag.unwrap_or_default())
                .max_archive_lag(self.max_archive_lag)
                .max_scrub_age(self.max_scrub_age),
        );
        let printed = if self.json {
            terminal::print_json(&to_json(&status, &problems))
        } else if self.prometheus {
            terminal::print(prometheus::render(&status, &problems, &self.dir))
        } else {
            terminal::print(text::render(&status, &self.dir))
        };
        if matches!(self.max_lag, Some(MaxLag::Share(_))) && !has_measurable_bound(&status) {
            terminal::note(
                "no lag was checked: the retention has no bound to take a share of; give --max-lag a duration",
            );
        }
        if self.max_archive_lag.is_some() && status.archive.is_none() {
            terminal::note("no archive's lag was checked: the log has no archive");
        }
        // The verdict stands whether or not anyone read the report.
        if self.check && !problems.is_empty() {
            problems.iter().for_each(terminal::note);
            let count = terminal::counted(problems.len() as u64, "problem");
            return Err(Failure::found(format!("the check failed with {count}")));
        }
        printed
    }
}

fn has_measurable_bound(status: &firmlog::Status) -> bool {
    let policy = status.retention.as_ref().map(|retention| retention.policy);
    policy.is_some_and(|policy| policy.max_age.is_some() || policy.max_bytes.or(policy.max_records).is_some())
}

fn to_json(status: &firmlog::Status, problems: &[String]) -> Value {
    let marks: Map<_, _> =
        status.marks.iter().map(|(source, value)| (source.clone(), json!(value))).collect();
    let mut report = json!({
        "id": status.id.to_string(),
        "format_version": status.format_version,
        "earliest_position": status.earliest_position,
        "next_position": status.next_position,
        "records": records(status),
        "record_bytes": status.record_bytes,
        "disk_bytes": status.disk_bytes,
        "free_bytes": status.free_bytes,
        "segments": status.segments,
        "segment_bytes": status.segment_bytes,
        "oldest_arrival_ns": status.oldest_arrival_ns,
        "newest_arrival_ns": status.newest_arrival_ns,
        "marks": marks,
        "writer_alive": status.writer_alive,
        "writer_pid": status.writer_pid,
        "unproven_records": status.unproven_records,
        "io": { "backend": status.io.backend.to_string(), "reason": status.io.reason, "direct": status.io.direct },
        "damage": status.damage,
        "gaps": super::scrub::ranges_json(&status.gaps),
        "last_scrub_ns": status.last_scrub_ns,
        "now_ns": status.now_ns,
        "segment_age_seconds": report::seconds(status.segment_age),
        "retention": report::retention::json(status),
        "consumers": report::consumer::json(status),
        "archive": report::archive::json(status),
        "former_archive": report::archive::former_json(status),
        "origin": report::archive::origin_json(status),
        "fenced_by": status.fenced_by.map(|id| id.to_string()),
        "problems": problems,
    });
    for (name, value) in report::settings::json(status) {
        report[name] = value;
    }
    report
}

fn records(status: &firmlog::Status) -> u64 {
    status.next_position - status.earliest_position
}
