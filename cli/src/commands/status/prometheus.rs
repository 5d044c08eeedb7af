//! The status in Prometheus's text format.

use std::fmt::Display;
use std::path::{self, Path};

use firmlog::Status;

use crate::terminal::printable;

pub fn render(status: &Status, dir: &Path) -> String {
    // The label must not depend on how the folder was spelt, or one log would make several series.
    let dir: path::PathBuf = path::absolute(dir).as_deref().unwrap_or(dir).components().collect();
    let mut page = Page { text: String::new(), log_label: label("log", &dir.to_string_lossy()) };

    let identity = [
        label("id", &status.id.to_string()),
        label("format_version", &status.format_version.to_string()),
        label("io", &status.io.backend.to_string()),
    ];
    page.family("info", "The log's identity and I/O back end.", [(identity.join(","), 1)]);
    for (name, help, value) in [
        ("earliest_position", "The first position that can be read.", Some(status.earliest_position)),
        ("next_position", "One past the last durable record.", Some(status.next_position)),
        ("records", "Records that the log holds.", Some(super::records(status))),
        ("record_bytes", "The records' own bytes.", status.record_bytes),
        ("disk_bytes", "The size of the log's files.", Some(status.disk_bytes)),
        ("segments", "Segment files.", Some(status.segments)),
        ("segment_bytes", "The size at which a new segment starts.", Some(status.segment_bytes)),
        ("writer_alive", "1 if a process is writing.", Some(status.writer_pid.is_some().into())),
        ("direct_io", "1 if writes bypass the page cache.", Some(status.io.direct.into())),
        (
            "unproven_records",
            "Records of a crashed writer that await recovery.",
            Some(status.unproven_records),
        ),
        ("damage_findings", "Known damage.", Some(status.damage.len() as u64)),
        (
            "gap_records",
            "Records whose loss was accepted.",
            Some(status.gaps.iter().map(|gap| gap.end - gap.start).sum()),
        ),
    ] {
        page.gauge(name, help, value);
    }
    for (name, help, ns) in [
        ("oldest_arrival_timestamp_seconds", "When the earliest record arrived.", status.oldest_arrival_ns),
        ("newest_arrival_timestamp_seconds", "When the last record arrived.", status.newest_arrival_ns),
        ("last_scrub_timestamp_seconds", "When the last scrub ended.", status.last_scrub_ns),
    ] {
        page.gauge(name, help, ns.map(|ns| ns as f64 / 1e9));
    }
    let marks = status.marks.iter().map(|(source, value)| (label("source", source), value));
    page.family("mark", "How far a source has been applied.", marks);
    page.text
}

struct Page {
    text: String,
    log_label: String,
}

impl Page {
    /// An unknown value has no sample.
    fn gauge(&mut self, name: &str, help: &str, value: Option<impl Display>) {
        self.family(name, help, value.map(|value| (String::new(), value)));
    }

    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) {
        self.text += &format!("# HELP firmlog_{name} {help}\n# TYPE firmlog_{name} gauge\n");
        for (labels, value) in samples {
            let comma = if labels.is_empty() { "" } else { "," };
            self.text += &format!("firmlog_{name}{{{}{comma}{labels}}} {value}\n", self.log_label);
        }
    }
}

/// The format has an escape for the newline. Other control characters are spelt out.
fn label(name: &str, value: &str) -> String {
    let escape = |line| printable(line).replace('\\', r"\\").replace('"', "\\\"");
    format!("{name}=\"{}\"", value.split('\n').map(escape).collect::<Vec<_>>().join(r"\n"))
}
