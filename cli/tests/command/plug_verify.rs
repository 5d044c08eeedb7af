//! `firmlog plug verify`, on logs that lost something and on files as witnesses really keep them.

use std::fs;

use crate::common::{Scratch, run};
use serde_json::{Value, json};

fn write(scratch: &Scratch, options: &str) -> String {
    scratch.run(&format!("plug write log {options}")).text()
}

#[track_caller]
fn verify(scratch: &Scratch, acks: impl AsRef<[u8]>, verdict: &str, finding: &str) -> Value {
    let exit_status = match verdict {
        "nothing_lost" => 0,
        "inconclusive" => 3,
        _ => 1,
    };
    let printed = scratch.feed("plug verify log --acks - --json", acks).ends(exit_status, &[finding]);
    let report: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(report["verdict"], verdict);
    report
}

fn shell(scratch: &Scratch, script: &str) {
    run(scratch.program("sh").args(["-ec", script]), "").success();
}

/// Acknowledges positions 0..150, and then takes the last 50 back, as a lying drive would.
fn log_with_a_loss() -> (Scratch, String) {
    let scratch = Scratch::new();
    let mut acks = write(&scratch, "--count 100 --max-bytes 16MiB");
    shell(&scratch, "cp -a log earlier");
    acks += &write(&scratch, "--count 50");
    shell(&scratch, "rm -r log; mv earlier log");
    (scratch, acks)
}

fn without(lines: &str, word: &str) -> String {
    lines.split_inclusive('\n').filter(|line| !line.contains(word)).collect()
}

#[test]
fn a_lost_tail_is_named() {
    let (scratch, acks) = log_with_a_loss();
    let report = verify(&scratch, &acks, "lost", "50 acknowledged records at positions 100..150");
    assert_eq!((&report["verified_records"], &report["lost_records"]), (&json!(100), &json!(50)));
    fs::write(scratch.path("acks"), acks).unwrap();
    assert!(
        scratch.run("plug verify log --acks acks").ends(1, &[]).contains("lost positions     100..150\n")
    );
}

#[test]
fn positions_that_a_later_run_reused_are_still_lost() {
    let (scratch, acks) = log_with_a_loss();
    let later = write(&scratch, "--count 80");
    for acks in [acks.clone(), acks.clone() + &later, later + &acks] {
        assert_eq!(
            verify(&scratch, acks, "lost", "")["lost_positions"],
            json!([{ "start": 100, "end": 150 }])
        );
    }
}

#[test]
fn a_trim_hides_no_loss() {
    let (scratch, acks) = log_with_a_loss();
    let later = write(&scratch, "--count 4000 --max-bytes 1MiB");
    assert!(scratch.status()["earliest_position"].as_u64().unwrap() > 150);
    verify(&scratch, acks.clone() + &later, "lost", "positions 100..150");
    verify(&scratch, acks, "inconclusive", "missed the start of the next");
}

#[test]
fn a_trim_by_someone_else_is_inconclusive() {
    let scratch = Scratch::new();
    let acks = write(&scratch, "--count 20");
    scratch.run("trim log --before 5 --exact").success();
    verify(&scratch, acks, "inconclusive", "trimmed by something other");
}

#[test]
fn a_log_that_vanished_is_lost_but_a_mistyped_path_is_not() {
    let scratch = Scratch::new();
    let acks = write(&scratch, "--count 20");
    scratch.feed("plug verify lug --acks -", &acks).ends(3, &["check the path"]);
    for script in ["rm -r log/*", "rmdir log"] {
        shell(&scratch, script);
        assert_eq!(verify(&scratch, &acks, "lost", "vanished")["lost_records"], 20);
        assert!(!scratch.path("log/firmlog.control").exists());
    }
    let later = write(&scratch, "--count 30");
    assert_eq!(verify(&scratch, acks + &later, "lost", "vanished")["lost_records"], 20);
}

#[test]
fn damage_is_corrupt_and_the_records_around_it_are_verified() {
    let scratch = Scratch::new();
    let acks = write(&scratch, "--count 1500 --max-bytes 8MiB");
    let segments = scratch.segments();
    fs::remove_file(&segments[1].1).unwrap();
    let report = verify(&scratch, &acks, "corrupt", "");
    let end = segments.get(2).map_or(1500, |segment| segment.0);
    assert_eq!(report["damaged_positions"], json!([{ "start": segments[1].0, "end": end }]));
    assert_eq!(report["verified_records"], 1500 - (end - segments[1].0));

    shell(&scratch, "rm log/firmlog.control");
    verify(&scratch, &acks, "corrupt", "firmlog.control");
}

#[test]
fn records_that_pass_the_logs_checksums_are_checked_all_the_same() {
    for (flip, finding) in [(1, "never written"), (0, "out of order")] {
        let scratch = Scratch::new();
        let acks = write(&scratch, "--count 5 --threads 1");
        let mut record = scratch.run("read log --from 4 --format raw").success();
        *record.last_mut().unwrap() ^= flip;
        scratch.feed("append log --format raw", record).success();
        verify(&scratch, acks, "corrupt", finding);
    }
}

#[test]
fn a_witness_with_nothing_to_say_about_this_log_is_inconclusive() {
    let scratch = Scratch::new();
    let acks = write(&scratch, "--count 20");
    for silent in ["", "Connection refused\n", &without(&acks, " ack ")] {
        verify(&scratch, silent, "inconclusive", "no acknowledgements");
    }
    verify(&scratch, scratch.run("plug write other --count 5").text(), "inconclusive", "another log's");
    verify(&scratch, acks.clone() + &acks.replace("commit_us=", "commit_us=1"), "inconclusive", "broken");
    scratch.run("plug verify log --acks absent").ends(3, &["cannot read \"absent\""]);
}

#[test]
fn a_writer_that_is_still_running_is_inconclusive() {
    let scratch = Scratch::new();
    let writer = scratch.start("plug write log --max-bytes 16MiB");
    verify(&scratch, writer.line() + &writer.line(), "inconclusive", "still writing");
}

#[test]
fn the_witnesss_file_is_read_however_it_was_saved() {
    let (scratch, acks) = log_with_a_loss();
    let crlf = acks.replace('\n', "\r\n");
    let utf16 =
        |order: fn(u16) -> [u8; 2]| format!("\u{feff}{crlf}").encode_utf16().flat_map(order).collect();
    let saved: [Vec<u8>; 7] = [
        crlf.clone().into(),
        format!("\u{feff}{acks}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        [b"Welcome \xff 200..300\n\x1b[0m", acks.as_bytes(), b"Connection to target closed.\n"].concat(),
        without(&acks, " end ").trim_end().into(),
        acks.repeat(2).into(),
    ];
    for file in saved {
        let report = verify(&scratch, file, "lost", "positions 100..150");
        assert_eq!((&report["acknowledged_records"], &report["broken_lines"]), (&json!(150), &json!(0)));
    }
}

#[test]
fn a_line_cut_short_at_any_byte_is_left_out_and_spares_the_next_run() {
    let scratch = Scratch::new();
    let first = without(&write(&scratch, "--count 1"), " end ");
    let second = without(&write(&scratch, "--count 1"), " start ");
    for length in first.find('\n').unwrap() + 1..first.len() - 1 {
        let report = verify(&scratch, first[..length].to_owned() + &second, "nothing_lost", "");
        assert_eq!(report["acknowledged_records"], 1, "{length}");
    }
}
