//! `firmlog plug write`.

use std::fs;

use crate::common::{Scratch, closed_pipe, run};
use nix::sys::signal::Signal;

#[test]
fn every_acknowledgement_outlives_a_kill_on_both_back_ends() {
    let (scratch, mut acks) = (Scratch::new(), String::new());
    for io in ["auto", "sync", "auto"] {
        let writer = scratch.start(&format!("plug write log --threads 8 --io {io}"));
        acks.extend((0..200).map(|_| writer.line() + "\n"));
        writer.signal(Signal::SIGKILL);
        acks += &String::from_utf8(writer.wait().stdout).unwrap();
    }
    let report = scratch.feed("plug verify log --acks - --json", acks).json();
    assert!(report["verified_records"].as_u64().unwrap() >= 597);
    assert_eq!(report["verified_records"], report["acknowledged_records"]);
    assert_eq!(report["ended_in_order"], false);
}

#[test]
fn a_long_run_stays_within_its_bound() {
    let scratch = Scratch::new();
    let write = || scratch.run("plug write log --count 4000 --max-bytes 1MiB").text();
    let report = scratch.feed("plug verify log --acks - --json", write() + &write()).json();
    let [verified, trimmed] =
        ["verified_records", "trimmed_records"].map(|key| report[key].as_u64().unwrap());
    assert!(verified > 0 && trimmed > 4000 && verified + trimmed == 8000, "{report}");
    assert!(scratch.status()["record_bytes"].as_u64().unwrap() < 3 << 20);
}

#[test]
fn a_log_with_other_records_is_left_untouched() {
    let others = Scratch::with_lines("precious\n");
    let emptied = Scratch::with_lines("precious\n");
    emptied.run("trim log --before 1 --exact").success();
    let mixed = Scratch::new();
    mixed.run("plug write log --count 10").success();
    mixed.feed("append log", "precious\n").success();
    for scratch in [others, emptied, mixed] {
        let before = scratch.files("log");
        assert_eq!(scratch.run("plug write log --count 1").ends(3, &["other records"]), "");
        assert!(scratch.files("log") == before);
    }
}

#[test]
fn a_damaged_log_is_kept_as_evidence() {
    let scratch = Scratch::new();
    scratch.run("plug write log --count 1000 --max-bytes 4MiB").success();
    fs::remove_file(&scratch.segments()[0].1).unwrap();
    assert_eq!(scratch.run("plug write log --count 1").ends(1, &["run plug verify"]), "");
}

#[test]
fn the_writer_stops_when_its_witness_has_gone() {
    let scratch = Scratch::new();
    run(scratch.command("plug write log").stdout(closed_pipe()), "").success();
    assert_eq!(scratch.status()["next_position"], 0);
}

#[test]
fn wrong_usage_creates_nothing() {
    let scratch = Scratch::new();
    scratch.run("plug write log --threads 0").ends(2, &["1 to 256"]);
    scratch.run("plug write log --max-bytes 1k").ends(2, &["at least 1MiB"]);
    scratch.run("plug run ~/log --power-off true --power-on true").ends(2, &["expand ~"]);
    scratch.run("plug run log --power-off true --power-on true --cycles 0").ends(2, &["1 to 100000"]);
    assert!(scratch.files(".").is_empty());
}
