//! A retention policy.

use std::time::Duration;

use crate::{Clock, Error, Result, limits};

/// What a log keeps, stored in the log by [`Log::set_retention`](crate::Log::set_retention).
/// Going past any one bound makes a record eligible for removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Retention {
    /// How often the writer applies the policy. `None`: only [`Log::apply_retention`](crate::Log::apply_retention) does.
    pub interval: Option<Duration>,
    /// Older records are eligible.
    pub max_age: Option<Duration>,
    /// All but the newest records whose own lengths add up to at most this are eligible.
    pub max_bytes: Option<u64>,
    /// All but this many of the newest records are eligible.
    pub max_records: Option<u64>,
    /// Records that every consumer and group has finished are eligible. With none of those, no record is.
    pub consumed: bool,
    /// The clock for `max_age`. A writer's timestamp counts as no later than the record's arrival.
    pub clock: Clock,
    /// Removes every eligible record, not just whole segments of them.
    pub exact: bool,
}

impl Retention {
    /// A policy with this cadence that still needs a bound.
    pub fn new(interval: Option<Duration>) -> Self {
        let clock = Clock::Arrival;
        Self {
            interval,
            max_age: None,
            max_bytes: None,
            max_records: None,
            consumed: false,
            clock,
            exact: false,
        }
    }

    pub(crate) fn has_bound(&self) -> bool {
        self.max_age.is_some() || self.max_bytes.is_some() || self.max_records.is_some() || self.consumed
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !self.has_bound() {
            let complaint = "a retention policy needs a bound: max_age, max_bytes, max_records or consumed";
            return Err(Error::InvalidArgument(complaint.to_owned()));
        }
        check_duration("the interval", self.interval, limits::MIN_PERIOD)?;
        check_duration("max_age", self.max_age, Duration::ZERO)
    }
}

pub(crate) fn check_duration(what: &str, duration: Option<Duration>, least: Duration) -> Result<()> {
    match duration.filter(|duration| !(least..=limits::MAX_DURATION).contains(duration)) {
        Some(duration) => Err(Error::InvalidArgument(format!(
            "{what} is {duration:?}; it must lie between {least:?} and 200 years"
        ))),
        None => Ok(()),
    }
}

pub(crate) fn nanoseconds(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}

/// The time from `earlier_ns` to `later_ns`, or zero if they are the other way round.
pub(crate) fn between(earlier_ns: i64, later_ns: i64) -> Duration {
    Duration::from_nanos(later_ns.saturating_sub(earlier_ns).max(0) as u64)
}
