//! C and C++ programs on a drive that fails a flush or fills up.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use firmlog_drive::{Drive, FileSystem, Spec};

use crate::examples::{SERVICE, Service, assert_answers_are_true, check_service, records};
use crate::prefix::{Prefix, Program, SANITIZED};

/// With a journal, the flush that fails might be the journal's, which ends the file system.
fn drive() -> Option<Drive> {
    Drive::or_skip(Spec::new(FileSystem::Ext4WithoutJournal))
}

#[test]
fn a_failed_flush_is_outcome_unknown_then_stopped_and_a_reopen_recovers() {
    let Some(prefix) = Prefix::or_skip() else { return };
    let program = prefix.build("tests/c/programs/failed_flush.c", SANITIZED);
    for io in ["auto", "sync"] {
        let Some(drive) = drive() else { return };
        let log = drive.path().join("log");
        let mut command = program.command();
        command.arg("recovers").arg(&log).env("FIRMLOG_IO", io).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "ready");
        drive.fail_flush_after(0);
        child.stdin.take().unwrap().write_all(b"\n").unwrap();
        assert!(child.wait().unwrap().success());

        drive.power_on().unwrap();
        assert_eq!(records(&log), (0..60).map(|position| vec![position; 100]).collect::<Vec<_>>());
    }
}

/// One test, because the service is slow to compile.
#[test]
fn the_service_tells_the_truth_on_a_sound_a_full_and_a_failing_drive() {
    let Some(prefix) = Prefix::or_skip() else { return };
    let program = prefix.build(SERVICE, SANITIZED);
    check_service(|| program.command());
    let Some(drive) = drive() else { return };
    serve_through_failed_flushes(&program, &drive);
    serve_through_a_full_disk(&program, &drive);
}

fn serve_through_failed_flushes(program: &Program, drive: &Drive) {
    let log = drive.path().join("flushes");
    let service = Service::start(program.command(), &log);
    let mut answered = service.ask_together(0, 8);
    for flushes in 0..3 {
        drive.fail_flush_after(flushes);
        answered.extend(service.ask_together(flushes + 1, 8));
        assert!(!drive.cancel_flush_failure());
    }
    answered.extend(service.ask_together(4, 8));
    assert!(answered.iter().all(|(_, answer)| answer.starts_with("ok ")));
    assert_eq!(service.stop().matches("reopening").count(), 3);
    drive.power_on().unwrap();
    assert_answers_are_true(&log, &answered);
}

fn serve_through_a_full_disk(program: &Program, drive: &Drive) {
    let log = drive.path().join("full");
    let service = Service::start(program.command(), &log);
    let mut answered = Vec::new();
    let mut ask = || {
        let request = format!("{0} {1}", answered.len(), answered.len().to_string().repeat(200_000));
        let answer = service.ask(std::slice::from_ref(&request)).remove(0);
        answered.push((request, answer.clone()));
        answer
    };
    assert_eq!(ask(), "ok 0");
    let ballast = drive.fill().unwrap();
    assert!((0..90).any(|_| ask() == "full"));
    fs::remove_file(ballast).unwrap();
    assert!(ask().starts_with("ok "));
    assert_eq!(service.stop(), "");
    assert_answers_are_true(&log, &answered);
}
