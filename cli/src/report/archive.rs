//! The archive and how far behind it is, where a log came from, and its fence.

use std::path::Path;

use firmlog::{ArchiveStatus, Status};
use serde_json::{Value, json};

use super::{Row, process, seconds};
use crate::terminal::{counted, duration, instant, quoted, roughly};

pub fn json(status: &Status) -> Value {
    let Some(archive) = &status.archive else { return Value::Null };
    json!({
        "url": archive.url,
        "start_position": archive.earliest_position,
        "archived_position": archive.archived_position,
        "lag_records": archive.lag_records,
        "lag_seconds": seconds(archive.lag),
        "interval_seconds": seconds(archive.interval),
        "archiver_alive": archive.archiver_alive,
        "archiver_pid": archive.archiver_pid,
        "last_fold_ns": archive.last_fold_ns,
        "last_error": archive.last_error,
        "damage": archive.damage,
        "pruned_early": archive.pruned_early,
    })
}

pub fn former_json(status: &Status) -> Value {
    let Some(former) = &status.former_archive else { return Value::Null };
    json!({ "url": former.url, "archived_position": former.archived_position, "unset_ns": former.unset_ns })
}

pub fn origin_json(status: &Status) -> Value {
    let Some(origin) = &status.origin else { return Value::Null };
    json!({ "id": origin.id.to_string(), "position": origin.position, "restored_ns": origin.restored_ns })
}

pub fn rows(status: &Status, dir: &Path) -> Vec<Row> {
    let time = |ns| instant(ns, status.now_ns);
    let mut rows = match &status.archive {
        Some(archive) => current_rows(archive, status, &quoted(dir)),
        None => vec![("archive", "none".into())],
    };
    rows.extend(status.former_archive.iter().map(|former| {
        let (url, position) = (&former.url, former.archived_position);
        ("former archive", format!("{url}, up to position {position}; unset at {}", time(former.unset_ns)))
    }));
    rows.extend(status.origin.iter().map(|origin| {
        let (id, position) = (origin.id, origin.position);
        ("origin", format!("log {id}, up to position {position}; restored at {}", time(origin.restored_ns)))
    }));
    rows.extend(status.fenced_by.iter().map(|by| {
        ("FENCED", format!("log {by} has taken the archive over, so this one takes no more records"))
    }));
    let fenced =
        status.archive.as_ref().filter(|archive| status.fenced_by.is_some() && archive.lag_records > 0);
    rows.extend(fenced.map(|archive| {
        let (records, from) = (counted(archive.lag_records, "record"), archive.archived_position);
        (
            "stranded",
            format!("{records} that the new owner lacks: firmlog read {} --from {from}", quoted(dir)),
        )
    }));
    rows
}

fn current_rows(archive: &ArchiveStatus, status: &Status, dir: &str) -> Vec<Row> {
    let lag = match (archive.lag_records, archive.lag) {
        (0, _) => "none".into(),
        (records, Some(lag)) => format!("{}, {}", roughly(lag), counted(records, "record")),
        (records, None) => format!("{}; damage hides their age", counted(records, "record")),
    };
    let archiver = match (archive.archiver_alive, archive.interval) {
        (true, Some(interval)) => format!("{}, every {}", process(archive.archiver_pid), duration(interval)),
        (true, None) => process(archive.archiver_pid),
        (false, _) if status.fenced_by.is_some() => "none".into(),
        (false, _) => format!("none; to run one: firmlog archive {dir} --follow"),
    };
    let mut rows = vec![
        ("archive", archive.url.clone()),
        ("archive starts at", archive.earliest_position.to_string()),
        ("archived position", archive.archived_position.to_string()),
        ("archive lag", lag),
        ("archiver", archiver),
        ("last fold", archive.last_fold_ns.map_or("never".into(), |ns| instant(ns, status.now_ns))),
    ];
    let error = archive.last_error.as_ref().filter(|&error| Some(error) != archive.damage.as_ref());
    rows.extend(error.map(|error| ("FOLD FAILED", error.clone())));
    rows.extend(damage(archive, dir).map(|damage| ("ARCHIVE DAMAGE", damage)));
    rows
}

/// What is known to be wrong with the archive, and the command that releases the trims.
pub fn damage(archive: &ArchiveStatus, dir: &str) -> Option<String> {
    let damage = archive.damage.as_ref()?;
    let advice = match archive.pruned_early {
        // No object is that old, so this prune removes nothing more.
        true => format!("to accept it: firmlog archive prune {dir} --max-age 36500d --force"),
        false => format!("once it is mended: firmlog archive verify {dir}"),
    };
    Some(format!("{damage}; this holds every trim; {advice}"))
}
