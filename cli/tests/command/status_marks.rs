//! What `status` says about a great many marks.

use std::ops::Range;

use firmlog::{Batch, Log, limits};

use crate::common::Scratch;

/// What a mark takes on top of its source's name.
const OVERHEAD_BYTES: usize = 17;

fn source(number: usize, name_bytes: usize) -> String {
    format!("{number:0name_bytes$}")
}

fn add_sources(log: &Log, numbers: Range<usize>, name_bytes: usize) {
    for number in numbers {
        log.submit_batch(Batch::<&[u8]>::new(&[]).mark(&source(number, name_bytes), 7)).unwrap();
    }
    log.sync().unwrap();
}

#[test]
fn metrics_have_a_series_for_only_as_many_sources_as_0_1_could_hold() {
    const UUID_BYTES: usize = 36;
    const MOST_IN_0_1: usize = 4946;
    let scratch = Scratch::new();
    let log = Log::open(scratch.path("log")).unwrap();
    for (before, sources) in [(0, MOST_IN_0_1), (MOST_IN_0_1, MOST_IN_0_1 + 100)] {
        add_sources(&log, before..sources, UUID_BYTES);
        let page = scratch.run("status log --prometheus").text();
        let series: Vec<_> = page.lines().filter(|line| line.starts_with("firmlog_mark{")).collect();
        assert_eq!(series.len(), MOST_IN_0_1);
        assert!(series[MOST_IN_0_1 - 1].ends_with(&format!("{}\"}} 7", source(MOST_IN_0_1 - 1, UUID_BYTES))));
        let count = page.lines().find(|line| line.starts_with("firmlog_mark_sources{")).unwrap();
        assert!(count.ends_with(&format!(" {sources}")), "{count}");
        assert_eq!(scratch.status()["marks"].as_object().unwrap().len(), sources);
    }
}

#[test]
fn the_check_warns_before_the_marks_run_out_of_room() {
    let name_bytes = limits::MARK_NAME_BYTES;
    let harmless = limits::MARKS_BYTES / 5 * 4 / (name_bytes + OVERHEAD_BYTES);
    let scratch = Scratch::new();
    let log = Log::open(scratch.path("log")).unwrap();
    add_sources(&log, 0..harmless + 1, name_bytes);
    let sources = format!("{} sources", harmless + 1);
    scratch.run("status log --check").ends(1, &[&sources, "80% of their room", "delete the marks"]);
    assert!(log.delete_mark(&source(0, name_bytes)).unwrap());
    scratch.run("status log --check").success();
}
