//! The duties of `firmlog serve`, for people and as JSON.

use firmlog::Status;
use serde_json::{Value, json};

use super::seconds;
use crate::terminal;

pub fn rows(status: &Status) -> impl Iterator<Item = (&'static str, String)> {
    status.duties.iter().map(|each| {
        let when = each
            .interval
            .map_or("after damage".into(), |interval| format!("every {}", terminal::duration(interval)));
        let last = each.last_run_ns.map_or("never".into(), |ns| terminal::instant(ns, status.now_ns));
        let overdue = if each.is_overdue(status.now_ns) { ", overdue" } else { "" };
        let failure = each.last_error.as_ref().map_or(String::new(), |error| format!("; failed: {error}"));
        ("duty", format!("{} {when}, last {last}{overdue}{failure}", each.duty))
    })
}

pub fn json(status: &Status) -> Value {
    let duties = status.duties.iter().map(|each| {
        json!({
            "duty": each.duty.to_string(),
            "interval_seconds": seconds(each.interval),
            "last_run_ns": each.last_run_ns,
            "last_error": each.last_error,
            "overdue": each.is_overdue(status.now_ns),
        })
    });
    duties.collect()
}
