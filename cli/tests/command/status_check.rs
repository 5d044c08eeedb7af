//! Each cause for which `status --check` fails.

use crate::common::{Scratch, eventually, numbered_lines};

#[test]
fn lag_fails_past_half_the_retention_or_the_limit_given() {
    let scratch = Scratch::with_lines(numbered_lines(0..10));
    scratch.run("retention set log --interval manual --max-records 10").success();
    scratch.run("consumer create log billing --start 5").success();
    scratch.run("status log --check").success();
    scratch.run("status log --check --max-lag 49.5%").ends(1, &["billing", "5 records"]);
    scratch.run("status log --check --max-lag 1us").ends(1, &["billing", "behind"]);

    scratch.run("consumer seek log billing 4").success();
    scratch.run("status log --check").ends(1, &["billing", "50%"]);
    for args in ["", "--check --max-lag 60%", "--check --max-lag 15d"] {
        scratch.run(&format!("status log {args}")).success();
    }
}

#[test]
fn a_share_of_no_retention_says_that_it_checks_nothing() {
    Scratch::with_lines("a\n").run("status log --check --max-lag 50%").ends(0, &["no lag was checked"]);
}

#[test]
fn a_pass_is_overdue_while_no_writer_runs() {
    let scratch = Scratch::with_lines("a\n");
    scratch.run("retention set log --interval 1ms --max-age 7d").success();
    eventually("the pass is overdue", || scratch.status()["problems"][0].is_string());
    scratch.run("status log --check").ends(1, &["overdue", "no writer"]);
}

#[test]
fn a_scrub_is_needed_only_on_request() {
    let scratch = Scratch::with_lines("a\n");
    scratch.run("status log --check --max-scrub-age 30d").ends(1, &["scrub", "never"]);
    scratch.run("scrub log").success();
    scratch.run("status log --check --max-scrub-age 30d").success();
    scratch.run("status log --check --max-scrub-age 1us").ends(1, &["scrub is overdue"]);
}

#[test]
fn every_cause_is_named_in_every_form() {
    let scratch = Scratch::with_lines("a\nb\nc\n");
    scratch.run("consumer create log billing").success();
    scratch.run("consumer create log mailers --group --start 2").success();
    scratch.run("trim log --before 2 --exact").success();
    let check = |form| {
        let causes = ["billing has lost 2 records", "mailers lags", "scrub is overdue", "3 problems"];
        scratch.run(&format!("status log --check --max-lag 1us --max-scrub-age 1d {form}")).ends(1, &causes)
    };
    assert!(check("").contains("billing lost 2 unfinished records"));
    let status: serde_json::Value = serde_json::from_str(&check("--json")).unwrap();
    assert_eq!(status["problems"].as_array().unwrap().len(), 3);
    assert!(
        check("--prometheus")
            .lines()
            .any(|line| line.starts_with("firmlog_problems{") && line.ends_with(" 3"))
    );
}
