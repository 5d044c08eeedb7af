//! From what the witness heard and what the folder holds to a verdict, without any I/O.

use std::cmp::Reverse;
use std::collections::HashMap;

use rangemap::RangeSet;

use super::report::{Report, Verdict, list};
use crate::commands::plug::site::Site;
use crate::commands::plug::survey::Survey;
use crate::commands::plug::testimony::{Runs, Testimony, count};
use crate::terminal::counted;

/// What the folder holds.
pub enum Found {
    Log(Box<Survey>),
    /// A log that is too damaged to open.
    Wreck(String),
    Nothing,
}

pub fn judge(testimony: &Testimony, found: &Found, site: Site) -> Report {
    let mut case = Case::default();
    case.weigh_testimony(testimony, site);
    match found {
        Found::Log(survey) => case.weigh_log(testimony, survey, site),
        Found::Wreck(finding) => case.find(Verdict::Corrupt, finding),
        Found::Nothing => testimony.logs.iter().for_each(|(&id, runs)| case.weigh_absence(id, runs, site)),
    }
    case.close()
}

#[derive(Default)]
struct Case {
    report: Report,
    findings: Vec<(Verdict, String)>,
}

impl Case {
    fn find(&mut self, verdict: Verdict, finding: impl Into<String>) {
        self.findings.push((verdict, finding.into()));
    }

    fn doubt(&mut self, finding: impl Into<String>) {
        self.find(Verdict::Inconclusive, finding);
    }

    fn lose(&mut self, positions: &RangeSet<u64>, how: &str) {
        if !positions.is_empty() {
            let (records, ranges) = (count(positions), Vec::from_iter(positions.iter().cloned()));
            let what = counted(records, "acknowledged record");
            self.find(Verdict::Lost, format!("{what} at positions {}: {how}", list(&ranges)));
            self.report.lost_records = self.report.lost_records.saturating_add(records);
            self.report.lost_positions.extend(ranges);
        }
    }

    fn weigh_testimony(&mut self, testimony: &Testimony, site: Site) {
        let acknowledged = testimony.accounts().map(|account| count(&account.acknowledged));
        self.report.acknowledged_records = acknowledged.fold(0, u64::saturating_add);
        self.report.broken_lines = testimony.broken_lines;
        let powers: Vec<_> =
            testimony.accounts().filter_map(|account| Some(account.start?.site.power)).collect();
        self.report.restarted = !powers.is_empty() && !powers.contains(&site.power);
        if self.report.acknowledged_records == 0 {
            self.doubt(
                "the witness has no acknowledgements; keep what plug write prints, on another machine",
            );
        } else if testimony.broken_lines > testimony.accounts().count() as u64 {
            // A cut breaks one line of a run at most.
            let lines = testimony.broken_lines;
            self.doubt(format!(
                "{lines} lines are broken, too many for the cuts; keep standard error out of the file"
            ));
        }
    }

    fn weigh_log(&mut self, testimony: &Testimony, survey: &Survey, site: Site) {
        let status = &survey.status;
        let id = u128::from_be_bytes(status.id.0);
        self.report.ended_in_order = survey.ended_in_order();
        self.report.damaged_positions = survey.damaged.iter().cloned().collect();
        survey.findings.iter().for_each(|finding| self.find(Verdict::Corrupt, finding));
        if status.writer_alive {
            let writer = crate::report::process(status.writer_pid);
            self.doubt(format!("{writer} is still writing, so the power was not cut"));
        }
        let Some(runs) = testimony.logs.get(&id) else {
            if let Some(other) = testimony.logs.keys().next() {
                self.doubt(format!("the acknowledgements are another log's: {other:032x}, not {id:032x}"));
            }
            return;
        };
        self.compare(runs, survey);
        // A writer that finds its log gone starts a new one.
        for (&other, runs) in testimony.logs.iter().filter(|(other, _)| **other != id) {
            self.weigh_absence(other, runs, site);
        }
    }

    fn weigh_absence(&mut self, id: u128, runs: &Runs, site: Site) {
        if runs.values().any(|account| account.start.is_some_and(|start| start.site.place == site.place)) {
            let all = runs.values().flat_map(|account| account.acknowledged.iter().cloned()).collect();
            self.lose(&all, &format!("the whole log {id:032x} has vanished"));
        } else {
            self.report.misplaced = true;
            self.doubt(format!(
                "the log {id:032x} is not here, and nothing shows that it was written here; \
                 check the path, and that the drive is mounted"
            ));
        }
    }

    /// A position counts only if the run that acknowledged it also wrote the record that is there now.
    fn compare(&mut self, runs: &Runs, survey: &Survey) {
        let status = &survey.status;
        let trimmed = span(0, status.earliest_position);
        let unproven = span(status.next_position, status.next_position + status.unproven_records);
        let mut lost = lost_by_testimony(runs);
        let (mut out_of_reach, mut unvouched) = (0, 0);
        let successors = successors(runs);
        for (run, account) in runs {
            let mut missing = account.acknowledged.clone();
            for range in account.acknowledged.iter() {
                let own = survey.intact.overlapping(range).filter(|(_, writer)| *writer == run);
                own.for_each(|(intact, _)| missing.remove(intact.clone()));
            }
            self.report.verified_records += count(&account.acknowledged) - count(&missing);
            self.report.trimmed_records += count(&(&missing & &trimmed));
            out_of_reach += count(&(&missing & &unproven));
            for excused in trimmed.iter().chain(unproven.iter()).chain(survey.damaged.iter()) {
                missing.remove(excused.clone());
            }
            lost.extend(missing);
            let end_is_trimmed =
                account.acknowledged.last().is_some_and(|last| last.end <= status.earliest_position);
            unvouched += u64::from(end_is_trimmed && !successors.contains_key(run));
        }
        self.lose(&lost, "missing, or replaced by later records");
        if out_of_reach > 0 {
            self.doubt("the last records need recovery; run this as a user who may write to the log");
        }
        if self.report.trimmed_records > 0 && status.earliest_position > survey.own_trim() {
            self.doubt("acknowledged records were trimmed by something other than plug write");
        } else if unvouched > 0 {
            let runs = counted(unvouched, "run");
            self.doubt(format!(
                "the end of {runs} was trimmed, and the witness missed the start of the next"
            ));
        }
    }

    fn close(mut self) -> Report {
        self.findings.sort_by_key(|finding| Reverse(finding.0));
        let verdict = self.findings.first().map_or(Verdict::NothingLost, |finding| finding.0);
        Report {
            verdict,
            findings: self.findings.into_iter().map(|finding| finding.1).collect(),
            ..self.report
        }
    }
}

/// Losses that show in the testimony alone, and so outlast any trim: a position that was acknowledged
/// twice, or that a later run did not find.
fn lost_by_testimony(runs: &Runs) -> RangeSet<u64> {
    let (mut lost, mut seen) = (RangeSet::new(), RangeSet::<u64>::new());
    let successors = successors(runs);
    for (run, account) in runs {
        lost.extend(seen.intersection(&account.acknowledged));
        seen.extend(account.acknowledged.iter().cloned());
        if let Some(&survived_until) = successors.get(run) {
            lost.extend(account.acknowledged.intersection(&span(survived_until, u64::MAX)));
        }
    }
    lost
}

/// Where the log ended when a later run found it ending in a given run's records.
fn successors(runs: &Runs) -> HashMap<u64, u64> {
    let mut ends = HashMap::new();
    for start in runs.values().filter_map(|account| account.start) {
        let end = ends.entry(start.after).or_insert(u64::MAX);
        *end = start.next_position.min(*end);
    }
    ends
}

fn span(start: u64, end: u64) -> RangeSet<u64> {
    (start < end).then_some(start..end).into_iter().collect()
}
