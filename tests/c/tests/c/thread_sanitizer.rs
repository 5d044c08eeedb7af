//! Programs under ThreadSanitizer, with the suppression file that `make install` leaves.

use std::process::Command;

use firmlog_tests::scratch;

use crate::prefix::{Prefix, Program, run};

const FLAGS: &str = "-g -fsanitize=thread -pthread";

fn suppressed(prefix: &Prefix, program: &Program) -> Command {
    let file = run(prefix.command("pkg-config").args(["--variable=tsan_suppressions", "firmlog"]));
    let mut command = program.command();
    command.env("TSAN_OPTIONS", format!("suppressions='{}'", file.trim()));
    command
}

#[test]
fn thread_sanitizer_reports_nothing_in_the_library() {
    let Some(prefix) = Prefix::or_skip() else { return };
    for (source, cases) in [
        ("threads.c", &["appending", "shutdown_under_appends", "close_under_waits"][..]),
        ("shared.c", &["event_loop_through_a_death", "threads_through_a_death"]),
        ("archive.c", &["archiver", "reading_on", "take_over"]),
    ] {
        let program = prefix.build(format!("tests/c/programs/{source}"), FLAGS);
        for case in cases {
            let folder = scratch();
            run(suppressed(&prefix, &program).arg(case).arg(folder.path().join("log")));
        }
    }
}

#[test]
fn thread_sanitizer_still_reports_a_race_in_the_program() {
    let Some(prefix) = Prefix::or_skip() else { return };
    let (program, folder) = (prefix.build("tests/c/programs/race.c", FLAGS), scratch());
    let output = suppressed(&prefix, &program).arg(folder.path().join("log")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(said.matches("WARNING: ThreadSanitizer").count(), 1, "{said}");
    assert!(said.contains("global 'unguarded'"), "{said}");
}
