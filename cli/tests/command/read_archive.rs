//! `read --archive`, and the hints that lead to it.

use crate::common::{Scratch, numbered_lines};

/// The log starts at 2500, and the consumer `late` is at 10.
fn trimmed() -> Scratch {
    let scratch = Scratch::with_archive();
    scratch.run("consumer create log late --start 10").success();
    scratch.run("trim log --before 2500 --exact").success();
    scratch
}

#[test]
fn it_reads_through_the_archive_into_the_log() {
    let scratch = trimmed();
    scratch.run("read log --from 5").ends(1, &["--archive", "--from 2500"]);
    assert_eq!(scratch.run("read log --archive --from 5").text(), numbered_lines(5..3000));

    let follower = scratch.start("read log --archive --follow --count 3001");
    scratch.feed("append log", numbered_lines(3000..3001)).success();
    assert_eq!(follower.wait().text(), numbered_lines(0..3001));
}

#[test]
fn a_consumer_that_a_trim_has_passed_catches_up() {
    let scratch = trimmed();
    scratch.run("read log --consumer late").ends(1, &["--archive"]);
    assert!(scratch.row("LOST").contains("--archive"));
    assert_eq!(scratch.run("read log --consumer late --archive -n 5").text(), numbered_lines(10..15));
    assert_eq!(scratch.run("read log --consumer late --archive").text(), numbered_lines(15..3000));
    scratch.run("status log --check").success();
}

#[test]
fn what_was_pruned_is_a_loss() {
    let scratch = trimmed();
    scratch.run("archive prune log --max-age 0").success();
    assert_eq!(scratch.run("read log --archive --from 5").ends(1, &["--from 2000"]), "");
    let words = ["10..2000", "--archive --from 2000 --count 500"];
    assert_eq!(scratch.run("read log --archive --consumer late").ends(1, &words), "");
}

#[test]
fn since_finds_archived_records_or_warns_of_them() {
    let scratch = trimmed();
    let since = format!("read log --since {}", scratch.arrival_ns(1000));
    assert_eq!(scratch.run(&format!("{since} --archive")).text(), numbered_lines(1000..3000));
    assert_eq!(scratch.run(&since).ends(0, &["--archive"]), numbered_lines(2500..3000));
    assert_eq!(scratch.run("read log --since now").text(), "");
}

#[test]
fn since_by_the_writers_clock_looks_past_an_early_record_in_the_log() {
    let scratch = Scratch::with_lines("");
    scratch.run("archive set log vault").success();
    let line = |day: u32| {
        format!("{{\"data\":\"{day}\",\"timestamp_ns\":{}}}\n", i64::from(day) * 86_400_000_000_000)
    };
    scratch.feed("append log --format json --wait-archived", [1, 9, 2, 8].map(line).concat()).success();
    scratch.run("trim log --before 2 --exact").success();
    assert_eq!(scratch.run("read log --archive --since 1970-01-06 --clock writer").text(), "9\n2\n8\n");
}
