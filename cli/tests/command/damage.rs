//! `scrub` and `repair`, and what `read` and `status` make of their results.

use std::fs;

use crate::common::{Scratch, flip_bit, numbered_lines, run};
use serde_json::json;

/// A log whose second segment is gone, and the positions that went with it.
fn without_a_segment() -> (Scratch, u64, u64) {
    let scratch = Scratch::with_segments();
    let segments = scratch.segments();
    fs::remove_file(&segments[1].1).unwrap();
    (scratch, segments[1].0, segments[2].0)
}

#[test]
fn a_clean_scrub_shows_in_the_status() {
    let scratch = Scratch::with_segments();
    assert_eq!(scratch.status()["last_scrub_ns"], json!(null));
    let report = scratch.run("scrub log --json").json();
    assert_eq!((&report["ok"], &report["checked_records"]), (&json!(true), &json!(3000)));
    assert!(scratch.status()["last_scrub_ns"].as_i64() >= scratch.status()["newest_arrival_ns"].as_i64());
}

#[test]
fn a_flipped_bit_fails_the_check_from_the_scrub_until_the_repair() {
    let scratch = Scratch::with_segments();
    flip_bit(&scratch.segments()[1].1, 50_000);
    scratch.run("status log --check").success();
    scratch.run("scrub log").ends(1, &["--accept-loss"]);
    scratch.run("status log --check").ends(1, &["the last scrub"]);
    scratch.run("repair log --accept-loss 0..3000").success();
    scratch.run("status log --check").success();
    scratch.run("scrub log").success();
}

#[test]
fn a_flipped_bit_is_healed_from_the_archive_beside_a_writer() {
    let scratch = Scratch::with_archive();
    let mut append = scratch.start("append log --print-positions");
    append.send(&numbered_lines(3000..3001));
    append.line();
    flip_bit(&scratch.segments()[1].1, 50_000);
    let damaged = scratch.run("scrub log --json").ends(1, &["--from-archive"]);
    let damaged = &serde_json::from_str::<serde_json::Value>(&damaged).unwrap()["damaged"];
    assert_eq!(&scratch.run("repair log --from-archive --dry-run --json").json()["healed"], damaged);

    assert!(scratch.follow_advice(&scratch.run("scrub log").stderr).starts_with("Healed "));
    scratch.run("status log --check").success();
    assert_eq!(scratch.run("read log").text(), numbered_lines(0..3001));
    assert_eq!(scratch.run("repair log --from-archive").text(), "There is nothing to heal.\n");
    append.finish().success();
}

#[test]
fn damage_that_the_archive_lacks_remains() {
    let scratch = Scratch::with_segments();
    scratch.run("archive set log vault").success();
    flip_bit(&scratch.segments()[1].1, 50_000);
    scratch.run("scrub log").ends(1, &["newer than the last fold", "--accept-loss"]);
    let repair = scratch.run("repair log --from-archive");
    let advice = repair.stderr.clone();
    assert!(repair.ends(1, &["damage remains"]).starts_with("The archive cannot heal "));
    assert!(scratch.follow_advice(&advice).starts_with("Gave up "));
}

#[test]
fn read_tells_of_a_gap_and_prints_the_rest() {
    let (scratch, start, end) = without_a_segment();
    let report = scratch.run(&format!("repair log --accept-loss {start}..={} --json", end - 1)).json();
    assert_eq!(report["gaps"], json!([{ "start": start, "end": end }]));
    let printed = scratch.run("read log").ends(1, &[&format!("{start}..{end}")]);
    assert_eq!(printed, numbered_lines(0..start) + &numbered_lines(end..3000));
}

#[test]
fn a_dry_run_or_a_doubtful_range_changes_nothing() {
    let (scratch, start, end) = without_a_segment();
    let before = scratch.files("log");
    assert!(
        scratch
            .run(&format!("repair log --accept-loss {start}..{end} --dry-run"))
            .text()
            .starts_with("Would")
    );
    scratch.run(&format!("repair log --accept-loss {start}-{end}")).ends(2, &["unclear"]);
    scratch.run(&format!("repair log --accept-loss {end}..{start}")).ends(2, &["empty"]);
    scratch.run("repair log --accept-loss 0..3001").ends(2, &["out of range"]);
    scratch.run("repair log --accept-loss 0").ends(2, &["no loss"]);
    assert!(scratch.files("log") == before);
}

#[test]
fn a_scrub_needs_no_write_access() {
    let scratch = Scratch::with_segments();
    let Some(mut command) = scratch.as_nobody("scrub log") else { return };
    assert!(run(&mut command, "").ends(0, &["without write access"]).contains("no damage"));
}
