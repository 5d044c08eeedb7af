//! A writer or an archiver in another pid namespace has no process id here, yet it is running.

use firmlog::{Mode, Options};
use serde_json::json;

use crate::common::{FIRMLOG, Running, Scratch, eventually};

/// Starts the command as process 1 of a new namespace, or says that the test is skipped.
fn start_in_container(scratch: &Scratch, args: &str) -> Option<Running> {
    if !nix::unistd::geteuid().is_root() {
        firmlog_tests::skip("a pid namespace needs root");
        return None;
    }
    let mut unshare = scratch.program("unshare");
    Some(Running::start(unshare.args(["--pid", "--fork", "--kill-child", FIRMLOG]).args(args.split(' '))))
}

#[track_caller]
fn assert_gauge(scratch: &Scratch, name: &str, value: u64) {
    let (metrics, log) = (scratch.run("status log --prometheus").text(), scratch.path("log"));
    let sample = format!("\nfirmlog_{name}{{log={:?}}} {value}\n", log.canonicalize().unwrap());
    assert!(metrics.contains(&sample), "{metrics}");
}

#[test]
fn a_writer_in_another_container_is_shown_as_alive() {
    let scratch = Scratch::with_lines("");
    assert_eq!(scratch.status()["writer_alive"], false);
    let Some(mut append) = start_in_container(&scratch, "append log --print-positions") else { return };
    append.send("a\n");
    append.line();

    let status = scratch.status();
    assert_eq!((&status["writer_alive"], &status["writer_pid"]), (&json!(true), &json!(null)));
    assert_eq!(scratch.row("writer"), "a process in another container");
    assert_gauge(&scratch, "writer_alive", 1);
    append.finish().success();
}

#[test]
fn an_archiver_in_another_container_is_shown_as_alive() {
    let scratch = Scratch::with_archive();
    assert_eq!(scratch.status()["archive"]["archiver_alive"], false);
    let Some(_archiver) = start_in_container(&scratch, "archive log --follow --interval 1s") else { return };
    let log = Options::new().mode(Mode::Read).open(scratch.path("log")).unwrap();
    eventually("the archiver runs", || {
        log.archive_status()
            .unwrap()
            .is_some_and(|archive| archive.archiver_alive && archive.interval.is_some())
    });

    let archive = &scratch.status()["archive"];
    assert_eq!((&archive["archiver_alive"], &archive["archiver_pid"]), (&json!(true), &json!(null)));
    assert!(scratch.row("archiver").starts_with("a process in another container, every "));
    assert_gauge(&scratch, "archive_archiver_alive", 1);
}
