//! Judges a [`Status`]: what should wake an operator.

use std::time::Duration;

use crate::policy::between;
use crate::{ConsumerStatus, Retention, Status};

/// A pass counts as overdue after one more interval and this.
const PASS_GRACE: Duration = Duration::from_secs(1);

/// A clock that is set back by less than this, or than the age bound, is not worth a word.
const CLOCK_GRACE: Duration = Duration::from_secs(60);

/// How far behind a consumer may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxLag {
    /// The age of its oldest unfinished record.
    Age(Duration),
    /// This share of any bound of the retention policy; 0.5 is half.
    Share(f64),
}

impl Default for MaxLag {
    fn default() -> Self {
        Self::Share(0.5)
    }
}

impl Status {
    /// Everything that is wrong, in words: known damage, lost records, a consumer past `max_lag`,
    /// a pass that failed or is overdue, an age bound that a step of the clock has put off, and no
    /// scrub within `max_scrub_age`.
    pub fn problems(&self, max_lag: MaxLag, max_scrub_age: Option<Duration>) -> Vec<String> {
        let mut problems = self.damage.clone();
        problems.extend(self.stopped.iter().map(|cause| format!("this handle has stopped: {cause}")));
        let policy = self.retention.as_ref().map(|retention| &retention.policy);
        problems.extend(self.consumers.iter().filter_map(|consumer| lag_problem(consumer, max_lag, policy)));
        if let Some(retention) = &self.retention {
            problems.extend(
                retention.last_error.iter().map(|error| format!("the last retention pass failed: {error}")),
            );
            if let Some((due_ns, interval)) = retention.next_pass_ns.zip(retention.policy.interval)
                && let late = between(due_ns, self.now_ns)
                && late > interval + PASS_GRACE
            {
                let hint = if self.writer_pid.is_none() { ": no writer is there to run it" } else { "" };
                problems.push(format!("the retention pass is overdue by {}{hint}", roughly(late)));
            }
            let ahead = between(self.now_ns, self.newest_arrival_ns.unwrap_or(self.now_ns));
            if retention.policy.max_age.is_some_and(|age| ahead > age.max(CLOCK_GRACE)) {
                problems.push(format!(
                    "the newest record arrived {} ahead of the clock, so it will be kept that much longer",
                    roughly(ahead)
                ));
            }
        }
        match (max_scrub_age, self.last_scrub_ns.map(|scrub_ns| between(scrub_ns, self.now_ns))) {
            (Some(_), None) => problems.push("a scrub is overdue: there has never been one".to_owned()),
            (Some(limit), Some(age)) if age > limit => {
                problems.push(format!("a scrub is overdue: the last was {} ago", roughly(age)))
            }
            _ => {}
        }
        problems
    }
}

fn lag_problem(consumer: &ConsumerStatus, max_lag: MaxLag, policy: Option<&Retention>) -> Option<String> {
    let (name, lag) = (&consumer.name, consumer.lag?);
    let kind = if consumer.is_group { "group" } else { "consumer" };
    if lag.lost_records > 0 {
        return Some(format!("{kind} {name} has lost {} to a trim", counted(lag.lost_records, "record")));
    }
    let behind = match max_lag {
        MaxLag::Age(limit) => {
            (lag.age > limit).then(|| format!("{} behind, more than {}", roughly(lag.age), roughly(limit)))?
        }
        MaxLag::Share(share) => {
            let policy = policy?;
            let measures = [
                (
                    lag.age.as_secs_f64(),
                    policy.max_age.map(|age| age.as_secs_f64()),
                    roughly(lag.age),
                    "max_age",
                ),
                (
                    lag.bytes as f64,
                    policy.max_bytes.map(|bytes| bytes as f64),
                    counted(lag.bytes, "byte"),
                    "max_bytes",
                ),
                (
                    lag.records as f64,
                    policy.max_records.map(|records| records as f64),
                    counted(lag.records, "record"),
                    "max_records",
                ),
            ];
            let (_, _, amount, bound) = measures
                .into_iter()
                .find(|(lag, bound, ..)| bound.is_some_and(|bound| *lag > share * bound))?;
            format!("{amount} behind, more than {:.0}% of the retention's {bound}", share * 100.0)
        }
    };
    Some(format!("{kind} {name} lags: it is {behind}"))
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn roughly(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    let units = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")];
    let (size, unit) = units.into_iter().find(|&(size, _)| seconds >= 2.0 * size).unwrap_or((1.0, "seconds"));
    format!("{:.1} {unit}", seconds / size)
}
