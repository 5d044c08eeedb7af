//! What `append` asks of the kernel, as strace sees it.

use std::fs;
use std::process::Command;

use crate::common::{FIRMLOG, Running, Scratch, numbered_lines, run};
use firmlog_tests::{skip, without_io_uring};
use nix::errno::Errno;

const LINES: u64 = 20;
const CALLS: &str = "trace=openat,prctl,fcntl,fallocate,read,write,pwrite64,pwritev,fdatasync,/^io_uring";

fn firmlog(scratch: &Scratch, args: &str) -> Command {
    let mut command = scratch.command(args);
    command.env_remove("FIRMLOG_IO");
    command
}

/// The command under strace, or `None` after saying that the test is skipped.
fn traced(scratch: &Scratch, args: &str) -> Option<Command> {
    traced_with(scratch, &[], args)
}

fn traced_with(scratch: &Scratch, strace_args: &[&str], args: &str) -> Option<Command> {
    let works = scratch.program("strace").args(["-o", "trace", "true"]).output();
    if !works.is_ok_and(|output| output.status.success()) {
        skip("strace is missing, or may not trace here");
        return None;
    }
    let mut command = scratch.program("strace");
    command
        .args(strace_args)
        .args(["-f", "-y", "-o", "trace", "-e", CALLS, FIRMLOG])
        .args(args.split(' '))
        .env_remove("FIRMLOG_IO");
    Some(command)
}

/// Appends line by line, checks what both back ends must do, and returns the trace.
fn append_and_check(scratch: &Scratch, command: &mut Command) -> String {
    let mut append = Running::start(command);
    for position in 0..LINES {
        append.send(&format!("record {position}\n"));
        assert_eq!(append.line(), position.to_string());
    }
    append.finish().success();
    assert_eq!(
        scratch.run("read log").text(),
        (0..LINES).map(|n| format!("record {n}\n")).collect::<String>()
    );

    let trace = fs::read_to_string(scratch.path("trace")).unwrap();
    let direct =
        |call: &str| call.split(['|', ',', ')']).any(|flag| flag == "O_DIRECT") && !call.contains("= -1");
    assert!(trace.lines().any(direct) && trace.contains("fallocate("), "{trace}");
    assert_eq!(acknowledgements_after_a_sync(&trace), LINES, "{trace}");
    trace
}

/// Counts the positions printed after these steps in order: the line was read, a write began,
/// a sync of a segment began with no write after it, and that sync returned 0.
fn acknowledgements_after_a_sync(trace: &str) -> u64 {
    #[derive(Debug, PartialEq)]
    enum Step<'a> {
        Idle,
        Read,
        Written,
        Syncing { thread: &'a str },
        Synced,
    }
    let (mut step, mut count) = (Step::Idle, 0);
    let upkeep = trace
        .lines()
        .find(|line| line.contains("\"firmlog-upkeep\""))
        .and_then(|line| line.split(' ').next());
    for line in trace.lines() {
        let (thread, call) = line.split_once(' ').unwrap();
        let call = call.trim_start();
        // The writer's upkeep makes its own calls, on a thread that never commits.
        if Some(thread) == upkeep {
            continue;
        }
        let is_segment = call.contains(".flog>") || call.contains("firmlog.next.");
        if call.contains("read") && call.contains("\"record ") {
            step = Step::Read;
        } else if call.starts_with("write(1<") {
            assert_eq!(step, Step::Synced, "at {line} in\n{trace}");
            (step, count) = (Step::Idle, count + 1);
        } else if call.starts_with("io_uring_enter(") || call.starts_with("pwrite") && is_segment {
            if !matches!(step, Step::Idle | Step::Synced) {
                step = Step::Written;
            }
        } else if call.starts_with("fdatasync(") && is_segment && step == Step::Written {
            step = Step::Syncing { thread };
        }
        if step == (Step::Syncing { thread }) && call.contains("fdatasync") && call.ends_with("= 0") {
            step = Step::Synced;
        }
    }
    count
}

#[test]
fn the_ring_writes_directly_and_syncs_before_every_acknowledgement() {
    let scratch = Scratch::new();
    let Some(mut command) = traced(&scratch, "append log --print-positions") else { return };
    if !scratch.run("append probe --io uring").status.success() {
        return skip("io_uring is not available");
    }
    let trace = append_and_check(&scratch, &mut command);
    assert!(trace.matches("io_uring_enter(").count() as u64 >= LINES, "{trace}");
    assert_eq!(run(&mut firmlog(&scratch, "status log --json"), "").json()["io"]["backend"], "uring");
}

#[test]
fn a_refused_ring_works_the_same_and_status_says_why() {
    for errno in [Errno::EPERM, Errno::ENOSYS] {
        let scratch = Scratch::new();
        let Some(mut command) = traced(&scratch, "append log --print-positions") else { return };
        let trace = append_and_check(&scratch, without_io_uring(&mut command, errno as i32));
        assert!(trace.contains(&format!("= -1 {errno:?}")) && !trace.contains("io_uring_enter"), "{trace}");

        let refused = |args| run(without_io_uring(&mut firmlog(&scratch, args), errno as i32), "");
        let io = &refused("status log --json").json()["io"];
        let reason = io["reason"].as_str().unwrap();
        assert_eq!(io["backend"], "sync");
        assert!(reason.contains("io_uring") && reason.contains(errno.desc()), "{reason}");
        assert!(refused("status log").text().contains(reason));
        refused("append log --io uring").ends(3, &["io_uring", "seccomp"]);
    }
}

#[test]
fn the_sync_back_end_makes_no_ring_call_in_any_command() {
    let scratch = Scratch::new();
    let Some(mut command) = traced(&scratch, "append log --print-positions") else { return };
    assert!(!append_and_check(&scratch, command.env("FIRMLOG_IO", "sync")).contains("io_uring"));
    for args in ["read log", "status log", "trim log --before 1 --exact"] {
        run(traced(&scratch, args).unwrap().env("FIRMLOG_IO", "sync"), "").success();
        assert!(!fs::read_to_string(scratch.path("trace")).unwrap().contains("io_uring_"), "{args}");
    }
}

#[test]
fn the_lines_of_a_file_share_syncs() {
    let scratch = Scratch::new();
    fs::write(scratch.path("input"), numbered_lines(0..100_000)).unwrap();
    let Some(mut command) = traced(&scratch, "append log input") else { return };
    run(&mut command, "").success();
    let syncs = fs::read_to_string(scratch.path("trace")).unwrap().matches("fdatasync(").count();
    assert!((1..100).contains(&syncs), "{syncs} syncs");
}

#[test]
fn lines_with_ids_share_syncs_too() {
    let scratch = Scratch::new();
    fs::write(scratch.path("input"), (0..20_000).map(|id| format!("{{\"id\":{id}}}\n")).collect::<String>())
        .unwrap();
    let Some(mut command) = traced(&scratch, "append log input --id-field id") else { return };
    run(&mut command, "").success();
    let syncs = fs::read_to_string(scratch.path("trace")).unwrap().matches("fdatasync(").count();
    // A commit starts whenever the drive is free, so the count depends on the drive. Waiting for each line gives 20,000.
    assert!((1..10_000).contains(&syncs), "{syncs} syncs");
}

#[test]
fn a_failed_sync_is_never_acknowledged_and_ends_the_append_while_its_input_is_idle() {
    let scratch = Scratch::new();
    let fault = ["-e", "inject=fdatasync:error=EIO:when=15+"];
    let Some(mut command) = traced_with(&scratch, &fault, "append log --print-positions") else { return };
    let mut append = Running::start(&mut command);
    let mut acknowledged = 0;
    loop {
        append.send(&numbered_lines(acknowledged..acknowledged + 1));
        if append.line_or_end().is_none() {
            break;
        }
        acknowledged += 1;
        assert!(acknowledged < 50, "a failed sync was acknowledged");
    }
    append.wait().ends(3, &["Input/output error", &format!("appended {acknowledged} records")]);
    assert!(scratch.run("read log").text().starts_with(&numbered_lines(0..acknowledged)));
}
