//! `read --last`, `--until`, `--reverse` and `--key`, alone and with the other options.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Scratch, numbered_lines};

/// Records 0 to 5, each appended alone. The keys go a, b, a, and so on, and the timestamps are these days.
fn keyed() -> Scratch {
    let scratch = Scratch::new();
    for (position, day) in [1_i64, 9, 2, 8, 3, 7].into_iter().enumerate() {
        let (key, timestamp_ns) = (["a", "b"][position % 2], day * 86_400_000_000_000);
        let line = json!({"data": position.to_string(), "key": key, "timestamp_ns": timestamp_ns});
        scratch.feed("append log --format json", line.to_string()).success();
    }
    scratch
}

#[track_caller]
fn check(scratch: &Scratch, cases: &[(&str, &str)]) {
    for (args, expected) in cases {
        assert_eq!(scratch.run(&format!("read log --format raw {args}")).text(), *expected, "{args}");
    }
}

fn arrival_ns(scratch: &Scratch, position: u64) -> Value {
    scratch.run(&format!("read log --from {position} -n 1 --format json")).json()["arrival_ns"].clone()
}

#[test]
fn the_options_narrow_down_then_last_counts_then_reverse_orders() {
    let scratch = keyed();
    let (since, until) = (arrival_ns(&scratch, 1), arrival_ns(&scratch, 5));
    check(
        &scratch,
        &[
            ("--last 2", "45"),
            ("--last 0", ""),
            ("--last 18446744073709551615", "012345"),
            ("--last 4 --count 1", "2"),
            ("--reverse", "543210"),
            ("--reverse --from 2", "210"),
            ("--reverse --from 3 --last 2", "32"),
            ("--key a", "024"),
            ("--key c", ""),
            ("--key=", ""),
            ("--key a --last 2", "24"),
            ("--key a --reverse -n 1", "4"),
            (&format!("--until {until} --from 3"), "34"),
            (&format!("--since {since} --until {until}"), "1234"),
            (&format!("--since {since} --until {until} --reverse"), "4321"),
            (&format!("--since {since} --until {until} --key b --last 1"), "3"),
            ("--since 1970-01-06 --clock writer", "12345"),
            ("--since 1970-01-06 --clock writer --until 1970-01-10", "35"),
            ("--since 1970-01-06 --clock writer --reverse", "531"),
            ("--since 1970-01-06 --clock writer --last 2", "35"),
            ("--until 1970-01-06 --clock writer --from 1", "24"),
        ],
    );
}

#[test]
fn a_trimmed_log_gives_what_is_left_and_its_archive_the_rest() {
    let scratch = keyed();
    scratch.run("archive set log vault").success();
    scratch.run("archive log").success();
    scratch.run("trim log --before 3 --exact").success();
    check(&scratch, &[("--last 5", "345"), ("--reverse", "543"), ("--key a --last 2", "4")]);
    check(
        &scratch,
        &[("--archive --last 5", "12345"), ("--archive --reverse", "543210"), ("--archive --key a", "024")],
    );
    for (args, expected) in [
        ("--since 1d --last 5", "345"),
        ("--since 1d --last 5 --key a", "4"),
        ("--since 1d --reverse", "543"),
        ("--since 1970-01-06 --clock writer --reverse", "53"),
        ("--since 1970-01-06 --clock writer --until now", "35"),
    ] {
        let printed = scratch.run(&format!("read log --format raw {args}")).ends(0, &["below position 3"]);
        assert_eq!(printed, expected, "{args}");
    }
    scratch.run("read log --since 1970-01-06 --clock writer --last 5").ends(1, &["leave --last out"]);
}

#[test]
fn last_with_follow_is_like_tail() {
    let scratch = keyed();
    let (all, one_key) =
        (scratch.start("read log --last 2 -f -n 4"), scratch.start("read log --last 1 -f --key a -n 2"));
    assert_eq!([all.line(), all.line(), one_key.line()], ["4", "5", "4"]);
    scratch.feed("append log --format json", "{\"data\":\"6\"}\n{\"data\":\"7\",\"key\":\"a\"}").success();
    assert_eq!(all.wait().text(), "6\n7\n");
    assert_eq!(one_key.wait().text(), "7\n");
}

#[test]
fn a_follower_ends_when_its_until_has_passed() {
    let scratch = Scratch::with_lines("a\n");
    assert_eq!(scratch.start("read log --follow --until now").wait().text(), "a\n");
}

#[test]
fn a_consumer_gets_past_other_keys_and_stays_before_its_until() {
    let scratch = keyed();
    scratch.run("consumer create log c").success();
    let until = arrival_ns(&scratch, 4);
    for (args, expected, bookmark) in
        [("--key b -n 1", "1", 2), (&format!("--until {until}"), "23", 4), ("--key a", "4", 6)]
    {
        check(&scratch, &[(&format!("--consumer c {args}"), expected)]);
        assert_eq!(scratch.consumer("c")["position"], bookmark, "{args}");
    }
}

#[test]
fn damage_in_reverse_names_the_way_on_downwards() {
    let scratch = Scratch::with_segments();
    let segments = scratch.segments();
    let (lost, resume) = (segments[1].0, segments[2].0);
    fs::remove_file(&segments[1].1).unwrap();
    let way_on = format!("--reverse --from {}", lost - 1);
    let printed = scratch.run("read log --reverse").ends(1, &["damaged", &way_on]);
    assert!(printed.lines().rev().eq(numbered_lines(resume..3000).lines()));
    assert!(
        scratch.run(&format!("read log {way_on}")).text().lines().rev().eq(numbered_lines(0..lost).lines())
    );
    let rest = scratch.run(&format!("read log --since 1d {way_on}")).text();
    assert!(rest.lines().rev().eq(numbered_lines(0..lost).lines()));
    scratch.run("read log --since 1d").ends(1, &["in place of --since"]);
}

#[test]
fn contradictions_are_refused_by_name_and_create_no_consumer() {
    let scratch = Scratch::with_lines("a\n");
    for (args, words) in [
        ("--reverse --follow", ["--reverse", "--follow"]),
        ("--from 0 --last 1", ["--from", "--last"]),
        ("--since now --until 1h", ["--since", "--until"]),
        ("--clock writer", ["--since", "--until"]),
        ("--consumer c --last 1", ["--consumer", "--last"]),
        ("--consumer c --reverse", ["--consumer", "--reverse"]),
        ("--consumer c --until now --clock writer", ["--consumer", "--clock"]),
        ("--last -1", ["--last", "negative"]),
        (&format!("--consumer c --key {}", "k".repeat(65_537)), ["--key", "64 KiB"]),
    ] {
        assert_eq!(scratch.run(&format!("read log {args}")).ends(2, &words), "");
    }
    assert_eq!(scratch.status()["consumers"], json!([]));
}

#[test]
fn since_notes_trimmed_records_without_an_archive_too() {
    let scratch = keyed();
    scratch.run("trim log --before 3 --exact").success();
    assert_eq!(scratch.run("read log --format raw --since 1d").ends(0, &["below position 3"]), "345");
}
