//! A group's pending records: `firmlog consumer pending` and `ack`.

use firmlog::{ConsumerOptions, Pending};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Target;
use crate::failure::{Failure, Result};
use crate::terminal::{self, counted, quoted, relative};

pub fn list(target: &Target) -> Result<()> {
    let log = super::open(&target.dir)?;
    let pending = log.group(&target.name, ConsumerOptions::new().create(false))?.pending()?;
    let printed = if target.json {
        terminal::print_json(&pending.iter().map(to_json).collect::<Value>())
    } else {
        let now_ns = Timestamp::now().as_nanosecond() as i64;
        terminal::print(pending.iter().map(|record| describe(record, now_ns)).collect::<String>())
    };
    match pending.iter().filter(|record| record.lost).count() {
        0 => printed,
        lost => Err(Failure::found(format!(
            "group {name} lost {} to a trim; to accept that: firmlog consumer ack {} {name} POSITION...",
            counted(lost as u64, "pending record"),
            quoted(&target.dir),
            name = target.name,
        ))),
    }
}

pub fn ack(target: &Target, positions: &[u64]) -> Result<()> {
    let log = super::open(&target.dir)?;
    let acknowledged = log.group(&target.name, ConsumerOptions::new().create(false))?.ack(positions)?;
    target.print(
        format!("Acknowledged {}.", counted(acknowledged as u64, "pending record")),
        &json!({"name": target.name, "acknowledged": acknowledged}),
    )
}

fn to_json(record: &Pending) -> Value {
    json!({
        "position": record.position,
        "worker": record.worker,
        "deliveries": record.deliveries,
        "expires_ns": record.expires_ns,
        "lost": record.lost,
    })
}

fn describe(record: &Pending, now_ns: i64) -> String {
    format!(
        "position {}: claimed by {}, handed out {}, the lease {} {}{}\n",
        record.position,
        terminal::printable(&record.worker),
        counted(record.deliveries.into(), "time"),
        if record.expires_ns > now_ns { "ends" } else { "ended" },
        relative(record.expires_ns, now_ns),
        if record.lost { "; LOST to a trim" } else { "" },
    )
}
