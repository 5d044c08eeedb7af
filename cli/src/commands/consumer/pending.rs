//! A group's pending and dead records: `firmlog consumer pending`, `dead`, `ack`, `nack` and `requeue`.

use std::time::Duration;

use firmlog::{ConsumerOptions, Group, Pending};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Records, Target};
use crate::failure::{Failure, Result};
use crate::terminal::{self, counted, quoted, relative};

pub fn list(target: &Target) -> Result<()> {
    print_list(target, "pending record", &with_group(target, Group::pending)?)
}

pub fn list_dead(target: &Target) -> Result<()> {
    print_list(target, "dead record", &with_group(target, Group::dead)?)
}

pub fn ack(Records { target, positions }: &Records) -> Result<()> {
    let count = with_group(target, |group| group.ack(positions))?;
    let text = format!("Acknowledged {}.", counted(count as u64, "pending record"));
    target.print(text, &json!({"name": target.name, "acknowledged": count}))
}

pub fn nack(Records { target, positions }: &Records, delay: Duration) -> Result<()> {
    let count = with_group(target, |group| group.nack(positions, delay))?;
    let text = format!("Took back {}.", counted(count as u64, "pending record"));
    target.print(text, &json!({"name": target.name, "nacked": count}))
}

pub fn requeue(Records { target, positions }: &Records) -> Result<()> {
    let count = with_group(target, |group| group.requeue(positions))?;
    let text = format!("Requeued {}.", counted(count as u64, "dead record"));
    target.print(text, &json!({"name": target.name, "requeued": count}))
}

fn with_group<T>(target: &Target, call: impl FnOnce(&Group) -> firmlog::Result<T>) -> Result<T> {
    let log = super::open(&target.dir)?;
    Ok(call(&log.group(&target.name, ConsumerOptions::new().create(false))?)?)
}

fn print_list(target: &Target, noun: &str, records: &[Pending]) -> Result<()> {
    let printed = if target.json {
        terminal::print_json(&records.iter().map(to_json).collect::<Value>())
    } else {
        let now_ns = Timestamp::now().as_nanosecond() as i64;
        terminal::print(records.iter().map(|record| describe(record, now_ns)).collect::<String>())
    };
    match records.iter().filter(|record| record.lost).count() {
        0 => printed,
        lost => Err(Failure::found(format!(
            "group {name} lost {} to a trim; to accept that: firmlog consumer ack {} {name} POSITION...",
            counted(lost as u64, noun),
            quoted(&target.dir),
            name = target.name,
        ))),
    }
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
