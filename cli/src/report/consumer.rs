//! Where each consumer and group stands.

use std::path::Path;

use firmlog::{ConsumerStatus, Lag, Status};
use serde_json::{Value, json};

use super::{Row, seconds};
use crate::terminal::{counted, quoted, roughly, size};

pub fn kind(is_group: bool) -> &'static str {
    if is_group { "group" } else { "consumer" }
}

pub fn seek_command(dir: &Path, name: &str, place: impl std::fmt::Display) -> String {
    format!("firmlog consumer seek {} {name} {place}", quoted(dir))
}

pub fn json(status: &Status) -> Value {
    let lag_json = |lag: Lag| {
        json!({
            "records": lag.records,
            "bytes": lag.bytes,
            "seconds": lag.age.as_secs_f64(),
            "lost_records": lag.lost_records,
            "seconds_until_loss": seconds(lag.until_loss),
        })
    };
    let consumer_json = |consumer: &ConsumerStatus| {
        json!({
            "name": consumer.name,
            "group": consumer.is_group,
            "position": consumer.position,
            "hold": consumer.hold,
            "pending": consumer.pending,
            "dead": consumer.dead,
            "ordered": consumer.ordered,
            "max_deliveries": consumer.max_deliveries,
            "lag": consumer.lag.map(lag_json),
        })
    };
    status.consumers.iter().map(consumer_json).collect()
}

pub fn rows(status: &Status, dir: &Path) -> Vec<Row> {
    let mut rows = Vec::new();
    for consumer in &status.consumers {
        let hold = if consumer.hold { ", with a hold" } else { "" };
        let pending =
            if consumer.is_group { format!(", {} pending", consumer.pending) } else { String::new() };
        let rules = describe_rules(consumer.ordered, consumer.max_deliveries);
        let lag = consumer.lag.map_or("damage hides its lag".into(), describe_lag);
        let standing =
            format!("{} at position {}{hold}{rules}{pending}: {lag}", consumer.name, consumer.position);
        rows.push((kind(consumer.is_group), standing));
        rows.extend(loss(consumer, status, dir).map(|loss| ("LOST", loss)));
        if consumer.dead > 0 {
            let (name, dead) = (&consumer.name, counted(consumer.dead, "dead record"));
            rows.push((
                "DEAD",
                format!("{name} has {dead}; to see which: firmlog consumer dead {} {name}", quoted(dir)),
            ));
        }
    }
    rows
}

/// Each of a group's rules, behind a comma.
pub fn describe_rules(ordered: bool, max_deliveries: Option<u32>) -> String {
    let limit = max_deliveries
        .map(|limit| format!(", handing a record out at most {}", counted(limit.into(), "time")));
    format!("{}{}", if ordered { ", ordered by key" } else { "" }, limit.unwrap_or_default())
}

fn describe_lag(lag: Lag) -> String {
    if lag.records == 0 {
        return if lag.lost_records == 0 { "up to date" } else { "nothing left to read" }.into();
    }
    let outlook = match lag.until_loss {
        None => String::new(),
        Some(_) if lag.lost_records > 0 => String::new(),
        Some(time) if time.is_zero() => "; any pass may now remove unread records".into(),
        Some(time) => format!("; may lose records in {}", roughly(time)),
    };
    format!(
        "behind by {}, {}, {}{outlook}",
        counted(lag.records, "record"),
        size(lag.bytes),
        roughly(lag.age)
    )
}

fn loss(consumer: &ConsumerStatus, status: &Status, dir: &Path) -> Option<String> {
    let (name, lost) = (&consumer.name, consumer.lag?.lost_records);
    // A group that has lost only pending records must not seek: it would forget the others.
    let way_on = if consumer.position < status.earliest_position {
        let archived = if status.archive.is_some() && !consumer.is_group {
            "read --archive can get them from the archive; "
        } else {
            ""
        };
        format!("{archived}to accept that: {}", seek_command(dir, name, "earliest"))
    } else {
        format!("to see which: firmlog consumer pending {} {name}", quoted(dir))
    };
    (lost > 0).then(|| format!("{name} lost {} to a trim; {way_on}", counted(lost, "unfinished record")))
}
