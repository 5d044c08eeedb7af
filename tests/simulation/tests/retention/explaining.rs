//! What the status says of the front of the log, held against what then happens.

use std::time::Duration;

use firmlog::{Check, KeptBecause, MaxLag, Options};
use firmlog_simulation::Machine;

use crate::service::*;

#[test]
fn the_earliest_position_jumps_when_and_where_the_status_said() {
    for seed in 0..60 {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        let segment_age = if rng.bool() { Duration::ZERO } else { rng.u32(1..12) * HOUR };
        let service = Service::on(Machine::new(seed), Options::new().segment_age(segment_age));
        let policy = policy(Some(rng.u32(1..30) * 10 * MINUTE), |policy| {
            policy.max_age = Some(rng.u32(1..10) * HOUR);
            policy.max_records = rng.bool().then(|| rng.u64(..10));
            policy.exact = rng.u8(..3) == 0;
        });
        service.set_retention(policy).unwrap();
        for _ in 0..12 {
            service.add(1, rng.usize(..2 * THIRD_BYTES));
            service.idle(rng.u32(..9) * 10 * MINUTE);
        }
        while service.earliest() < 12 {
            service.await_jump();
        }
    }
}

#[test]
fn no_jump_is_foretold_that_a_hold_would_prevent() {
    let service = Service::with(hourly_by_age(DAY));
    service.add(7, THIRD_BYTES);
    let consumer = service.consumer("billing", holding().start(2)).unwrap();
    let told = service.explanation();
    assert_eq!(told.kept_because, Some(KeptBecause::WithinBounds));
    assert_eq!((told.next_earliest_position, told.next_jump_ns), (Some(3), None));
    consumer.commit(4).unwrap();
    assert_eq!(service.await_jump(), 3);
    assert_eq!(service.explanation().kept_because, Some(KeptBecause::Consumer("billing".into())));
}

#[test]
fn the_window_is_the_age_bound_unless_a_size_bound_cuts_deeper() {
    for exact in [false, true] {
        let mut policy = hourly_by_age(DAY);
        (policy.max_records, policy.exact) = (Some(6), exact);
        let service = Service::with(policy);
        service.work(6, THIRD_BYTES);
        assert_eq!(service.explanation().window, Some(DAY));
        for _ in 0..6 {
            service.work(1, THIRD_BYTES);
            assert_eq!(service.explanation().window, Some(7 * HOUR));
        }
        service.idle(2 * DAY);
        service.work(1, 10);
        assert_eq!(service.explanation().window, Some(DAY), "the log has become quiet");
    }
}

#[test]
fn a_failed_pass_shows_until_one_succeeds() {
    let service = Service::with(hourly_by_age(DAY));
    service.add(1, 10);
    service.consumer("billing", plain().start(1)).unwrap();
    let sound = service.machine.file("consumers/billing.consumer").unwrap();
    service.machine.set_file("consumers/billing.consumer", &[0xa5; 8192]);
    service.idle(2 * DAY);

    let status = service.operator().status().unwrap();
    let problems = status.problems(Check::new());
    assert_one_problem(&problems[..1], "billing.consumer\" is damaged");
    assert_one_problem(&problems[1..], "the last retention pass failed");
    assert_eq!(status.retention.unwrap().kept_because, Some(KeptBecause::Consumer("billing".into())));

    service.machine.set_file("consumers/billing.consumer", &sound);
    assert_eq!(service.await_jump(), 1);
    assert_eq!(crate::service::problems(&service), [""; 0]);
}

#[test]
fn a_pass_is_overdue_once_a_whole_interval_has_been_missed() {
    let service = Service::with(hourly_by_age(DAY));
    service.work(3, 10);
    service.close().unwrap();
    let operator = service.operator();
    service.machine.step_clock(ns(2 * HOUR));
    assert_eq!(problems(&operator), [""; 0]);
    service.machine.step_clock(ns(2 * HOUR));
    assert_one_problem(&problems(&operator), "overdue by 3.0 hours: no writer");
    operator.apply_retention(false).unwrap();
    assert_eq!(problems(&operator), [""; 0]);
}

#[test]
fn lag_is_judged_by_a_time_or_by_a_share_of_any_bound() {
    let bounds = [
        ("max_age", policy(None, |policy| policy.max_age = Some(10 * HOUR))),
        ("max_bytes", policy(None, |policy| policy.max_bytes = Some(100))),
        ("max_records", policy(None, |policy| policy.max_records = Some(10))),
    ];
    for (bound, policy) in bounds {
        let service = Service::with(policy);
        service.consumer("billing", plain()).unwrap();
        service.work(5, 10);
        assert_eq!(problems(&service), [""; 0]);
        service.work(1, 10);
        assert_one_problem(&problems(&service), bound);
        let status = service.status().unwrap();
        assert_eq!(
            [MaxLag::Share(0.7), MaxLag::Age(6 * HOUR)]
                .map(|lag| status.problems(Check::new().max_lag(lag)).len()),
            [0, 0]
        );
        assert_one_problem(&status.problems(Check::new().max_lag(MaxLag::Age(5 * HOUR))), "6.0 hours behind");
    }
}

#[test]
fn a_scrub_is_overdue_only_for_one_who_asks() {
    let service = Service::new();
    let problems = |limit| service.status().unwrap().problems(Check::new().max_scrub_age(limit));
    assert_eq!(problems(None), [""; 0]);
    assert_one_problem(&problems(Some(DAY)), "there has never been one");
    service.scrub().unwrap();
    service.machine.step_clock(ns(3 * DAY));
    assert_eq!(problems(Some(3 * DAY)), [""; 0]);
    assert_one_problem(&problems(Some(DAY)), "the last was 3.0 days ago");
}
