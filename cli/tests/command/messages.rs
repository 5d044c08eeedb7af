//! An error speaks of what the user of the command did, and not of the library's calls.

use std::fs;

use crate::common::{Outcome, Scratch};

#[track_caller]
fn assert_says(outcome: Outcome, exit_status: i32, words: &[&str]) {
    for term in ["handle", "mode ", "open it", "_bytes", "_age"] {
        assert!(!outcome.stderr.contains(term), "{}", outcome.stderr);
    }
    outcome.ends(exit_status, words);
}

#[test]
fn a_mistyped_archive_subcommand_is_blamed_and_not_the_folder() {
    let scratch = Scratch::with_lines("a\n");
    for (args, mistyped, meant) in [
        ("archive verfy log", "'verfy'", "'verify'"),
        ("archive verfy --json log", "'verfy'", "'verify'"),
        ("archive prun --max-age 1d log", "'prun'", "'prune'"),
        ("archive sett log vault", "'sett'", "'set'"),
        ("archive check log", "'check'", "--help"),
    ] {
        scratch.run(args).ends(2, &["unrecognized subcommand", mistyped, meant]);
    }
    scratch.run("archive log extra").ends(2, &["'extra'"]);
    scratch.run("archive absent --folow").ends(2, &["'--folow'"]);
}

#[test]
fn the_lock_error_speaks_of_the_append_and_not_of_handles() {
    let scratch = Scratch::new();
    let mut first = scratch.start("append log --print-positions");
    first.send("first\n");
    first.line();
    assert_says(
        scratch.feed("append log", "second\n"),
        3,
        &["cannot append", "locked by", "run this command again"],
    );
}

#[test]
fn a_fenced_log_names_the_command_that_reads_it() {
    let scratch = Scratch::with_lines("a\n");
    for args in ["archive set log vault", "archive log", "restore vault new --take-over"] {
        scratch.run(args).success();
    }
    for args in ["archive log", "append log", "archive unset log"] {
        assert_says(scratch.feed(args, "b\n"), 3, &["fenced", "firmlog read"]);
    }
}

#[test]
fn a_refused_value_or_call_is_named_as_the_command_spells_it() {
    let scratch = Scratch::with_lines("a\n");
    for (args, words) in [
        ("append log --segment-bytes 1KiB", "--segment-bytes is"),
        ("append log --segment-age 80000d", "--segment-age is"),
        ("retention set log --interval 1h --max-age 80000d", "--max-age is"),
        ("retention set log --interval 0 --max-age 1d", "--interval is"),
        ("retention apply log", "firmlog retention set"),
    ] {
        assert_says(scratch.run(args), 2, &[words]);
    }
    for args in [
        "retention set log --interval 1h --max-age 1d",
        "archive set log vault",
        "archive log",
        "restore vault new",
    ] {
        scratch.run(args).success();
    }
    assert_says(scratch.run("retention apply new"), 2, &["firmlog retention resume"]);
}

#[test]
fn a_url_in_place_of_any_folder_or_file_is_refused_and_not_repeated() {
    let scratch = Scratch::new();
    for args in [
        "append URL",
        "append log URL",
        "trim URL --before 0",
        "retention show URL",
        "consumer list URL",
        "scrub URL",
        "repair URL --from-archive",
        "archive URL",
        "restore vault URL",
        "bench URL",
        "doctor URL",
        "plug verify URL --acks acks",
        "plug verify log --acks URL",
        "plug run URL --power-off false --power-on false --timeout 1s --write-time 1ms",
        "plug run log --power-off false --power-on false --report URL",
        "plug write URL",
        "generate man URL",
    ] {
        let outcome = scratch.run(&args.replace("URL", "s3://key:hunter2@logs/x"));
        assert!(!outcome.stderr.contains("hunter2"), "{args}: {}", outcome.stderr);
        outcome.ends(2, &["not an archive's address"]);
        assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0, "{args}");
    }
}
