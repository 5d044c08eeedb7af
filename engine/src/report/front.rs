//! Explains the front of the log: why its oldest records are still there, and when they will go.

use std::fmt;
use std::time::Duration;

use crate::format::policy::StoredPolicy;
use crate::policy::{between, nanoseconds};
use crate::read::catalog::Catalog;
use crate::read::view::View;
use crate::retention::eligible::{self, Floors, eligible_end, retention_time_ns};
use crate::retention::pass;
use crate::{Clock, LimitedBy, Result, Retention};

/// The stored policy, how its passes go, and what it means for the oldest records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetentionStatus {
    /// The policy.
    pub policy: Retention,
    /// When it was last applied.
    pub last_pass_ns: Option<i64>,
    /// Why that pass failed, if it did.
    pub last_error: Option<String>,
    /// When the writer should apply it next. It is in the past if no writer is there to do so.
    pub next_pass_ns: Option<i64>,
    /// How far back records can be relied on: `max_age`, or less while a size bound cuts deeper.
    pub window: Option<Duration>,
    /// Why the oldest segment is still there. `None` if the log is empty, or damage hides the reason.
    pub kept_because: Option<KeptBecause>,
    /// Where the earliest position goes next, as far as the records so far decide that.
    pub next_earliest_position: Option<u64>,
    /// When it gets there. `None` if that depends on appends, consumers or a call.
    pub next_jump_ns: Option<i64>,
    /// The newest record was past `max_age` by the writer's clock when it arrived.
    pub expires_on_arrival: bool,
}

/// Why the oldest segment, or under an exact policy the oldest record, is still there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeptBecause {
    /// It is the active segment.
    Active,
    /// Its youngest record is not yet past any bound.
    WithinBounds,
    /// This consumer or group holds it.
    Consumer(String),
    /// Nothing: the next pass removes it.
    NextPass,
}

impl fmt::Display for KeptBecause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Active => f.pad("active"),
            Self::WithinBounds => f.pad("within_bounds"),
            Self::Consumer(name) => write!(f, "consumer:{name}"),
            Self::NextPass => f.pad("next_pass"),
        }
    }
}

impl RetentionStatus {
    pub(super) fn new(stored: &StoredPolicy, now_ns: i64) -> Self {
        Self {
            policy: stored.policy,
            last_pass_ns: stored.last_pass_ns,
            last_error: Some(stored.last_error.clone()).filter(|error| !error.is_empty()),
            next_pass_ns: stored.next_pass_ns(now_ns),
            window: stored.policy.max_age,
            kept_because: None,
            next_earliest_position: None,
            next_jump_ns: None,
            expires_on_arrival: false,
        }
    }

    /// Fills in what takes reading the log.
    pub(super) fn explain(
        &mut self,
        catalog: &Catalog,
        view: &View,
        floors: &Floors,
        now_ns: i64,
    ) -> Result<()> {
        let policy = self.policy;
        if view.earliest_position() >= view.next_position {
            return Ok(());
        }
        if let Some(age) = policy.max_age {
            let newest = catalog.tally_near(view, view.next_position - 1)?;
            let lateness =
                between(retention_time_ns(catalog, view, &newest, policy.clock)?, newest.arrival_ns);
            self.expires_on_arrival = lateness > age;
        }
        let by_size = Retention { max_age: None, consumed: false, ..policy };
        let size_end = eligible_end(catalog, view, 0, &by_size, floors)?;
        let over_count = policy.max_records.is_some_and(|records| view.next_position > records);
        let over_bytes = policy.max_bytes.is_some_and(|bytes| view.end().record_bytes > bytes);
        if over_count || over_bytes {
            let reach = between(catalog.tally_near(view, size_end)?.arrival_ns, now_ns);
            self.window = Some(self.window.map_or(reach, |age| age.min(reach)));
        }

        let eligible_end = eligible_end(catalog, view, size_end, &policy, floors)?;
        let report = eligible::cut(catalog, view, eligible_end, policy.exact, floors)?.report;
        if report.removed_records > 0 {
            self.kept_because = Some(KeptBecause::NextPass);
            self.next_earliest_position = Some(report.earliest_position);
            self.next_jump_ns = self.next_pass_ns.map(|due_ns| due_ns.max(now_ns));
            return Ok(());
        }
        self.explain_waiting(catalog, view, eligible_end, report.limited_by, now_ns)
    }

    /// No pass would remove anything now.
    fn explain_waiting(
        &mut self,
        catalog: &Catalog,
        view: &View,
        eligible_end: u64,
        limit: Option<LimitedBy>,
        now_ns: i64,
    ) -> Result<()> {
        let (policy, earliest_position) = (self.policy, view.earliest_position());
        let (end, youngest_ns) = if policy.exact {
            let oldest = catalog.tally_near(view, earliest_position)?;
            (earliest_position + 1, retention_time_ns(catalog, view, &oldest, policy.clock)?)
        } else {
            let commit = catalog.segment_at(view, earliest_position)?.commit;
            let latest_ns = commit.index.entries.iter().map(|entry| entry.latest_writer_ns).max();
            let capped_ns = latest_ns.filter(|_| policy.clock == Clock::Writer).unwrap_or(i64::MAX);
            (commit.end.position.min(view.next_position), capped_ns.min(commit.end.arrival_ns))
        };
        let is_active = !policy.exact && earliest_position >= view.control().sealed_end();
        self.next_earliest_position = Some(end);
        self.kept_because = Some(match limit {
            Some(LimitedBy::Consumer(name)) if eligible_end >= end => KeptBecause::Consumer(name),
            _ if is_active => KeptBecause::Active,
            _ => KeptBecause::WithinBounds,
        });
        if matches!(self.kept_because, Some(KeptBecause::Consumer(_))) {
            return Ok(());
        }
        let expiry_ns = match eligible_end >= end {
            true => Some(now_ns),
            false => policy.max_age.map(|age| youngest_ns.saturating_add(nanoseconds(age))),
        };
        let sealed_ns =
            if is_active { pass::roll_time(catalog, view)?.map(|(_, due_ns)| due_ns) } else { Some(now_ns) };
        self.next_jump_ns = expiry_ns
            .zip(sealed_ns)
            .and_then(|(expiry_ns, sealed_ns)| self.first_pass_from(expiry_ns.max(sealed_ns)));
        Ok(())
    }

    fn first_pass_from(&self, when_ns: i64) -> Option<i64> {
        let (next_ns, interval_ns) = (self.next_pass_ns?, nanoseconds(self.policy.interval?) as u64);
        let wait_ns = (between(next_ns, when_ns).as_nanos() as u64).next_multiple_of(interval_ns);
        Some(next_ns.saturating_add_unsigned(wait_ns))
    }
}
