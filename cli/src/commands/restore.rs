//! `firmlog restore`.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use firmlog::{Archive, RestoreReport, RestoreTo};
use serde_json::json;

use crate::failure::Result;
use crate::report::retention::resume_command;
use crate::terminal::{self, Interrupt, Progress, counted, quoted};
use crate::{archiving, values};

/// Make a new log from an archive
///
/// The new log has its own id, whole batches, the marks as of its end, no consumers, and its retention
/// paused. A restore never writes over a log, and one that fails or is interrupted leaves none.
///
/// S3 is configured by AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ENDPOINT_URL and AWS_ALLOW_HTTP.
#[derive(Args)]
pub struct Restore {
    /// The archive: a directory, or s3://bucket/prefix
    #[arg(value_hint = ValueHint::DirPath)]
    url: String,

    /// The folder for the new log
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// Restore only the batches that lie wholly below this position
    #[arg(long, group = "end", value_name = "POSITION")]
    #[arg(value_parser = values::whole_number, allow_hyphen_values = true)]
    before: Option<u64>,

    /// Restore only what arrived by this time: 2026-03-01T12:00:00Z, 2026-03-01 (in UTC) or "90 min ago"
    #[arg(long, group = "end", value_name = "TIME")]
    #[arg(value_parser = values::instant_ns, allow_hyphen_values = true)]
    until: Option<i64>,

    /// Fence the archive's owner for good, and go on in the same archive; only archived records survive
    #[arg(long, group = "end")]
    take_over: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let report = self.restore(&archiving::open(&self.url)?)?;
        if !self.json {
            return terminal::print(self.describe(&report));
        }
        terminal::print_json(&json!({
            "id": report.id.to_string(),
            "origin_id": report.origin_id.to_string(),
            "earliest_position": report.earliest_position,
            "next_position": report.next_position,
            "took_over": self.take_over,
            "retention_paused": report.retention_paused,
            "marks_lost": report.marks_lost,
            "ids_lost": report.ids_lost,
        }))
    }

    fn restore(&self, archive: &Archive) -> Result<RestoreReport> {
        let whole = if self.take_over { RestoreTo::TakeOver } else { RestoreTo::End };
        let to = self.before.map(RestoreTo::Before).or(self.until.map(RestoreTo::Until)).unwrap_or(whole);
        let (interrupt, mut may_have_fenced) = (Interrupt::catch()?, false);
        let restored = interrupt.during(|| {
            let mut show = Progress::of("restored");
            archive.restore_with(&self.dir, to, |done| {
                // The fence follows the download. To stop behind it would leave no log that may write.
                if self.take_over && done.records == done.total_records && !interrupt.came() {
                    may_have_fenced = true;
                    interrupt.let_work_finish();
                }
                show(done)
            })
        });
        interrupt.end_if_stopped(restored, "nothing was restored").map_err(|failure| match may_have_fenced {
            true => failure.and("the old owner may be fenced already, so run the take-over again"),
            false => failure,
        })
    }

    fn describe(&self, report: &RestoreReport) -> String {
        let (dir, positions) = (quoted(&self.dir), report.earliest_position..report.next_position);
        let lines = [
            Some(format!(
                "Restored {} into {dir}, at positions {positions:?}.",
                counted(positions.end - positions.start, "record")
            )),
            self.before
                .filter(|&before| before > positions.end)
                .map(|before| format!("It ends before position {before}, which lies inside a batch.")),
            Some(format!("The new log is {}, forked from {}.", report.id, report.origin_id)),
            Some(if self.take_over {
                format!("The old owner is fenced: if it still runs, it stops at its next fold. To keep archiving: firmlog archive {dir} --follow")
            } else {
                "It has no archive.".into()
            }),
            report
                .retention_paused
                .then(|| format!("Its retention is paused. To resume it: {}", resume_command(&self.dir))),
            report.marks_lost.then(|| {
                format!(
                    "Changes to its marks were lost to damage, so using a mark fails. To accept values that may \
                     be too low: firmlog repair {dir} --accept-loss {}",
                    positions.start
                )
            }),
            report.ids_lost.then(|| {
                format!(
                    "The archive starts within the id window, so earlier ids are lost, and new ids are refused. To \
                     accept that a retry may be stored twice: firmlog repair {dir} --accept-loss {}",
                    positions.start
                )
            }),
        ];
        lines.into_iter().flatten().map(|line| line + "\n").collect()
    }
}
