//! The status of an archive without its log.

use firmlog::ArchiveSummary;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::terminal::{self, counted, size};

pub fn text(summary: &ArchiveSummary) -> String {
    let now_ns = now_ns();
    let time = |ns| terminal::exact_instant(ns, now_ns);
    let mut rows = vec![
        ("archive", summary.url.clone()),
        ("belongs to log", summary.id.to_string()),
        ("earliest position", summary.earliest_position.to_string()),
        ("next position", summary.next_position.to_string()),
        ("records", records(summary).to_string()),
        ("stored", format!("{}, {}", size(summary.bytes), counted(summary.objects, "object"))),
    ];
    rows.extend(summary.oldest_arrival_ns.map(|ns| ("oldest arrival", time(ns))));
    rows.extend(summary.newest_arrival_ns.map(|ns| ("newest arrival", time(ns))));
    rows.push(("last upload", terminal::instant(summary.last_upload_ns, now_ns)));
    rows.extend(summary.damage.iter().map(|finding| ("damage", finding.clone())));
    terminal::table(&rows)
}

pub fn json(summary: &ArchiveSummary) -> Value {
    json!({
        "url": summary.url,
        "id": summary.id.to_string(),
        "earliest_position": summary.earliest_position,
        "next_position": summary.next_position,
        "records": records(summary),
        "objects": summary.objects,
        "bytes": summary.bytes,
        "oldest_arrival_ns": summary.oldest_arrival_ns,
        "newest_arrival_ns": summary.newest_arrival_ns,
        "last_upload_ns": summary.last_upload_ns,
        "now_ns": now_ns(),
        "damage": summary.damage,
        "problems": summary.damage,
    })
}

fn records(summary: &ArchiveSummary) -> u64 {
    summary.next_position - summary.earliest_position
}

fn now_ns() -> i64 {
    Timestamp::now().as_nanosecond().try_into().unwrap_or(i64::MAX)
}
