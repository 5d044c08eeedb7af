//! Each bound of `trim`, and its report.

use crate::common::{Scratch, numbered_lines, run};
use serde_json::json;

#[test]
fn a_dry_run_gives_each_bounds_cut_and_removes_nothing() {
    let scratch = Scratch::with_segments();
    for (bound, earliest) in [
        (&["--before", "1_200"][..], 1200),
        (&["--max-records", "10"], 2990),
        (&["--max-bytes", "9.9 kB"], 2900),
        (&["--max-age", "7 Days"], 0),
        (&["--max-age", "1ns"], 3000),
        (&["--before", "5", "--max-records", "1000", "--max-age", "1h"], 2000),
    ] {
        let report = run(scratch.command("trim log --exact --dry-run --json").args(bound), "").json();
        let expected = json!({"earliest_position": earliest, "removed_records": earliest, "limited_by": null, "dry_run": true});
        assert_eq!(report, expected, "{bound:?}");
    }
    assert!(
        scratch.run("trim log --before 1 --exact --dry-run").text().starts_with("Would remove 1 record;")
    );
    assert!(scratch.run("read log").text() == numbered_lines(0..3000));
}

#[test]
fn whole_segments_go_unless_the_cut_is_exact() {
    let scratch = Scratch::with_segments();
    let boundary = scratch.segments()[2].0;
    let trim = format!("trim log --before {}", boundary + 1);
    let report = scratch.run(&format!("{trim} --json")).json();
    assert_eq!((&report["earliest_position"], &report["limited_by"]), (&json!(boundary), &json!("segment")));
    assert!(scratch.run(&trim).text().contains("--exact"));
    assert_eq!(
        scratch.run(&format!("{trim} --exact")).text(),
        format!("Removed 1 record; the log starts at position {}.\n", boundary + 1)
    );
    assert!(scratch.run("read log").text() == numbered_lines(boundary + 1..3000));
}

#[test]
fn a_running_append_goes_on_after_a_trim_to_empty() {
    let scratch = Scratch::new();
    let mut append = scratch.start("append log --print-positions");
    append.send("a\n");
    assert_eq!(append.line(), "0");
    scratch.run("trim log --max-records 0 --exact").success();
    append.send("b\n");
    assert_eq!(append.finish().text(), "1\n");
    assert_eq!(scratch.run("read log").text(), "b\n");
}

#[test]
fn the_holder_that_stops_a_trim_is_named() {
    let scratch = Scratch::with_lines("a\nb\nc\n");
    scratch.run("consumer create log billing --hold --start 1").success();
    let report = scratch.run("trim log --before 3 --exact --json").json();
    assert_eq!(
        (&report["earliest_position"], &report["limited_by"]),
        (&json!(1), &json!("consumer:billing"))
    );
    scratch.follow_advice(&scratch.run("trim log --before 3 --exact").text());
    assert!(scratch.run("trim log --before 3 --exact").text().starts_with("Removed 2 records"));
}
