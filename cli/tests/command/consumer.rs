//! Managing consumers and groups.

use std::time::Duration;

use crate::common::{Scratch, run};
use firmlog::{ConsumerOptions, Log};
use serde_json::{Value, json};

/// A log of five records, and the group `mailers`, whose `worker` has claimed the first three.
fn with_claims(worker: &str) -> Scratch {
    let scratch = Scratch::with_lines("a\nb\nc\nd\ne\n");
    scratch.run("consumer create log mailers --group").success();
    let log = Log::open(scratch.path("log")).unwrap();
    let group = log.group("mailers", ConsumerOptions::new().create(false)).unwrap();
    group.claim(worker, 3, Duration::from_secs(3600), Some(Duration::ZERO)).unwrap();
    scratch
}

#[test]
fn both_kinds_are_created_moved_held_and_deleted() {
    let scratch = Scratch::with_lines("a\nb\nc\n");
    for (flag, group) in [("", false), ("--group", true)] {
        let created = scratch.run(&format!("consumer create log one --start 1 --json {flag}")).json();
        assert_eq!(
            created,
            json!({"name": "one", "group": group, "position": 1, "hold": false, "created": true})
        );
        for (place, position) in
            [("Next", 3), ("earliest", 0), ("2", 2), ("--since 1d", 0), ("--since now", 3)]
        {
            scratch.run(&format!("consumer seek log one {place}")).success();
            assert_eq!(scratch.consumer("one")["position"], position, "{place}");
        }
        for (word, hold) in [("ON", true), ("off", false)] {
            scratch.run(&format!("consumer hold log one {word}")).success();
            assert_eq!(scratch.consumer("one")["hold"], hold);
        }
        assert_eq!(scratch.consumer("one")["group"], group);
        scratch.run("consumer delete log one").success();
        assert_eq!(scratch.run("consumer list log --json").json(), json!([]));
    }
}

#[test]
fn creating_again_keeps_the_position_and_the_hold() {
    let scratch = Scratch::with_lines("a\nb\n");
    scratch.run("consumer create log billing --start 1 --hold").success();
    let again = scratch.run("consumer create log billing --start next").text();
    assert_eq!(again, "Kept the existing consumer billing at position 1, with a hold.\n");
    scratch.run("consumer create log billing --group").ends(2, &["not a group"]);
}

#[test]
fn a_mistyped_name_creates_nothing() {
    let scratch = Scratch::with_lines("a\n");
    for args in [
        "seek log biling 0",
        "hold log biling on",
        "delete log biling",
        "pending log biling",
        "ack log biling 0",
    ] {
        scratch.run(&format!("consumer {args}")).ends(3, &["no consumer or group", "biling"]);
    }
    assert_eq!(scratch.run("consumer list log").text(), "");
}

#[test]
fn a_name_that_is_unsafe_in_a_path_or_a_label_is_refused() {
    let scratch = Scratch::with_lines("a\n");
    for name in ["", "..", "../up", "a/b", "a b", "a\"b", "a\nb", "-a", "caf\u{e9}", &"x".repeat(129)] {
        run(scratch.command("consumer create log --").arg(name), "").ends(2, &["cannot name a consumer"]);
    }
    scratch.run(&format!("consumer create log {}", "_a.B-9".repeat(21))).success();
    assert_eq!(scratch.files("log/consumers").len(), 1);
}

#[test]
fn a_seek_outside_the_log_changes_nothing() {
    let scratch = Scratch::with_lines("a\nb\nc\n");
    scratch.run("consumer create log billing --start 2").success();
    scratch.run("trim log --before 1 --exact").success();
    scratch.run("consumer seek log billing 0").ends(1, &["trimmed", "earliest"]);
    scratch.run("consumer seek log billing 4").ends(2, &["next position is 3"]);
    assert_eq!(scratch.consumer("billing")["position"], 2);
}

#[test]
fn a_late_hold_says_that_the_loss_stands() {
    let scratch = Scratch::with_lines("a\nb\n");
    scratch.run("consumer create log billing").success();
    scratch.run("trim log --before 2 --exact").success();
    scratch.run("consumer hold log billing on").ends(0, &["does not bring back the 2 records"]);
    assert!(scratch.follow_advice(&scratch.row("LOST")).contains("(2 lost to a trim)"));
    scratch.run("status log --check").success();
}

#[test]
fn pending_records_are_listed_and_a_seek_says_that_it_forgets_them() {
    let scratch = with_claims("w\u{1b}[2J");
    let text = scratch.run("consumer pending log mailers").text();
    assert!(
        text.starts_with(r"position 0: claimed by w\u{1b}[2J, handed out 1 time, the lease ends in 5"),
        "{text}"
    );
    assert_eq!(scratch.run("consumer pending log mailers --json").json()[2]["worker"], "w\u{1b}[2J");
    assert!(scratch.row("group").starts_with("mailers at position 3, 3 pending: behind by 5 records"));
    scratch.run("read log --consumer mailers").ends(2, &["is a group"]);
    assert!(scratch.run("consumer seek log mailers 4").text().contains("forgot 3 pending records"));
}

#[test]
fn a_lost_pending_record_is_reported_until_it_is_acknowledged() {
    let scratch = with_claims("worker");
    scratch.run("trim log --before 1 --exact").success();
    assert!(scratch.row("LOST").ends_with("firmlog consumer pending log mailers"));
    let pending =
        scratch.run("consumer pending log mailers --json").ends(1, &["lost 1 pending", "consumer ack"]);
    let pending: Value = serde_json::from_str(&pending).unwrap();
    assert_eq!([0, 1].map(|index| pending[index]["lost"] == true), [true, false]);

    scratch.run("consumer ack log mailers 0 4").ends(2, &["4 has not been claimed"]);
    assert_eq!(scratch.run("consumer ack log mailers 0").text(), "Acknowledged 1 pending record.\n");
    scratch.run("status log --check").success();
    assert_eq!(scratch.consumer("mailers")["pending"], 2);
}

#[test]
fn a_dead_record_fails_the_check_until_it_is_requeued() {
    let scratch = with_claims("worker");
    scratch.run("consumer create log billing --ordered").ends(2, &["--group"]);
    let kept = scratch.run("consumer create log mailers --group --ordered --max-deliveries 1").text();
    assert!(kept.contains("ordered by key, handing a record out at most 1 time."), "{kept}");
    assert_eq!(
        scratch.run("consumer nack log mailers 1 --delay 30s").text(),
        "Took back 1 pending record.\n"
    );
    scratch.run("status log --check").ends(1, &["group mailers has 1 dead record"]);
    assert!(scratch.follow_advice(&scratch.row("DEAD")).starts_with("position 1: claimed by worker"));
    let metrics = scratch.run("status log --prometheus").text();
    assert!(
        metrics.lines().any(|line| line.starts_with("firmlog_consumer_dead_records") && line.ends_with(" 1"))
    );

    assert_eq!(scratch.run("consumer requeue log mailers 0 1 --json").json()["requeued"], 1);
    scratch.run("status log --check").success();
    scratch.run("consumer create log mailers --group --ordered=off").success();
    let shown = scratch.consumer("mailers");
    assert_eq!(
        ["pending", "dead", "ordered", "max_deliveries"].map(|key| shown[key].to_string()),
        ["3", "0", "false", "1"]
    );
}
