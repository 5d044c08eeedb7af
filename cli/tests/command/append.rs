//! Acknowledgements, signals and pipes around `append`.

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::thread;

use crate::common::{Running, Scratch, closed_pipe, eventually, numbered_lines, run};
use nix::sys::signal::Signal;

fn positions(range: std::ops::Range<u64>) -> String {
    range.map(|position| format!("{position}\n")).collect()
}

#[test]
fn a_slow_pipe_has_each_line_committed_before_the_next_is_sent() {
    let scratch = Scratch::with_lines("earlier\n");
    let mut append = scratch.start("append log --print-positions");
    for position in 1..=3 {
        append.send(&format!("line {position}\n"));
        assert_eq!(append.line(), position.to_string());
        assert_eq!(scratch.run(&format!("read log --from {position}")).text(), format!("line {position}\n"));
    }
    assert_eq!(append.finish().text(), "");
}

#[test]
fn a_fast_pipe_has_every_position_printed_once() {
    let scratch = Scratch::new();
    assert!(
        scratch.feed("append log --print-positions", numbered_lines(0..50_000)).text()
            == positions(0..50_000)
    );
}

#[test]
fn a_silent_input_still_gets_its_log() {
    let scratch = Scratch::new();
    let append = scratch.start("append log");
    eventually("the log has its writer", || {
        scratch.run("status log").status.success() && scratch.status()["writer_pid"] == append.child.id()
    });
    append.finish().success();
}

#[test]
fn the_segment_size_is_stored_and_kept_by_a_fast_input() {
    let scratch = Scratch::with_segments();
    scratch.feed("append log", numbered_lines(3000..6000)).success();
    assert_eq!(scratch.status()["segment_bytes"], 65_536);
    assert!(scratch.segments().windows(2).all(|pair| (pair[1].0 - pair[0].0) * 99 <= 65_536));
}

#[test]
fn a_signal_under_load_leaves_exactly_the_acknowledged_records() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let scratch = Scratch::new();
        let mut append = scratch.start("append log --print-positions");
        let mut stdin = append.child.stdin.take().unwrap();
        thread::spawn(move || {
            (0..).try_for_each(|n| stdin.write_all(numbered_lines(n * 500..(n + 1) * 500).as_bytes()))
        });
        for position in 0..5000 {
            assert_eq!(append.line(), position.to_string());
        }
        append.signal(signal);

        let outcome = append.wait();
        let records = scratch.status()["next_position"].as_u64().unwrap();
        assert_eq!(outcome.status.signal(), Some(signal as i32), "{}", outcome.stderr);
        assert!(
            outcome.stderr.contains(&format!("interrupted; appended {records} records")),
            "{}",
            outcome.stderr
        );
        assert!(outcome.stdout == positions(5000..records).as_bytes());
        assert!(scratch.run("read log").text() == numbered_lines(0..records));
    }
}

#[test]
fn a_signal_that_ends_the_producer_too_makes_no_record_of_half_a_line() {
    let scratch = Scratch::new();
    let mut append = scratch.start("append log --print-positions");
    append.send("whole\nhal");
    assert_eq!(append.line(), "0");
    append.signal(Signal::SIGINT);
    assert_eq!(append.finish().status.signal(), Some(Signal::SIGINT as i32));
    assert_eq!(scratch.run("read log").text(), "whole\n");
}

#[test]
fn a_closed_output_does_not_cut_a_file_short() {
    let scratch = Scratch::new();
    fs::write(scratch.path("input"), numbered_lines(0..200_000)).unwrap();
    run(scratch.command("append log input --print-positions").stdout(closed_pipe()), "").success();
    assert_eq!(scratch.status()["next_position"], 200_000);
}

#[test]
fn a_closed_output_ends_a_stream_and_says_how_far_it_came() {
    let scratch = Scratch::new();
    let mut append = Running::start(scratch.command("append log --print-positions").stdout(closed_pipe()));
    let stdin = append.child.stdin.as_mut().unwrap();
    eventually("the append ends", || stdin.write_all(b"more\n").is_err());
    let outcome = append.wait();
    let appended = format!("appended {} record", scratch.status()["next_position"]);
    outcome.ends(3, &["standard output was closed", &appended]);
}
