//! `read --consumer` moves the bookmark behind its output, and never past a record that was not delivered.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

use crate::common::{FIRMLOG, Running, Scratch, closed_pipe, eventually, numbered_lines, run};

const READ: &str = "read log --consumer billing";

fn with_consumer(records: u64) -> Scratch {
    let scratch = Scratch::with_lines(numbered_lines(0..records));
    scratch.run("consumer create log billing").success();
    scratch
}

fn position(scratch: &Scratch) -> u64 {
    scratch.consumer("billing")["position"].as_u64().unwrap()
}

#[test]
fn each_run_goes_on_where_the_last_one_ended() {
    let scratch = Scratch::with_lines("a\nb\nc\n");
    assert_eq!(scratch.run(&format!("{READ} -n 1")).ends(0, &["created consumer billing"]), "a\n");
    assert_eq!(scratch.run(READ).text(), "b\nc\n");
    assert_eq!(scratch.run(READ).text(), "");
    scratch.feed("append log", "\n\n").success();
    assert_eq!(scratch.run(&format!("{READ} --format raw")).text(), "");
    assert_eq!(position(&scratch), 5);
}

#[test]
fn a_closed_pipe_or_a_full_device_commits_nothing() {
    for records in [1, 3000] {
        let scratch = with_consumer(records);
        run(scratch.command(READ).stdout(closed_pipe()), "").success();
        let full = File::options().write(true).open("/dev/full").unwrap();
        run(scratch.command(READ).stdout(full), "").ends(3, &["No space"]);
        assert_eq!(position(&scratch), 0);
    }
}

#[test]
fn records_left_in_a_pipe_are_not_committed() {
    for follow in ["", "--follow"] {
        let scratch = with_consumer(10);
        let (mut reader, writer) = io::pipe().unwrap();
        let read = Running::start(scratch.command(&format!("{READ} {follow}")).stdout(writer));
        reader.read_exact(&mut [0; 50]).unwrap();
        drop(reader);
        read.wait().success();
        assert_eq!(position(&scratch), 0);
    }
}

#[test]
fn a_long_read_commits_on_its_way_and_a_kill_skips_nothing() {
    let scratch = with_consumer(100_000);
    let (mut reader, writer) = io::pipe().unwrap();
    let read = Running::start(scratch.command(READ).stdout(writer));
    let mut taken = 0;
    eventually("the bookmark moves", || {
        reader.read_exact(&mut [0; 100 * 100]).unwrap();
        taken += 100;
        position(&scratch) > 0
    });
    drop(read);
    let committed = position(&scratch);
    assert!(committed <= taken && taken < 100_000, "{committed} of {taken}");
    assert!(scratch.run(READ).text() == numbered_lines(committed..100_000));
}

#[test]
fn an_idle_follower_has_committed_all_that_it_printed() {
    let scratch = with_consumer(0);
    let follower = scratch.start(&format!("{READ} --follow"));
    for next in 1..3 {
        scratch.feed("append log", "a\n").success();
        assert_eq!(follower.line(), "a");
        eventually("the record is committed", || position(&scratch) == next);
    }
    scratch.run("consumer delete log billing").success();
    scratch.feed("append log", "a\n").success();
    follower.wait().ends(3, &["no consumer"]);
}

#[test]
fn an_output_file_is_synced_before_each_commit_and_records_share_commits() {
    let scratch = with_consumer(20_000);
    let traced = |fault: &[&str]| {
        let mut command = scratch.program("strace");
        command.args(["-y", "-o", "trace", "-e", "trace=fdatasync,pwrite64"]).args(fault).arg(FIRMLOG);
        run(command.args(READ.split(' ')).stdout(File::create(scratch.path("out")).unwrap()), "")
    };
    if !scratch.program("strace").args(["-o", "trace", "true"]).output().is_ok_and(|ran| ran.status.success())
    {
        return firmlog_tests::skip("strace is missing, or may not trace here");
    }
    traced(&["-e", "inject=fdatasync:error=EIO:when=1"]).ends(3, &["cannot sync standard output"]);
    assert_eq!(position(&scratch), 0);

    traced(&[]).success();
    let trace = fs::read_to_string(scratch.path("trace")).unwrap();
    assert!(trace.starts_with("fdatasync(1<") && trace.matches("fdatasync(1<").count() < 20, "{trace}");
    assert_eq!(position(&scratch), 20_000);
}

#[test]
fn a_loss_is_exact_and_stands_until_the_suggested_command_is_run() {
    for dir in [&b"log"[..], b"it's a $log", b"l\xff'og\n"].map(OsStr::from_bytes) {
        let scratch = with_consumer(120);
        scratch.run(&format!("{READ} --count 5")).success();
        scratch.run("trim log --before 100 --exact").success();
        fs::rename(scratch.path("log"), scratch.path("").join(dir)).unwrap();
        let read = || run(scratch.command("read --consumer billing").arg(dir), "");
        assert_eq!(read().ends(1, &["billing lost 95 unread records", "5..100"]), "");
        scratch.follow_advice(&read().stderr);
        assert_eq!(read().text(), numbered_lines(100..120));
    }
}

#[test]
fn damage_stops_the_bookmark_at_the_first_unreadable_record() {
    let scratch = Scratch::with_segments();
    let segments = scratch.segments();
    let (lost, resume) = (segments[1].0, segments[2].0);
    fs::remove_file(&segments[1].1).unwrap();
    assert!(scratch.run(READ).ends(1, &["damaged"]) == numbered_lines(0..lost));
    let moved = scratch.follow_advice(&scratch.run(READ).stderr);
    assert!(moved.contains(&format!("from position {lost} to {resume}")), "{moved}");
    assert!(scratch.run(READ).text() == numbered_lines(resume..3000));
}
