//! Each mistake gets an error that names its cause, and changes nothing.

use std::fs;
use std::io::Write;

use crate::common::{FIRMLOG, Running, Scratch, numbered_lines, run};
use firmlog::limits::RECORD_BYTES;

#[test]
fn a_folder_without_a_log_is_named_and_left_as_it_is() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("empty")).unwrap();
    for args in [
        "read",
        "read --follow",
        "status",
        "status --check",
        "trim --before 0",
        "retention show",
        "retention set --interval 1h --consumed",
        "consumer list",
    ] {
        for dir in ["empty", "absent"] {
            scratch.run(&format!("{args} {dir}")).ends(3, &["no log", dir]);
        }
    }
    assert!(scratch.files("empty").is_empty() && !scratch.path("absent").exists());
}

#[test]
fn an_unreadable_input_creates_no_log() {
    let scratch = Scratch::new();
    scratch.run("append log absent.txt").ends(3, &["absent.txt", "No such file"]);
    scratch.run("append log .").ends(3, &["Is a directory"]);
    assert!(!scratch.path("log").exists());
}

#[test]
fn a_second_writer_is_told_who_has_the_log() {
    let scratch = Scratch::new();
    let mut first = scratch.start("append log --print-positions");
    first.send("first\n");
    first.line();
    let holder = first.child.id().to_string();
    scratch.feed("append log", "second\n").ends(3, &["locked", &holder, "nothing was appended"]);
    scratch.start("append log").wait().ends(3, &["locked"]);
    first.finish().success();
    assert_eq!(scratch.run("read log").text(), "first\n");
}

#[test]
fn wrong_arguments_are_usage_errors() {
    let scratch = Scratch::with_lines("a\nb\n");
    for (args, cause) in [
        ("read log --from 3", "next position is 2"),
        ("read log --from 18446744073709551615 --follow", "next position is 2"),
        ("trim log --before 3 --exact", "next position is 2"),
        ("read log --from -1", "negative"),
        ("read log --from 0 --since 1h", "cannot be used with"),
        ("read log --clock writer", "--since"),
        ("read log --since 01/02/2026", "day and month"),
        ("trim log --exact", "--max-records"),
        ("trim log --exact --max-age 1M", "minutes or months"),
        ("trim log --exact --max-bytes -1MiB", "negative"),
        ("retention set log --max-age 7d", "--interval"),
        ("retention set log --interval manual", "--max-records"),
        ("retention set log --interval never --max-age 7d", "the word manual"),
        ("retention set log --interval 0 --max-age 7d", "must lie between"),
        ("retention set log --interval 1h --max-records 5 --clock writer", "--max-age"),
        ("retention apply log", "no retention policy"),
        ("status log --max-lag 50%", "--check"),
        ("status log --check --max-lag 0.5", "50%"),
        ("status log --check --max-lag -5%", "negative"),
        ("read log --consumer billing --from 1", "cannot be used with"),
        ("read log --consumer billing --unproven", "cannot be used with"),
        ("consumer create log billing --start 3", "next position is 2"),
        ("consumer seek log billing", "--since"),
        ("consumer seek log billing last", "earliest, or next"),
        ("archive", "Usage"),
        ("archive log", "firmlog archive set log URL"),
        ("archive log --follow", "no archive"),
        ("archive log --interval 1s", "--follow"),
        ("archive log --follow --json", "cannot be used with"),
        ("archive verify log", "no archive"),
        ("archive prune log", "--max-age"),
        ("archive prune log --max-age 1d", "no archive"),
        ("archive set log ftp://new", "not supported"),
        ("archive set file:///new log", "not an archive's address"),
        ("restore vault file:///new", "not an archive's address"),
        ("restore vault new --before 1 --take-over", "cannot be used with"),
        ("restore vault new --before 1 --until now", "cannot be used with"),
        ("repair log", "--from-archive"),
        ("repair log --from-archive", "no archive"),
        ("repair log --from-archive --accept-loss 1", "cannot be used with"),
        ("read log --archive", "no archive"),
        ("append log --wait-archived", "no archive"),
        ("retention resume log", "no retention policy"),
        ("status log --max-archive-lag 1h", "--check"),
        ("append new --segment-bytes 1KiB", "64 KiB"),
        ("append new --io fast", "auto, uring, sync"),
        ("", "Usage"),
    ] {
        assert_eq!(scratch.run(args).ends(2, &[cause]), "", "{args}");
    }
    assert_eq!(scratch.run("read log").text(), "a\nb\n");
    assert!(!scratch.path("new").exists());
    assert!(scratch.status()["retention"].is_null() && scratch.run("consumer list log").text().is_empty());
}

#[test]
fn an_endless_line_is_refused_and_the_lines_before_it_are_counted() {
    let scratch = Scratch::new();
    let mut append = scratch.start("append log --print-positions");
    append.send("a\nb\n");
    let stdin = append.child.stdin.as_mut().unwrap();
    let mebibyte = vec![b'x'; 1 << 20];
    let taken_mib = (0..200).take_while(|_| stdin.write_all(&mebibyte).is_ok()).count();
    assert!(taken_mib <= 67, "it took {taken_mib} MiB");
    assert_eq!(append.wait().ends(3, &["line 3", "64 MiB", "appended 2 records"]), "0\n1\n");
    assert_eq!(scratch.run("read log").text(), "a\nb\n");
}

#[test]
fn endless_input_is_refused_in_bounded_memory_and_creates_no_log() {
    let scratch = Scratch::new();
    for (format, memory_mib) in [("lines", 200), ("raw", 200), ("json", 700)] {
        let script =
            format!("ulimit -v {}; exec \"$0\" append log /dev/zero --format {format}", memory_mib << 10);
        let append = Running::start(scratch.program("sh").args(["-c", &script, FIRMLOG]));
        append.wait().ends(3, &["limit of", "nothing was appended"]);
        assert!(!scratch.path("log").exists());
    }
}

#[test]
fn a_line_may_reach_the_limit_but_not_pass_it() {
    let scratch = Scratch::new();
    let input = [vec![b'x'; RECORD_BYTES], vec![b'\n'], vec![b'y'; RECORD_BYTES + 1], vec![b'\n']].concat();
    scratch.feed("append log", input).ends(3, &["line 2", "appended 1 record"]);
    assert_eq!(scratch.status()["record_bytes"], RECORD_BYTES);
}

#[test]
fn an_oversized_length_is_refused_without_waiting_for_its_bytes() {
    let scratch = Scratch::new();
    let mut append = scratch.start("append log --format length-prefixed");
    append.send("text, by mistake");
    append.wait().ends(3, &["record 1 claims 1952807028 bytes", "big-endian"]);
}

#[test]
fn files_that_are_not_the_logs_own_are_left_alone() {
    let scratch = Scratch::new();
    let foreign = ["notes.txt", "7.flog", "00000000000000000000.flog.bak", "firmlog.conf", ".hidden"];
    fs::create_dir(scratch.path("log")).unwrap();
    for name in foreign {
        fs::write(scratch.path("log").join(name), name).unwrap();
    }
    run(&mut scratch.command("append log --segment-bytes 64k"), numbered_lines(0..3000)).success();
    scratch.run("trim log --max-records 0 --exact").success();
    scratch.feed("append log", "a\n").success();
    scratch.run("status log --check").success();
    let files = scratch.files("log");
    assert!(foreign.iter().all(|name| files[*name] == name.as_bytes()));
}
