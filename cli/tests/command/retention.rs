//! Storing a policy, and the passes that apply it.

use crate::common::{Scratch, eventually, numbered_lines};
use serde_json::json;

#[test]
fn a_policy_is_stored_replaced_whole_and_cleared() {
    let scratch = Scratch::with_lines("a\n");
    let bounds = "--max-age 7d --max-bytes 1KiB --max-records 9 --consumed --clock Writer --exact";
    scratch.run(&format!("retention set log --interval 90min {bounds}")).success();
    let keys =
        ["interval_seconds", "max_age_seconds", "max_bytes", "max_records", "consumed", "clock", "exact"];
    let stored = || {
        let shown = scratch.run("retention show log --json").json();
        json!(keys.map(|key| shown["retention"][key].clone()))
    };
    assert_eq!(stored(), json!([5400.0, 604_800.0, 1024, 9, true, "writer", true]));
    scratch.run("retention set log --interval Manual --max-records 5").success();
    assert_eq!(stored(), json!([null, null, null, 5, false, "arrival", false]));
    assert!(scratch.run("retention clear log").text().contains("none"));
    assert!(scratch.status()["retention"].is_null());
}

#[test]
fn only_a_real_pass_removes_records_under_a_manual_cadence() {
    let scratch = Scratch::with_segments();
    let boundary = scratch.segments()[2].0;
    scratch.run(&format!("retention set log --interval manual --max-records {}", 2999 - boundary)).success();
    scratch.run("append log").success();
    let report = |dry_run| json!({"earliest_position": boundary, "removed_records": boundary, "limited_by": "segment", "dry_run": dry_run});
    assert_eq!(scratch.run("retention apply log --dry-run --json").json(), report(true));
    assert_eq!(scratch.status()["earliest_position"], 0);
    assert_eq!(scratch.run("retention apply log --json").json(), report(false));
    assert!(scratch.run("read log").text() == numbered_lines(boundary..3000));
}

#[test]
fn a_running_writer_obeys_a_new_policy_and_its_quiet_log_expires() {
    let scratch = Scratch::new();
    let mut append = scratch.start("append log --print-positions");
    append.send("a\n");
    append.line();
    scratch.run("retention set log --interval 20ms --max-age 50ms").success();
    eventually("the record expires", || scratch.status()["earliest_position"] == 1);
    append.send("b\n");
    assert_eq!(append.finish().text(), "1\n");
}

#[test]
fn a_pass_without_a_writer_seals_the_active_segment_at_its_age() {
    let scratch = Scratch::new();
    scratch.feed("append log --segment-age 1h", "a\n").success();
    scratch.run("retention set log --interval manual --max-age 1ms").success();
    assert_eq!(scratch.run("retention apply log --json").json()["removed_records"], 0);
    assert_eq!(scratch.row("segment age"), "1 hour");
    let shown = scratch.run("retention segment-age log default --json").json();
    assert_eq!(shown["segment_age_seconds"], 0.001);
    assert_eq!(scratch.run("retention apply log --json").json()["removed_records"], 1);
}

#[test]
fn consumed_removes_what_the_slowest_has_finished_and_nothing_without_consumers() {
    let scratch = Scratch::with_lines("a\nb\nc\n");
    scratch.run("retention set log --interval manual --consumed --exact").success();
    let pass = || scratch.run("retention apply log --json").json()["earliest_position"].clone();
    assert_eq!(pass(), 0);
    scratch.run("consumer create log fast --start next").success();
    scratch.run("consumer create log slow").success();
    scratch.run("read log --consumer slow --count 2").success();
    assert_eq!(scratch.status()["earliest_position"], 0);
    assert_eq!(pass(), 2);
}
