//! `archive --follow` and `append --wait-archived`, through outages and take-overs.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use crate::common::{Running, Scratch, eventually, numbered_lines};
use nix::sys::signal::Signal;

fn follow(scratch: &Scratch, interval: &str) -> Running {
    let archiver = Running::with_notes(scratch, &format!("archive log --follow --interval {interval}"));
    eventually("the archiver runs", || scratch.status()["archive"]["archiver_pid"] == archiver.child.id());
    archiver
}

fn move_folder(scratch: &Scratch, from: &str, to: &str) {
    fs::rename(scratch.path(from), scratch.path(to)).unwrap();
}

#[test]
fn the_archiver_tells_of_an_outage_once_and_of_its_end() {
    let scratch = Scratch::with_archive();
    let archiver = follow(&scratch, "20ms");
    assert_eq!(scratch.row("archiver"), format!("process {}, every 20 milliseconds", archiver.child.id()));
    move_folder(&scratch, "vault", "away");
    scratch.feed("append log", "a\n").success();
    assert!(archiver.line().contains("the last fold failed"));
    move_folder(&scratch, "away", "vault");
    assert_eq!(archiver.line(), "firmlog: folds work again; the archive ends at position 3001");

    archiver.signal(Signal::SIGTERM);
    let outcome = archiver.wait();
    assert_eq!((outcome.status.signal(), outcome.stdout), (Some(Signal::SIGTERM as i32), Vec::new()));
}

#[test]
fn the_archiver_goes_on_in_a_new_archive_and_fails_without_one() {
    let scratch = Scratch::with_archive();
    let archiver = follow(&scratch, "1h");
    scratch.run("archive set log second").success();
    eventually("the new archive has everything", || scratch.status()["archive"]["archived_position"] == 3000);
    assert_eq!(scratch.status()["archive"]["interval_seconds"], 3600.0);
    scratch.run("archive unset log").success();
    assert!(archiver.wait().ends(3, &[]).contains("was unset"));
}

#[test]
fn the_archiver_fails_once_the_log_is_fenced() {
    let scratch = Scratch::with_archive();
    let archiver = follow(&scratch, "20ms");
    let id = scratch.run("restore vault new --take-over --json").json()["id"].clone();
    assert!(archiver.wait().ends(3, &[]).contains(&format!("fenced: log {}", id.as_str().unwrap())));
    assert_eq!(scratch.status()["fenced_by"], id);
    scratch.run("archive log --follow").ends(3, &["fenced"]);
}

#[test]
fn a_waiting_append_does_not_wait_for_the_archivers_interval() {
    let scratch = Scratch::with_archive();
    let _archiver = follow(&scratch, "1h");
    let printed =
        scratch.feed("append log --wait-archived --print-positions", numbered_lines(3000..9000)).text();
    assert_eq!(printed, (3000..9000).map(|position| format!("{position}\n")).collect::<String>());
    assert_eq!(scratch.run("archive verify vault --json").json()["next_position"], 9000);
}

#[test]
fn a_waiting_append_confirms_nothing_during_an_outage() {
    let scratch = Scratch::with_archive();
    let mut append = Running::with_notes(&scratch, "append log --wait-archived --print-positions");
    append.send("a\n");
    assert_eq!(append.line(), "3000");
    move_folder(&scratch, "vault", "away");
    append.send("b\n");
    assert!(append.line().contains("the last fold failed"));
    move_folder(&scratch, "away", "vault");
    assert!(append.line().contains("folds work again"));
    assert_eq!(append.line(), "3001");

    move_folder(&scratch, "vault", "away");
    append.send("c\n");
    append.child.stdin = None;
    assert!(append.line().contains("the last fold failed"));
    append.signal(Signal::SIGINT);
    assert!(append.line().ends_with("3000 to 3002, the last 1 of them not known to be archived"));
    assert_eq!(append.wait().status.signal(), Some(Signal::SIGINT as i32));
}

#[test]
fn a_waiting_append_confirms_nothing_behind_a_fence() {
    let scratch = Scratch::with_archive();
    let mut append = scratch.start("append log --wait-archived --print-positions");
    append.send("kept\n");
    assert_eq!(append.line(), "3000");
    scratch.run("restore vault new --take-over").success();
    append.send("lost\n");
    assert_eq!(append.wait().ends(3, &["fenced", "not known to be archived"]), "");
    assert_eq!(scratch.run("read new --from 3000").text(), "kept\n");
}

#[test]
fn a_waiting_append_creates_no_log() {
    let scratch = Scratch::new();
    scratch.feed("append log --wait-archived", "a\n").ends(3, &["needs one that has an archive"]);
    assert!(!scratch.path("log").exists());
}
