//! `firmlog scrub`.

use std::ops::{ControlFlow, Range};
use std::path::PathBuf;

use clap::{Args, ValueHint};
use firmlog::{Error, Log, Mode, Options, ScrubReport};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::terminal::{self, Progress, counted, printable, size};
use crate::values;

/// Verify every stored byte from the drive
///
/// This works beside a running writer, and exits with 1 if it finds damage. With write access, the
/// time and the damage are stored for the status command.
#[derive(Args)]
pub struct Scrub {
    /// The log's folder
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// Read at most this much a second, such as 50MB or 50MB/s
    #[arg(long, value_name = "SIZE", value_parser = bytes_per_second, allow_hyphen_values = true)]
    rate: Option<u64>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Scrub {
    pub fn run(self) -> Result<()> {
        let log = self.open()?;
        let mut progress = Progress::new(false);
        let report = log.scrub_with(self.rate, |done| {
            progress.update(|| format!("checked {} of {}", done.records, amount(&done)));
            ControlFlow::Continue(())
        })?;
        progress.erase();
        let printed = if self.json {
            terminal::print_json(&to_json(&report))
        } else {
            terminal::print(describe(&report))
        };
        match report.damaged.first() {
            _ if report.ok() => printed,
            None => Err(Failure::found("the scrub found damage, though every record can still be read")),
            Some(first) => Err(Failure::found(format!(
                "the scrub found damage; to give the first of it up, use firmlog repair --accept-loss {first:?}"
            ))),
        }
    }

    fn open(&self) -> Result<Log> {
        let read_only =
            |errno| matches!(errno, Some(nix::libc::EACCES | nix::libc::EPERM | nix::libc::EROFS));
        match Options::new().mode(Mode::Maintain).open(&self.dir) {
            Err(error) if read_only(error.errno()) => {
                let log = Options::new().mode(Mode::Read).open(&self.dir)?;
                terminal::note("without write access, this scrub will not show in the log's status");
                Ok(log)
            }
            result => Ok(result?),
        }
    }
}

fn bytes_per_second(text: &str) -> Result<u64, String> {
    let text = text.trim();
    values::size_bytes(text.strip_suffix("/s").or(text.strip_suffix("/S")).unwrap_or(text))
}

fn amount(progress: &firmlog::Progress) -> String {
    format!("{} ({})", counted(progress.total_records, "record"), size(progress.bytes))
}

fn describe(report: &ScrubReport) -> String {
    let lost = report.damaged.iter().map(|positions| positions.end - positions.start).sum();
    let verdict =
        if report.ok() { "no damage".into() } else { format!("{} unreadable", counted(lost, "record")) };
    let findings: String =
        report.findings.iter().map(|finding| printable(&finding.to_string()) + "\n").collect();
    format!("{findings}Checked {}: {verdict}.\n", amount(&report.progress))
}

fn to_json(report: &ScrubReport) -> Value {
    let finding = |finding: &Error| match finding {
        Error::Corrupt { path, positions, cause } => {
            json!({ "path": path.to_string_lossy(), "start": positions.start, "end": positions.end, "cause": cause })
        }
        other => json!({ "cause": other.to_string() }),
    };
    json!({
        "ok": report.ok(),
        "checked_records": report.progress.records,
        "checked_bytes": report.progress.bytes,
        "damaged": ranges_json(&report.damaged),
        "findings": report.findings.iter().map(finding).collect::<Value>(),
    })
}

pub fn ranges_json(ranges: &[Range<u64>]) -> Value {
    ranges.iter().map(|range| json!({ "start": range.start, "end": range.end })).collect()
}
