//! Setting, folding, verifying and pruning an archive, and what `status` and `trim` say about it.

use std::fs;

use crate::common::{Scratch, flip_bit, numbered_lines, run};
use serde_json::{Value, json};

#[test]
fn a_trim_waits_for_the_fold_and_says_so() {
    let scratch = Scratch::with_lines("a\nb\nc\n");
    let url = scratch.run("archive set log vault --json").json()["archive"]["url"].clone();
    assert_eq!(url, json!(scratch.path("vault").canonicalize().unwrap()));
    assert_eq!(scratch.run("trim log --before 2 --exact --json").json()["limited_by"], "archive");
    scratch.run("retention set log --interval manual --max-records 1 --exact").success();
    assert_eq!(scratch.status()["retention"]["kept_because"], "archive");
    assert_eq!(scratch.row("oldest record"), "stays because it has not been archived");

    let folded = scratch.follow_advice(&scratch.run("retention apply log").text());
    assert_eq!(folded, "Archived 3 records; the archive ends at position 3.\n");
    assert_eq!(scratch.run("retention apply log --json").json()["earliest_position"], 2);
    let again = scratch.run("archive log --json").json();
    assert_eq!(again, json!({ "archived_position": 3, "archived_records": 0 }));
}

#[test]
fn every_form_of_the_status_has_the_lag_and_the_check_judges_it() {
    let scratch = Scratch::with_archive();
    scratch.run("status log --check --max-archive-lag 0").success();
    scratch.feed("append log", "a\nb\n").success();
    scratch.run("status log --check --max-archive-lag 1h").success();
    scratch.run("status log --check --max-archive-lag 1us").ends(1, &["overdue", "no archiver"]);

    let (status, metrics) = (scratch.status(), scratch.run("status log --prometheus").text());
    let archive = &status["archive"];
    assert_eq!((&archive["archived_position"], &archive["lag_records"]), (&json!(3000), &json!(2)));
    let waited_ns = status["now_ns"].as_i64().unwrap() - scratch.arrival_ns(3000);
    assert!((archive["lag_seconds"].as_f64().unwrap() - waited_ns as f64 / 1e9).abs() < 1e-6);
    assert!(scratch.row("archive lag").ends_with(", 2 records"));
    let log = scratch.path("log").canonicalize().unwrap();
    for (name, value) in [("set", 1), ("position", 3000), ("lag_records", 2), ("archiver_alive", 0)] {
        assert!(metrics.contains(&format!("\nfirmlog_archive_{name}{{log={log:?}}} {value}\n")), "{metrics}");
    }
}

#[test]
fn a_failed_fold_fails_the_check_until_one_succeeds() {
    let scratch = Scratch::with_archive();
    fs::rename(scratch.path("vault"), scratch.path("away")).unwrap();
    scratch.run("archive log").ends(3, &["no such directory"]);
    scratch.run("status log --check").ends(1, &["the last fold failed"]);
    assert!(scratch.row("FOLD FAILED").contains("no such directory"));
    fs::rename(scratch.path("away"), scratch.path("vault")).unwrap();
    scratch.run("archive log").success();
    scratch.run("status log --check").success();
}

#[test]
fn unsetting_frees_the_trim_and_stays_on_record() {
    let scratch = Scratch::with_archive();
    scratch.feed("append log", "a\n").success();
    let report = scratch.run("archive unset log --json").json();
    assert_eq!(
        (&report["archive"], &report["former_archive"]["archived_position"]),
        (&Value::Null, &json!(3000))
    );
    assert!(scratch.row("former archive").contains("vault, up to position 3000"));
    assert_eq!(scratch.run("trim log --max-records 0 --exact --json").json()["earliest_position"], 3001);
    scratch.run("status log --check --max-archive-lag 1h").ends(0, &["the log has no archive"]);
}

#[test]
fn another_logs_archive_is_refused() {
    let scratch = Scratch::with_archive();
    scratch.feed("append other", "a\n").success();
    scratch.run("archive set other vault").ends(3, &["belongs to another log"]);
    assert!(scratch.run("status other --json").json()["archive"].is_null());
}

#[test]
fn a_damaged_object_holds_trims_until_a_verification_finds_it_mended() {
    let scratch = Scratch::with_archive();
    let report = scratch.run("archive verify vault --json").json();
    assert_eq!((&report["next_position"], &report["id"]), (&json!(3000), &scratch.status()["id"]));
    flip_bit(&scratch.objects()[2], 50_000);
    assert!(scratch.run("archive verify vault").ends(1, &["is damaged"]).contains("1000..2000"));
    scratch.run("status log --check").success();

    scratch.run("archive verify log").ends(1, &["is damaged"]);
    scratch.run("status log --check").ends(1, &["holds every trim"]);
    assert_eq!(scratch.run("trim log --before 5 --exact --json").json()["removed_records"], 0);
    flip_bit(&scratch.objects()[2], 50_000);
    assert!(scratch.follow_advice(&scratch.row("ARCHIVE DAMAGE")).ends_with("no damage.\n"));
    scratch.run("status log --check").success();
}

#[test]
fn only_the_log_can_tell_that_the_newest_object_is_missing() {
    let scratch = Scratch::with_archive();
    fs::remove_file(scratch.objects().last().unwrap()).unwrap();
    scratch.run("archive verify vault").success();
    assert!(scratch.run("archive verify log").ends(1, &[]).contains("missing"));
    scratch.run("archive verify nowhere").ends(3, &["no such directory"]);
    let Some(mut command) = scratch.as_nobody("archive verify log") else { return };
    run(&mut command, "").ends(1, &["without write access", "is damaged"]);
}

#[test]
fn what_a_prune_leaves_still_restores() {
    let scratch = Scratch::with_archive();
    let before = scratch.files("vault");
    let rehearsed = scratch.run("archive prune vault --older-than 0 --dry-run").text();
    assert_eq!(rehearsed, "Would remove 3 objects; the archive would start at position 2000.\n");
    assert!(scratch.files("vault") == before);

    assert_eq!(scratch.run("archive prune log --max-age 1d --json").json()["earliest_position"], 0);
    assert_eq!(scratch.run("archive prune log --max-age 0 --force --json").json()["earliest_position"], 2000);
    scratch.run("restore vault new").success();
    assert_eq!(scratch.run("read new").text(), numbered_lines(2000..3000));
}

#[test]
fn a_prune_stops_at_what_the_log_retains_or_a_consumer_holds_and_the_status_shows_the_start() {
    let scratch = Scratch::with_archive();
    scratch.run("retention set log --interval manual --max-age 30d").success();
    let prune = || scratch.run("archive prune log --max-age 0 --json").json();
    let stop = |report: Value| (report["earliest_position"].clone(), report["limited_by"].clone());
    assert_eq!(stop(prune()), (json!(0), json!("log")));
    assert!(scratch.run("archive prune log --max-age 0").text().contains("the log still has their records"));

    scratch.run("consumer create log billing --start 1500 --hold").success();
    scratch.run("trim log --max-records 0 --exact").success();
    assert_eq!(stop(prune()), (json!(1000), json!("consumer:billing")));
    assert_eq!(scratch.row("archive starts at"), "1000");

    assert_eq!(
        stop(scratch.run("archive prune log --max-age 0 --force --json").json()),
        (json!(2000), json!(null))
    );
    scratch.run("archive log").success();
    scratch.run("archive verify log").success();
    assert_eq!(scratch.status()["archive"]["start_position"], 2000);
    let (metrics, log) = (scratch.run("status log --prometheus").text(), scratch.path("log"));
    let sample = format!("\nfirmlog_archive_start_position{{log={:?}}} 2000\n", log.canonicalize().unwrap());
    assert!(metrics.contains(&sample), "{metrics}");
    scratch.run("status log --check").success();
}

#[test]
fn the_check_fails_after_a_prune_by_address_of_what_the_log_keeps_until_that_is_accepted() {
    let scratch = Scratch::with_archive();
    scratch.run("archive prune vault --max-age 0").success();
    scratch.run("archive log").success();
    scratch.run("status log --check").ends(1, &["their only copy", "holds every trim"]);
    assert_eq!(scratch.run("trim log --before 5 --exact --json").json()["removed_records"], 0);
    assert!(scratch.follow_advice(&scratch.row("ARCHIVE DAMAGE")).starts_with("Removed 0 objects"));
    scratch.run("status log --check").success();
}

#[test]
fn a_trim_that_a_damaged_archive_holds_gives_advice_that_releases_it() {
    for trim in ["trim log --max-records 5 --exact", "retention apply log"] {
        let scratch = Scratch::with_archive();
        scratch.run("retention set log --interval manual --max-records 2500 --exact").success();
        scratch.run("archive prune vault --max-age 0").success();
        scratch.run("archive log").success();
        let held = scratch.run(trim).text();
        assert!(held.starts_with("Removed 0 records") && held.contains("their only copy"), "{held}");
        scratch.follow_advice(&held);
        assert_ne!(scratch.run(&format!("{trim} --json")).json()["removed_records"], 0);
    }
}
