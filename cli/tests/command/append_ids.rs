//! `append --id-field` and `position-of`: input that can be appended again.

use std::fs;

use nix::sys::signal::Signal;

use crate::common::{Scratch, eventually};

const APPEND: &str = "append log --id-field id --print-positions";

fn events(ids: impl IntoIterator<Item: std::fmt::Display>) -> String {
    ids.into_iter().map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

#[test]
fn the_same_input_twice_writes_nothing_the_second_time_and_prints_the_same_positions() {
    let (scratch, input) = (Scratch::new(), events(0..20_000));
    let positions = scratch.feed(APPEND, &input).text();
    assert!(positions.lines().eq((0..20_000).map(|position| position.to_string())));
    assert!(
        scratch.feed(APPEND, &input).ends(0, &["appended 0 records; skipped 20000 repeats"]) == positions
    );
    assert!(scratch.run("read log").text() == input);
}

#[test]
fn every_line_gets_a_position_in_the_order_of_the_input() {
    let scratch = Scratch::with_lines("earlier\n");
    assert_eq!(
        scratch.feed(APPEND, events([7, 8, 7])).ends(0, &["2 records; skipped 1 repeat "]),
        "1\n2\n1\n"
    );
    assert_eq!(
        scratch.feed(APPEND, events([9, 8, 9, 10, 7])).ends(0, &["skipped 3 repeats"]),
        "3\n2\n3\n4\n1\n"
    );
    let bad = events(["8", "11", "null"]);
    assert_eq!(scratch.feed(APPEND, bad).ends(3, &["line 3", "at position 5", "skipped 1 repeat"]), "2\n5\n");
}

#[test]
fn long_numbers_stay_apart_and_spellings_of_one_id_meet() {
    let scratch = Scratch::new();
    let distinct = [
        "9007199254740992",
        "9007199254740993",
        "123456789012345678901234567890",
        "170",
        "17",
        "\"017\"",
        "-17",
    ];
    let repeats = ["\"17\"", "17.00", "\"\\u00317\""];
    let printed = scratch.feed(APPEND, events(distinct) + &events(repeats)).ends(0, &["skipped 3 repeats"]);
    assert_eq!(printed, "0\n1\n2\n3\n4\n5\n6\n4\n4\n4\n");
    for (position, id) in distinct.iter().enumerate() {
        assert_eq!(
            scratch.run(&format!("position-of log {}", id.trim_matches('"'))).text(),
            format!("{position}\n")
        );
    }
}

#[test]
fn position_of_tells_an_unknown_id_from_a_failure() {
    let scratch = Scratch::new();
    scratch.run("position-of log 1").ends(3, &["there is no log"]);
    scratch.feed("append log --id-field id --id-window 2h", events(0..3)).success();
    scratch.run("trim log --before 3 --exact").success();
    assert_eq!(scratch.run("position-of log 1").text(), "1\n");
    assert_eq!(scratch.run("position-of log 3").ends(1, &["\"3\"", "2 hours"]), "");
    scratch.run(&format!("position-of log {}", "x".repeat(256))).ends(2, &["at most 255"]);
    crate::common::run(scratch.command("position-of log").arg(""), "").ends(2, &["empty"]);
}

#[test]
fn a_slow_pipe_has_each_repeat_answered_before_the_next_line_is_sent() {
    let scratch = Scratch::new();
    let mut append = scratch.start(APPEND);
    for (id, position) in [(5, "0"), (5, "0"), (6, "1"), (5, "0")] {
        append.send(&events([id]));
        assert_eq!(append.line(), position);
    }
    append.finish().ends(0, &["skipped 2 repeats"]);
}

#[test]
fn a_killed_run_is_completed_by_running_it_again() {
    let (scratch, input) = (Scratch::new(), events(0..3000));
    let mut append = scratch.start(APPEND);
    append.send(&events(0..2000));
    assert_eq!(append.line(), "0");
    append.signal(Signal::SIGKILL);
    append.wait();
    scratch.feed("append log --id-field id --wait 1m", &input).ends(0, &["skipped"]);
    assert!(scratch.run("read log").text() == input);
}

#[test]
fn a_repeat_waits_until_its_original_is_archived() {
    let scratch = Scratch::new();
    scratch.feed(APPEND, events(0..3)).success();
    scratch.run("archive set log vault").success();
    fs::rename(scratch.path("vault"), scratch.path("away")).unwrap();
    let mut append = scratch.start(&format!("{APPEND} --wait-archived"));
    append.send(&events([1]));
    eventually("a fold fails", || !scratch.status()["archive"]["last_error"].is_null());
    append.signal(Signal::SIGTERM);
    let outcome = append.wait();
    assert!(outcome.stdout.is_empty() && !outcome.status.success(), "{}", outcome.stderr);

    fs::rename(scratch.path("away"), scratch.path("vault")).unwrap();
    assert_eq!(
        scratch.feed(&format!("{APPEND} --wait-archived"), events([2, 0])).ends(0, &["2 repeats"]),
        "2\n0\n"
    );
    assert_eq!(scratch.status()["archive"]["archived_position"], 3);
}
