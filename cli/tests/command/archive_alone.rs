//! `read` and `status` on an archive whose log is gone.

use std::fs;

use crate::common::{Scratch, numbered_lines};

#[test]
fn read_selects_as_it_does_in_a_log() {
    let scratch = Scratch::with_archive();
    let [since, until] = [1000, 2000].map(|position| scratch.arrival_ns(position));
    fs::remove_dir_all(scratch.path("log")).unwrap();
    let read = |options: &str| scratch.run(&format!("read vault {options}"));
    assert_eq!(read("--archive").text(), numbered_lines(0..3000));
    assert_eq!(read("--from 998 -n 4").text(), numbered_lines(998..1002));
    assert_eq!(read(&format!("--since {since} --until {until}")).text(), numbered_lines(1000..2000));
    assert_eq!(read(&format!("--since {until} --clock writer")).text(), numbered_lines(2000..3000));
    assert_eq!(read("--reverse --last 2").text(), numbered_lines(2999..3000) + &numbered_lines(2998..2999));
    assert_eq!(read("--key absent").text(), "");
    read("--consumer billing").ends(2, &["--consumer needs a log"]);
    read("--follow").ends(2, &["cannot be followed"]);

    scratch.run("archive prune vault --max-age 0").success();
    read("--from 5").ends(1, &["--from 2000"]);
    assert_eq!(
        read(&format!("--since {since}")).ends(0, &["below position 2000"]),
        numbered_lines(2000..3000)
    );
}

#[test]
fn status_has_text_json_and_metrics_and_sees_a_missing_object() {
    let scratch = Scratch::with_archive();
    let url = format!("file://{}", scratch.path("vault").display());
    let status = scratch.run(&format!("status {url} --json --check")).json();
    assert_eq!([&status["records"], &status["objects"]], [3000, 4]);
    for key in ["id", "earliest_position", "next_position", "oldest_arrival_ns", "newest_arrival_ns"] {
        assert_eq!(status[key], scratch.status()[key], "{key}");
    }
    assert!(scratch.run("status vault").text().contains("4 objects"));
    let page = scratch.run(&format!("status log {url} --prometheus")).text();
    assert!(page.contains(&format!("firmlog_archive_position{{log=\"{url}\"}} 3000\n")), "{page}");
    assert_eq!(page.matches("# TYPE firmlog_archive_position ").count(), 1);
    scratch.run("status vault --check --max-archive-lag 1h").ends(0, &["no limit was checked"]);

    fs::remove_file(&scratch.objects()[2]).unwrap();
    scratch.run("status vault --check").ends(1, &["missing"]);
    assert_eq!(scratch.run("read vault").ends(1, &["--from 2000"]), numbered_lines(0..1000));
}

#[test]
fn an_address_without_an_archive_or_with_a_password_is_refused() {
    let scratch = Scratch::with_lines("");
    fs::create_dir(scratch.path("empty")).unwrap();
    for command in ["read", "status", "status log"] {
        scratch.run(&format!("{command} empty")).ends(3, &["there is no log"]);
        scratch
            .run(&format!("{command} file://{}", scratch.path("empty").display()))
            .ends(3, &["no archive here"]);
        let outcome = scratch.run(&format!("{command} s3://key:hunter2@logs/x"));
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
        assert!(!outcome.ends(2, &["AWS_*"]).contains("hunter2"));
    }
}
