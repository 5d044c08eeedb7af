//! Where `read` starts and stops, and what it says about records that it cannot print.

use std::fs::{self, File};
use std::io::{self, Read};

use crate::common::{Running, Scratch, closed_pipe, numbered_lines, run};
use serde_json::Value;

#[test]
fn from_and_count_select_a_range() {
    let scratch = Scratch::with_lines("a\nb\nc\nd\n");
    for (args, expected) in [
        ("--from 1 --count 2", "b\nc\n"),
        ("--from 3 -n 9", "d\n"),
        ("--from 4", ""),
        ("--count 0 --follow", ""),
    ] {
        assert_eq!(scratch.run(&format!("read log {args}")).text(), expected, "{args}");
    }
}

#[test]
fn since_finds_a_record_by_its_arrival() {
    let scratch = Scratch::with_lines("old\n");
    scratch.feed("append log", "new\n").success();
    let newest: Value = scratch.run("read log --from 1 --format json").json();
    let since = |time: &str| run(scratch.command("read log --since").arg(time), "").text();
    assert_eq!(since(&newest["arrival_ns"].to_string()), "new\n");
    assert_eq!(since("1 Day ago"), "old\nnew\n");
    assert_eq!(since("2200-01-01"), "");
}

#[test]
fn since_finds_a_record_by_the_writers_clock() {
    let scratch = Scratch::new();
    let dated = |data, seconds| format!("{{\"data\":\"{data}\",\"timestamp_ns\":{seconds}000000000}}\n");
    scratch.feed("append log --format json", dated("a", 10) + &dated("b", 30) + &dated("c", 5)).success();
    assert_eq!(scratch.run("read log --since 1970-01-01T01:00:20+01:00 --clock Writer").text(), "b\nc\n");
}

#[test]
fn a_follower_prints_each_record_at_once_across_writers() {
    let scratch = Scratch::with_lines("a\n");
    let follower = scratch.start("read log --follow --count 3");
    assert_eq!(follower.line(), "a");
    for line in ["b", "c"] {
        scratch.feed("append log", line).success();
        assert_eq!(follower.line(), line);
    }
    assert_eq!(follower.wait().text(), "");
}

#[test]
fn an_idle_follower_ends_when_its_pipe_closes() {
    let scratch = Scratch::with_lines("a\n");
    let (mut reader, writer) = io::pipe().unwrap();
    let follower = Running::start(scratch.command("read log --follow").stdout(writer));
    reader.read_exact(&mut [0; 2]).unwrap();
    drop(reader);
    follower.wait().success();
}

#[test]
fn records_appended_during_a_read_are_left_for_the_next() {
    let scratch = Scratch::with_lines(numbered_lines(0..30_000));
    let (mut reader, writer) = io::pipe().unwrap();
    let read = Running::start(scratch.command("read log").stdout(writer));
    reader.read_exact(&mut [0; 100]).unwrap();
    scratch.feed("append log", "late\n").success();
    assert!(io::read_to_string(reader).unwrap() == numbered_lines(1..30_000));
    read.wait().success();
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_device_is_not() {
    let scratch = Scratch::with_lines("a\n");
    for args in ["read log", "status log"] {
        run(scratch.command(args).stdout(closed_pipe()), "").success();
        let full = File::options().write(true).open("/dev/full").unwrap();
        run(scratch.command(args).stdout(full), "").ends(3, &["standard output", "No space"]);
    }
}

#[test]
fn damage_ends_the_read_after_the_good_records_and_names_the_way_on() {
    let scratch = Scratch::with_segments();
    let segments = scratch.segments();
    let (lost, resume) = (segments[1].0, segments[2].0);
    fs::remove_file(&segments[1].1).unwrap();
    let printed = scratch.run("read log").ends(1, &["damaged", &format!("--from {resume}")]);
    assert!(printed == numbered_lines(0..lost));
    assert!(scratch.run(&format!("read log --from {resume}")).text() == numbered_lines(resume..3000));
}

#[test]
fn a_trimmed_position_is_reported_as_lost() {
    let scratch = Scratch::with_lines("a\nb\nc\n");
    scratch.run("trim log --before 2 --exact").success();
    assert_eq!(scratch.run("read log --from 1").ends(1, &["position 1 was trimmed", "--from 2"]), "");
}
