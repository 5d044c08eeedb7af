//! `backup`.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::common::{Scratch, eventually, flip_bit, numbered_lines};

fn entries(scratch: &Scratch) -> usize {
    fs::read_dir(scratch.path(".")).unwrap().count()
}

#[test]
fn it_copies_a_log_and_says_how_to_resume_its_retention() {
    let scratch = Scratch::with_segments();
    scratch.run("consumer create log billing").success();
    scratch.run("retention set log --interval 1h --max-records 1 --exact").success();
    let report = scratch.run("backup log copy").text();
    assert!(
        report.starts_with("Copied 3000 records and 1 consumer into copy, at positions 0..3000."),
        "{report}"
    );
    assert_eq!(scratch.run("read copy").text(), numbered_lines(0..3000));
    scratch.run("retention apply copy").ends(2, &["paused"]);
    scratch.follow_advice(&report);
    assert_eq!(scratch.run("retention apply copy --json").json()["earliest_position"], 2999);

    let report = scratch.run("backup copy nested/second/ --json").json();
    let expected = json!({
        "id": scratch.run("status nested/second --json").json()["id"], "earliest_position": 2999,
        "next_position": 3000, "trimmed_records": 0, "consumers": 1, "retention_paused": true,
    });
    assert_eq!(report, expected);
}

#[test]
fn bad_input_and_damage_leave_nothing() {
    let scratch = Scratch::with_segments();
    scratch.feed("append other", "a\n").success();
    scratch.run("backup log other").ends(3, &["already holds a log"]);
    scratch.run("backup log log/copy").ends(2, &["the log's own folder"]);
    scratch.run("backup log .").ends(2, &["lies inside that folder"]);
    scratch.run("backup log s3://bucket/copy").ends(2, &["TO must be a path"]);
    scratch.run("backup nowhere copy").ends(3, &["no log"]);
    let (_, segment) = &scratch.segments()[1];
    flip_bit(segment, 50_000);
    scratch.run("backup log copy").ends(1, &[segment.file_name().unwrap().to_str().unwrap(), "positions"]);
    assert_eq!(entries(&scratch), 2);
}

#[test]
fn ctrl_c_leaves_nothing() {
    let scratch = Scratch::with_segments();
    let log = firmlog::Log::open(scratch.path("log")).unwrap();
    log.append(&vec![0; 8 << 20]).unwrap();
    for name in ["a", "b"] {
        log.consumer(name, firmlog::ConsumerOptions::new()).unwrap();
    }
    // A paused backup cannot end before the signal. One that has ended before the pause is tried again.
    let backup = loop {
        let backup = scratch.start("backup log copy");
        eventually("the backup has begun", || entries(&scratch) > 1);
        backup.signal(Signal::SIGSTOP);
        std::thread::sleep(std::time::Duration::from_millis(20));
        if scratch.path(".copy.restoring").exists() && !scratch.path(".copy.restoring/consumers").exists() {
            break backup;
        }
        backup.signal(Signal::SIGCONT);
        backup.wait().success();
        fs::remove_dir_all(scratch.path("copy")).unwrap();
    };
    backup.signal(Signal::SIGINT);
    backup.signal(Signal::SIGCONT);
    let outcome = backup.wait();
    assert_eq!(outcome.status.signal(), Some(Signal::SIGINT as i32), "{}", outcome.stderr);
    assert_eq!(outcome.stderr, "firmlog: interrupted; no backup was made\n");
    assert_eq!(entries(&scratch), 1);
}
