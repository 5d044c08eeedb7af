//! The stored policy, and the front of the log explained.

use std::path::Path;
use std::time::Duration;

use firmlog::{Clock, KeptBecause, Retention, RetentionStatus, Status};
use serde_json::{Value, json};

use super::{Row, seconds};
use crate::terminal::{counted, duration, instant, quoted, relative, roughly, size};

pub const EXPIRES_ON_ARRIVAL: &str = "records expire as they land: the newest one's timestamp was past the \
    maximum age when it arrived; to keep a backfill, set the retention with --clock arrival";

pub fn resume_command(dir: &Path) -> String {
    format!("firmlog retention resume {}", quoted(dir))
}

pub fn json(status: &Status) -> Value {
    let Some(retention) = &status.retention else { return Value::Null };
    let policy = &retention.policy;
    json!({
        "interval_seconds": seconds(policy.interval),
        "max_age_seconds": seconds(policy.max_age),
        "max_bytes": policy.max_bytes,
        "max_records": policy.max_records,
        "consumed": policy.consumed,
        "clock": policy.clock.to_string(),
        "exact": policy.exact,
        "paused": retention.paused,
        "last_pass_ns": retention.last_pass_ns,
        "last_error": retention.last_error,
        "next_pass_ns": retention.next_pass_ns,
        "window_seconds": seconds(retention.window),
        "kept_because": retention.kept_because.as_ref().map(ToString::to_string),
        "next_earliest_position": retention.next_earliest_position,
        "next_jump_ns": retention.next_jump_ns,
        "expires_on_arrival": retention.expires_on_arrival,
    })
}

pub fn rows(status: &Status, dir: &Path) -> Vec<Row> {
    let segment_age = status.segment_age.map(|age| ("segment age", duration(age)));
    let Some(retention) = &status.retention else {
        let none = ("retention", "none: every record stays until it is trimmed".into());
        return [none].into_iter().chain(segment_age).collect();
    };
    let front = Front { status, retention, apply: format!("firmlog retention apply {}", quoted(dir)) };
    let oldest = if retention.policy.exact { "oldest record" } else { "oldest segment" };
    let passes = match retention.paused {
        true => format!("PAUSED since the restore; to resume them: {}", resume_command(dir)),
        false => front.passes(),
    };
    let rows = [
        Some(("retention", describe(&retention.policy))),
        segment_age,
        Some(("passes", passes)),
        Some(("last pass", front.last_pass())),
        Some(("reliable window", front.window())),
        front.overstay().map(|overstay| ("past the bound", overstay)),
        retention.kept_because.as_ref().map(|reason| (oldest, front.reason(reason))),
        front.jump().map(|jump| ("next jump", jump)),
        retention.expires_on_arrival.then(|| ("WARNING", EXPIRES_ON_ARRIVAL.into())),
    ];
    rows.into_iter().flatten().collect()
}

fn describe(policy: &Retention) -> String {
    let clock = if policy.clock == Clock::Writer { "by the writer's timestamps" } else { "by arrival" };
    let bounds = [
        policy.max_age.map(|age| format!("older than {} {clock}", duration(age))),
        policy.max_bytes.map(|bytes| format!("beyond the newest {}", size(bytes))),
        policy.max_records.map(|records| format!("beyond the newest {}", counted(records, "record"))),
        policy.consumed.then(|| "finished by every consumer".into()),
    ];
    let bounds: Vec<_> = bounds.into_iter().flatten().collect();
    let grain = if policy.exact { "record by record" } else { "in whole segments" };
    format!("removes what is {}, {grain}", bounds.join(" or "))
}

struct Front<'a> {
    status: &'a Status,
    retention: &'a RetentionStatus,
    /// The command that runs a pass.
    apply: String,
}

impl Front<'_> {
    /// Whether passes come by themselves.
    fn is_tended(&self) -> bool {
        self.retention.policy.interval.is_some()
            && (self.status.writer_alive || !self.status.duties.is_empty())
    }

    fn oldest_age(&self) -> Duration {
        let age_ns = self.status.oldest_arrival_ns.map_or(0, |ns| self.status.now_ns.saturating_sub(ns));
        Duration::from_nanos(age_ns.try_into().unwrap_or(0))
    }

    /// Says that records older than the bound are no mistake, just before the reason for them.
    fn overstay(&self) -> Option<String> {
        let (age, bound) = (self.oldest_age(), self.retention.policy.max_age?);
        (age > bound && !self.retention.paused)
            .then(|| format!("the oldest record is {} old: it may go, and is still readable", roughly(age)))
    }

    fn passes(&self) -> String {
        let (apply, now_ns) = (&self.apply, self.status.now_ns);
        let Some((interval, due_ns)) = self.retention.policy.interval.zip(self.retention.next_pass_ns) else {
            return format!("manual; to run one: {apply}");
        };
        let cadence = format!("every {}", duration(interval));
        if self.is_tended() {
            let tense = if due_ns > now_ns { "is" } else { "was" };
            format!("{cadence}; the next {tense} due {}", relative(due_ns, now_ns))
        } else {
            format!("{cadence}, but no writer is there to run them; to run one: {apply}")
        }
    }

    fn last_pass(&self) -> String {
        let when = self.retention.last_pass_ns.map(|ns| instant(ns, self.status.now_ns));
        let failure = self.retention.last_error.as_ref().map(|error| format!(" FAILED: {error}"));
        when.unwrap_or("never".into()) + &failure.unwrap_or_default()
    }

    fn window(&self) -> String {
        let policy = &self.retention.policy;
        if self.retention.paused {
            return "all records, until the passes are resumed".into();
        }
        let span = match self.retention.window {
            Some(window) if Some(window) == policy.max_age => format!("the last {}", duration(window)),
            Some(window) => format!("the last {}, which is what the size bound now holds", roughly(window)),
            None if policy.max_bytes.or(policy.max_records).is_some() => {
                "all records, until a size bound is reached".into()
            }
            None => "all records".into(),
        };
        let dated = policy.clock == Clock::Writer && policy.max_age.is_some();
        let clock = if dated { ", less records with older timestamps" } else { "" };
        let consumed = if policy.consumed { ", less what every consumer has finished" } else { "" };
        format!("{span}{clock}{consumed}")
    }

    fn reason(&self, reason: &KeptBecause) -> String {
        let policy = &self.retention.policy;
        match reason {
            KeptBecause::Active => match self.status.segment_age {
                Some(age) if self.oldest_age() >= age => {
                    "stays because it is the active one; it is past the segment age, so the next pass seals it".into()
                }
                Some(age) => format!(
                    "stays because it is the active one, until it is full or its first record is {} old",
                    duration(age)
                ),
                None => "stays because it is the active one, until it is full".into(),
            },
            KeptBecause::WithinBounds => {
                let record = if policy.exact { "it" } else { "its youngest record" };
                let is_age_alone = policy.max_bytes.or(policy.max_records).is_none() && !policy.consumed;
                match policy.max_age.filter(|_| is_age_alone) {
                    Some(age) => format!("stays because {record} is not yet {} old", duration(age)),
                    None => format!("stays because {record} is not yet past any bound"),
                }
            }
            KeptBecause::Consumer(name) => format!("stays because consumer {name} holds it"),
            KeptBecause::Archive if self.status.archive.as_ref().is_some_and(|archive| archive.damage.is_some()) => {
                "stays because the archive is damaged".into()
            }
            KeptBecause::Archive => "stays because it has not been archived".into(),
            KeptBecause::Paused => "stays because the passes are paused".into(),
            KeptBecause::NextPass => "may go, and only waits for the next pass".into(),
            other => format!("stays because of {other}"),
        }
    }

    fn jump(&self) -> Option<String> {
        let (position, now_ns) = (self.retention.next_earliest_position?, self.status.now_ns);
        let reason = self.retention.kept_because.as_ref()?;
        let when = match (reason, self.retention.next_jump_ns) {
            (KeptBecause::Consumer(name), _) => format!("at the first pass after {name} has moved on"),
            (KeptBecause::Archive, _) => "at the first pass once the archive has those records".into(),
            (_, Some(ns)) if ns > now_ns && self.is_tended() => format!("at {}", instant(ns, now_ns)),
            (_, Some(ns)) if ns > now_ns => format!("at the first pass from {}", instant(ns, now_ns)),
            (KeptBecause::NextPass, _) | (_, Some(_)) => "at the next pass".into(),
            (KeptBecause::Active, None) => {
                "at the first pass once those records are sealed and past a bound".into()
            }
            (_, None) => "at the first pass once those records are past a bound".into(),
        };
        let growing = if *reason == KeptBecause::Active { " or beyond" } else { "" };
        Some(format!("from position {} to {position}{growing}, {when}", self.status.earliest_position))
    }
}
