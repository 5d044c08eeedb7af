//! The retention policy as the control file stores it, with the outcome of its last pass.

use std::time::Duration;

use super::fields::{Fields, encode_text};
use crate::{Clock, Retention};

/// Stands for a setting that is absent.
const UNSET: u64 = u64::MAX;
pub const ERROR_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredPolicy {
    pub policy: Retention,
    /// A restore has put it off until it is set again.
    pub paused: bool,
    pub set_ns: i64,
    pub last_pass_ns: Option<i64>,
    /// The newest record that any pass has seen was past the age bound as it arrived.
    pub expired_on_arrival: bool,
    /// Why the last pass failed. Empty if it did not.
    pub last_error: String,
}

impl StoredPolicy {
    pub fn new(policy: Retention, set_ns: i64) -> Self {
        let last_error = String::new();
        Self { policy, paused: false, set_ns, last_pass_ns: None, expired_on_arrival: false, last_error }
    }

    /// When the writer should run the next pass. A clock that has stepped back delays none.
    pub fn next_pass_ns(&self, now_ns: i64) -> Option<i64> {
        let last_ns = self.last_pass_ns.unwrap_or(self.set_ns);
        let interval_ns = crate::policy::nanoseconds(self.policy.interval.filter(|_| !self.paused)?);
        Some(if last_ns > now_ns { now_ns } else { last_ns.saturating_add(interval_ns) })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        encode_retention(&self.policy, out);
        out.push(self.paused.into());
        out.extend(self.set_ns.to_le_bytes());
        out.extend(self.last_pass_ns.unwrap_or(crate::NO_TIMESTAMP).to_le_bytes());
        out.push(self.expired_on_arrival.into());
        encode_text(&self.last_error, ERROR_BYTES, out);
    }

    pub fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            policy: decode_retention(fields)?,
            paused: fields.flag()?,
            set_ns: fields.i64()?,
            last_pass_ns: fields.time()?,
            expired_on_arrival: fields.flag()?,
            last_error: fields.text(ERROR_BYTES)?,
        })
    }
}

pub fn encode_retention(policy: &Retention, out: &mut Vec<u8>) {
    encode_duration(policy.interval, out);
    encode_duration(policy.max_age, out);
    for bound in [policy.max_bytes, policy.max_records] {
        out.extend(bound.map_or(UNSET, |bound| bound.min(UNSET - 1)).to_le_bytes());
    }
    out.extend([policy.consumed, policy.clock == Clock::Writer, policy.exact].map(u8::from));
}

pub fn decode_retention(fields: &mut Fields<'_>) -> Option<Retention> {
    let policy = Retention {
        interval: decode_duration(fields)?,
        max_age: decode_duration(fields)?,
        max_bytes: decode_setting(fields)?,
        max_records: decode_setting(fields)?,
        consumed: fields.flag()?,
        clock: if fields.flag()? { Clock::Writer } else { Clock::Arrival },
        exact: fields.flag()?,
    };
    policy.check().is_ok().then_some(policy)
}

pub fn encode_duration(duration: Option<Duration>, out: &mut Vec<u8>) {
    out.extend(duration.map_or(UNSET, |duration| duration.as_nanos() as u64).to_le_bytes());
}

pub fn decode_duration(fields: &mut Fields<'_>) -> Option<Option<Duration>> {
    Some(decode_setting(fields)?.map(Duration::from_nanos))
}

fn decode_setting(fields: &mut Fields<'_>) -> Option<Option<u64>> {
    Some(Some(fields.u64()?).filter(|&value| value != UNSET))
}
