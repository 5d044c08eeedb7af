//! The three forms of `status`, and its check.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::common::{Scratch, closed_pipe, run};
use firmlog::{Batch, Log};
use serde_json::json;

#[test]
fn every_form_gives_the_same_figures() {
    let scratch = Scratch::with_lines("a\nbb\nccc\n");
    scratch.run("trim log --before 1 --exact").success();
    let status = scratch.status();
    let text = scratch.run("status log --check").text();
    let metrics = scratch.run("status ./log/ --prometheus").text();

    let log = scratch.path("log").canonicalize().unwrap();
    for (name, value) in [("earliest_position", 1), ("next_position", 3), ("records", 2), ("record_bytes", 5)]
    {
        assert_eq!(status[name], value);
        assert!(metrics.contains(&format!("\nfirmlog_{name}{{log={log:?}}} {value}\n")), "{metrics}");
    }
    for row in
        ["earliest position  1\n", "next position      3\n", "2 (5 bytes)", status["id"].as_str().unwrap()]
    {
        assert!(text.contains(row), "{text}");
    }
    assert_eq!((&status["damage"], &status["writer_pid"]), (&json!([]), &json!(null)));
}

#[test]
fn the_live_writer_and_its_back_end_are_shown() {
    let scratch = Scratch::new();
    let mut append = scratch.start("append log --io sync --print-positions");
    append.send("a\n");
    append.line();
    let status = scratch.status();
    assert_eq!(status["writer_pid"], append.child.id());
    assert_eq!(status["io"]["backend"], "sync");
}

#[test]
fn a_missing_segment_fails_the_check_alone() {
    let scratch = Scratch::with_segments();
    fs::remove_file(&scratch.segments()[1].1).unwrap();
    assert!(scratch.run("status log").text().contains("\ndamage "));
    assert_eq!(scratch.status()["damage"].as_array().unwrap().len(), 1);
    assert!(
        scratch.run("status log --check --prometheus").ends(1, &["check failed"]).contains("firmlog_records")
    );
    run(scratch.command("status log --check").stdout(closed_pipe()), "").ends(1, &["check failed"]);
}

#[test]
fn odd_names_stay_text_in_every_form() {
    let scratch = Scratch::new();
    let (dir, source) = (OsStr::from_bytes(b"l\xff\"og\n\x1b"), "a\"b\\c\n\u{1b}[2J");
    let log = Log::open(scratch.path("").join(dir)).unwrap();
    log.append_batch(Batch::new(&["x"]).mark(source, 7)).unwrap();
    log.close().unwrap();

    let status = |args| run(scratch.command(args).arg(dir), "");
    assert_eq!(status("status --json").json()["marks"], json!({source: 7}));
    assert!(status("status").text().contains(r#"a"b\c\n\u{1b}[2J = 7"#));
    let metrics = status("status --prometheus").text();
    assert!(metrics.contains(r#"\"og\n\\u{1b}",source="a\"b\\c\n\\u{1b}[2J"} 7"#), "{metrics}");
    assert!(metrics.lines().all(|line| line.starts_with("# ") || line.starts_with("firmlog_")));
}
