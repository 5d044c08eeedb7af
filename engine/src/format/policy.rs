//! The retention policy as the control file stores it, with the outcome of its last pass.

use std::time::Duration;

use super::fields::Fields;
use crate::{Clock, Retention};

/// Stands for a setting that is absent.
const UNSET: u64 = u64::MAX;
const ERROR_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredPolicy {
    pub policy: Retention,
    pub set_ns: i64,
    pub last_pass_ns: Option<i64>,
    /// The newest record that any pass has seen was past the age bound as it arrived.
    pub expired_on_arrival: bool,
    /// Why the last pass failed. Empty if it did not.
    pub last_error: String,
}

impl StoredPolicy {
    pub fn new(policy: Retention, set_ns: i64) -> Self {
        Self { policy, set_ns, last_pass_ns: None, expired_on_arrival: false, last_error: String::new() }
    }

    /// When the writer should run the next pass. A clock that has stepped back delays none.
    pub fn next_pass_ns(&self, now_ns: i64) -> Option<i64> {
        let last_ns = self.last_pass_ns.unwrap_or(self.set_ns);
        let interval_ns = crate::policy::nanoseconds(self.policy.interval?);
        Some(if last_ns > now_ns { now_ns } else { last_ns.saturating_add(interval_ns) })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let policy = &self.policy;
        encode_duration(policy.interval, out);
        encode_duration(policy.max_age, out);
        for bound in [policy.max_bytes, policy.max_records] {
            out.extend(bound.map_or(UNSET, |bound| bound.min(UNSET - 1)).to_le_bytes());
        }
        out.extend([policy.consumed, policy.clock == Clock::Writer, policy.exact].map(u8::from));
        out.extend(self.set_ns.to_le_bytes());
        out.extend(self.last_pass_ns.unwrap_or(crate::NO_TIMESTAMP).to_le_bytes());
        out.push(self.expired_on_arrival.into());
        let error = &self.last_error.as_bytes()[..self.last_error.len().min(ERROR_BYTES)];
        out.extend((error.len() as u16).to_le_bytes());
        out.extend_from_slice(error);
    }

    pub fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let policy = Retention {
            interval: decode_duration(fields)?,
            max_age: decode_duration(fields)?,
            max_bytes: decode_setting(fields)?,
            max_records: decode_setting(fields)?,
            consumed: fields.flag()?,
            clock: if fields.flag()? { Clock::Writer } else { Clock::Arrival },
            exact: fields.flag()?,
        };
        let (set_ns, last_pass_ns, expired_on_arrival) = (fields.i64()?, fields.time()?, fields.flag()?);
        let error_bytes = fields.u16()?;
        let last_error = String::from_utf8_lossy(fields.bytes(error_bytes.into())?).into_owned();
        policy.check().is_ok().then_some(Self {
            policy,
            set_ns,
            last_pass_ns,
            expired_on_arrival,
            last_error,
        })
    }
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
