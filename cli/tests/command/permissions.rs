//! A user who may read a log but not write it, or may do neither.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::common::{Running, Scratch, eventually, run};

/// Lets everyone read the log, whatever the umask.
fn publish(scratch: &Scratch) {
    run(scratch.program("chmod").args(["-R", "u=rwX,go=rX", "log"]), "").success();
}

fn public_log() -> Scratch {
    let scratch = Scratch::with_lines("a\n");
    publish(&scratch);
    scratch
}

#[test]
fn a_reader_needs_no_write_access() {
    let scratch = public_log();
    let Some(mut follow) = scratch.as_nobody("read log --follow --count 2") else { return };
    let follower = Running::start(&mut follow);
    assert_eq!(follower.line(), "a");
    scratch.feed("append log", "b\n").success();
    assert_eq!(follower.wait().text(), "b\n");
    assert_eq!(run(&mut scratch.as_nobody("status log --json").unwrap(), "").json()["next_position"], 2);
}

#[test]
fn a_change_without_write_access_is_refused() {
    let scratch = public_log();
    let before = scratch.files("log");
    for args in ["append log", "trim log --before 1 --exact", "append new"] {
        let Some(mut command) = scratch.as_nobody(args) else { return };
        run(&mut command, "b\n").ends(3, &["Permission denied"]);
    }
    assert!(scratch.files("log") == before && !scratch.path("new").exists());
}

#[test]
fn a_private_log_is_not_mistaken_for_a_missing_one() {
    let scratch = Scratch::with_lines("a\n");
    fs::set_permissions(scratch.path("log"), Permissions::from_mode(0o700)).unwrap();
    for args in ["read log", "status log"] {
        let Some(mut command) = scratch.as_nobody(args) else { return };
        run(&mut command, "").ends(3, &["Permission denied", "log"]);
    }
}

#[test]
fn a_crashed_writers_unproven_records_are_left_out_with_a_note() {
    let scratch = public_log();
    let Some(mut status) = scratch.as_nobody("status log --json") else { return };
    // A writer that has had the time to go idle leaves nothing unproven.
    eventually("a writer dies with unproven records", || {
        let mut append = scratch.start("append log --print-positions");
        append.send("b\n");
        append.line();
        drop(append);
        publish(&scratch);
        run(&mut status, "").json()["unproven_records"] == 1
    });
    let read = |args| run(&mut scratch.as_nobody(args).unwrap(), "");
    let proven = read("read log").ends(0, &["leaving out 1 record", "--unproven"]);
    let all = read("read log --unproven").text();
    assert_eq!(all, proven + "b\n");
    assert_eq!(scratch.run("read log").text(), all);
}

#[test]
fn a_consumer_needs_write_access_to_the_consumers_folder_alone() {
    let scratch = public_log();
    scratch.run("consumer create log billing").success();
    publish(&scratch);
    let Some(mut read) = scratch.as_nobody("read log --consumer billing") else { return };
    run(&mut read, "").ends(3, &["Permission denied"]);
    assert_eq!(scratch.consumer("billing")["position"], 0);

    run(scratch.program("chmod").args(["-R", "a+w", "log/consumers"]), "").success();
    assert_eq!(run(&mut read, "").text(), "a\n");
    run(&mut scratch.as_nobody("consumer create log audit --hold").unwrap(), "").success();
    assert_eq!(scratch.consumer("billing")["position"], 1);
    run(&mut scratch.as_nobody("retention clear log").unwrap(), "").ends(3, &["Permission denied"]);
}
