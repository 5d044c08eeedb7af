//! `firmlog append --wait`: taking over from a writer that is about to leave.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::common::{Running, Scratch, eventually};

fn first_writer(scratch: &Scratch) -> Running {
    let mut first = scratch.start("append log --print-positions");
    first.send("first\n");
    assert_eq!(first.line(), "0");
    first
}

/// Returns once the command has read a record, and has opened a file of the log to ask for its lock.
fn waiting_writer(scratch: &Scratch) -> Running {
    let mut second = scratch.start("append log --print-positions --wait 1h");
    second.send("second\n");
    let (descriptors, log) = (format!("/proc/{}/fd", second.child.id()), scratch.path("log"));
    eventually("the second writer reaches the log", || {
        let mut links = fs::read_dir(&descriptors).unwrap().flatten();
        links.any(|link| fs::read_link(link.path()).is_ok_and(|file| file.starts_with(&log)))
    });
    second
}

#[test]
fn a_second_writer_waits_past_the_default_and_appends_when_the_first_has_left() {
    let scratch = Scratch::new();
    let (first, mut second) = (first_writer(&scratch), waiting_writer(&scratch));
    std::thread::sleep(Duration::from_millis(600));
    assert!(second.child.try_wait().unwrap().is_none());
    first.finish().success();
    assert_eq!(second.finish().text(), "1\n");
    assert_eq!(scratch.run("read log").text(), "first\nsecond\n");
}

#[test]
fn a_wait_that_runs_out_names_the_writer() {
    let scratch = Scratch::new();
    let (first, started) = (first_writer(&scratch), Instant::now());
    let holder = format!("process {}", first.child.id());
    scratch.feed("append log --wait 700ms", "second\n").ends(3, &[&holder, "nothing was appended"]);
    assert!(started.elapsed() >= Duration::from_millis(700));
    scratch.feed("append log --wait 0", "second\n").ends(3, &[&holder, "--wait"]);
}

#[test]
fn a_signal_ends_the_wait_and_nothing_is_appended() {
    let scratch = Scratch::new();
    let _first = first_writer(&scratch);
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let second = waiting_writer(&scratch);
        second.signal(signal);
        let outcome = second.wait();
        assert_eq!(outcome.status.signal(), Some(signal as i32), "{}", outcome.stderr);
        assert!(outcome.stderr.contains("interrupted; nothing was appended"), "{}", outcome.stderr);
    }
    assert_eq!(scratch.run("read log").text(), "first\n");
}

#[test]
fn a_wait_that_is_no_duration_creates_nothing() {
    let scratch = Scratch::new();
    scratch.run("append log --wait 5").ends(2, &["--wait", "without a unit"]);
    scratch.run("append log --wait -5s").ends(2, &["--wait", "negative"]);
    assert!(!scratch.path("log").exists());
}
