//! What a status says about the retention policy.

use std::fmt;
use std::time::Duration;

use crate::Retention;

/// The stored policy, how its passes go, and what it means for the oldest records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetentionStatus {
    /// The policy.
    pub policy: Retention,
    /// A restore has paused it, until it is set again.
    pub paused: bool,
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
    /// When it gets there, or without an interval, from when a call takes it there. `None` if that depends
    /// on appends or consumers. By the writer's clock it can be sooner, where timestamps lie in the future.
    pub next_jump_ns: Option<i64>,
    /// The newest record was past `max_age` by the writer's clock when it arrived. This stays
    /// true once a pass has emptied the log.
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
    /// It has not been archived, or the archive is damaged.
    Archive,
    /// The policy has been paused since a restore.
    Paused,
    /// Nothing: the next pass removes it.
    NextPass,
}

impl fmt::Display for KeptBecause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Active => f.pad("active"),
            Self::WithinBounds => f.pad("within_bounds"),
            Self::Consumer(name) => write!(f, "consumer:{name}"),
            Self::Archive => f.pad("archive"),
            Self::Paused => f.pad("paused"),
            Self::NextPass => f.pad("next_pass"),
        }
    }
}
