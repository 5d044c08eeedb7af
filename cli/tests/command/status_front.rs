//! What `status` says about the oldest records, in words, in JSON and as metrics.

use crate::common::{Scratch, eventually};
use serde_json::json;

const HOUR_NS: i64 = 3_600_000_000_000;

/// The value of the first sample of `name` whose labels end in `labels`.
#[track_caller]
fn gauge(metrics: &str, name: &str, labels: &str) -> f64 {
    let mut samples = metrics.lines().filter(|line| line.starts_with(&format!("firmlog_{name}{{")));
    samples.find_map(|line| line.split_once(&format!("{labels}}} "))).expect(metrics).1.parse().unwrap()
}

#[test]
fn a_young_segment_is_explained_with_the_time_and_place_of_the_next_jump() {
    let scratch = Scratch::with_segments();
    scratch.run("retention set log --interval 1h --max-age 1d").success();
    assert_eq!(scratch.row("reliable window"), "the last 24 hours");
    assert_eq!(scratch.row("segment age"), "2 hours 24 minutes");
    assert_eq!(scratch.row("oldest segment"), "stays because its youngest record is not yet 24 hours old");
    assert!(scratch.row("oldest arrival").ends_with(" ago)"));
    assert!(scratch.row("passes").contains("no writer"));
    // All the segments are of one age, so one pass takes them.
    let jump = scratch.row("next jump");
    assert!(jump.starts_with("from position 0 to 3000, ") && jump.contains("(in 2"), "{jump}");

    let (status, metrics) = (scratch.status(), scratch.run("status log --prometheus").text());
    let retention = &status["retention"];
    assert_eq!(retention["kept_because"], "within_bounds");
    assert_eq!(gauge(&metrics, "retention_kept_because", "reason=\"within_bounds\""), 1.0);
    for (key, value) in [("next_earliest_position", 3000.0), ("window_seconds", 86_400.0)] {
        assert_eq!(retention[key].as_f64(), Some(value));
        assert_eq!(gauge(&metrics, &format!("retention_{key}"), ""), value);
    }
    let jump_ns = retention["next_jump_ns"].as_i64().unwrap();
    assert_eq!((jump_ns - status["oldest_arrival_ns"].as_i64().unwrap()) / HOUR_NS, 24);
    assert_eq!(gauge(&metrics, "retention_next_jump_timestamp_seconds", ""), jump_ns as f64 / 1e9);
}

#[test]
fn records_past_the_bound_name_what_keeps_them() {
    let scratch = Scratch::new();
    scratch.feed("append log --segment-age 1h", "a\n").success();
    scratch.run("retention set log --interval manual --max-age 1ms").success();
    assert!(
        scratch
            .row("oldest segment")
            .contains("active one, until it is full or its first record is 1 hour old")
    );
    assert!(scratch.row("past the bound").contains("still readable"));
    scratch.run("retention segment-age log 1ms").success();
    assert!(scratch.row("oldest segment").contains("the next pass"));

    let scratch = Scratch::with_segments();
    scratch.run("retention set log --interval manual --max-records 1").success();
    scratch.run("consumer create log billing --hold").success();
    assert_eq!(scratch.row("oldest segment"), "stays because consumer billing holds it");
    assert_eq!(scratch.status()["retention"]["kept_because"], "consumer:billing");
    let metrics = scratch.run("status log --prometheus").text();
    assert_eq!(gauge(&metrics, "retention_kept_because", "reason=\"consumer\",consumer=\"billing\""), 1.0);

    scratch.run("consumer hold log billing off").success();
    assert!(scratch.row("oldest segment").contains("waits for the next pass"));
    let promised = scratch.status()["retention"]["next_earliest_position"].clone();
    scratch.follow_advice(&scratch.row("passes"));
    assert_eq!(scratch.status()["earliest_position"], promised);
}

#[test]
fn a_backfill_stays_by_arrival_and_draws_warnings_by_the_writers_clock() {
    let (scratch, old) = (Scratch::with_lines(""), r#"{"data":"old","timestamp_ns":1000000000000000000}"#);
    scratch.run("retention set log --interval manual --max-age 7d --exact").success();
    scratch.feed("append log --format json", old).success();
    assert_eq!(scratch.run("retention apply log --json").json()["removed_records"], 0);
    assert!(!scratch.run("status log").text().contains("WARNING"));

    let set = scratch.run("retention set log --interval manual --max-age 7d --exact --clock writer").text();
    assert!(set.contains("expire as they land"), "{set}");
    scratch.feed("append log --format json", old).ends(0, &["expire as they land", "7 days"]);
    assert_eq!(scratch.run("retention apply log --json").json()["removed_records"], 2);
    assert!(scratch.row("WARNING").contains("--clock arrival"));
    assert_eq!(scratch.status()["retention"]["expires_on_arrival"], true);
    assert_eq!(
        gauge(&scratch.run("status log --prometheus").text(), "retention_expires_on_arrival", ""),
        1.0
    );
    scratch.feed("append log --format json", r#"{"data":"undated"}"#).success();
}

#[test]
fn every_form_gives_a_consumers_lag_and_its_time_until_loss() {
    let scratch = Scratch::with_lines("a\nbb\nccc\n");
    scratch.run("retention set log --interval manual --max-age 7d").success();
    scratch.run("consumer create log billing --start 1").success();
    let row = scratch.row("consumer");
    assert!(row.starts_with("billing at position 1: behind by 2 records, 5 bytes, "), "{row}");
    assert!(row.ends_with("may lose records in 6 days 23 hours"), "{row}");

    let lag = &scratch.status()["consumers"][0]["lag"];
    assert_eq!(json!([lag["records"], lag["bytes"], lag["lost_records"]]), json!([2, 5, 0]));
    let metrics = scratch.run("status log --prometheus").text();
    let of_billing = |name: &str| gauge(&metrics, &format!("consumer_{name}"), "consumer=\"billing\"");
    assert_eq!(
        ["position", "lag_records", "lag_bytes", "lost_records"].map(of_billing),
        [1.0, 2.0, 5.0, 0.0]
    );
    let in_json = ["seconds", "seconds_until_loss"].map(|key| lag[key].as_f64().unwrap());
    for [age, left] in [in_json, ["lag_seconds", "until_loss_seconds"].map(of_billing)] {
        assert!(age < left && (age + left - 604_800.0).abs() < 1.0, "{age} and {left}");
    }
}

#[test]
fn a_failed_background_pass_shows_until_one_succeeds() {
    let scratch = Scratch::with_lines("a\n");
    scratch.run("consumer create log billing").success();
    for name in scratch.files("log/consumers").into_keys() {
        std::fs::write(scratch.path("log/consumers").join(name), [7; 8192]).unwrap();
    }
    scratch.run("retention set log --interval 20ms --max-records 100").success();
    let _writer = scratch.start("append log");
    eventually("a pass fails", || scratch.status()["retention"]["last_error"].is_string());
    assert!(scratch.row("last pass").contains("FAILED: "));
    assert_eq!(gauge(&scratch.run("status log --prometheus").text(), "retention_last_pass_failed", ""), 1.0);
    scratch.run("status log --check").ends(1, &["pass failed", "billing"]);
    scratch.run("consumer list log").ends(1, &["billing", "damaged"]);

    scratch.run("consumer delete log billing").success();
    eventually("a pass succeeds", || scratch.status()["retention"]["last_error"].is_null());
}
