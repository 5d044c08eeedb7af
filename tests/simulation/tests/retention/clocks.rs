//! Timestamps and clocks that are wrong.

use firmlog::Clock;

use crate::service::*;

const IN_1970_NS: i64 = 1;
const IN_2200_NS: i64 = 7_258_118_400_000_000_000;

fn by_writers_clock() -> Service {
    let mut policy = hourly_by_age(DAY);
    policy.clock = Clock::Writer;
    Service::with(policy)
}

#[test]
fn records_dated_1970_and_2200_are_kept_alike_by_default() {
    for timestamp_ns in [IN_1970_NS, IN_2200_NS] {
        let service = Service::with(hourly_by_age(DAY));
        let start_ns = service.now_ns();
        (0..7).for_each(|_| service.add_dated(timestamp_ns, THIRD_BYTES));
        assert_eq!(service.await_jump(), 7);
        assert_eq!(service.now_ns() - start_ns, ns(DAY + HOUR));
    }
}

#[test]
fn by_the_writers_clock_a_date_in_2200_or_none_counts_as_the_arrival() {
    for timestamp_ns in [IN_2200_NS, firmlog::NO_TIMESTAMP] {
        let service = by_writers_clock();
        let start_ns = service.now_ns();
        service.add_dated(timestamp_ns, 10);
        assert_eq!(service.await_jump(), 1);
        assert_eq!(service.now_ns() - start_ns, ns(DAY + HOUR));
    }
}

#[test]
fn by_the_writers_clock_a_segment_goes_with_its_youngest_record_and_none_overtakes_it() {
    let service = by_writers_clock();
    let start_ns = service.now_ns();
    let consumer = service.consumer("billing", plain().start(0)).unwrap();
    for hours_ago in [30, 40, 50, 40, 20, 40, 50, 50, 50] {
        service.add_dated(start_ns - hours_ago * ns(HOUR), THIRD_BYTES);
    }
    consumer.commit(4).unwrap();
    assert_eq!(consumer.lag().unwrap().until_loss, Some(4 * HOUR));
    assert_eq!((service.await_jump(), service.now_ns() - start_ns), (3, ns(HOUR)));
    assert_eq!((service.await_jump(), service.now_ns() - start_ns), (9, ns(5 * HOUR)));
}

#[test]
fn a_clock_set_back_an_hour_keeps_records_an_hour_longer_and_delays_no_pass() {
    let service = Service::with(hourly_by_age(DAY));
    service.work(1, 10);
    let arrival_ns = service.now_ns();
    service.add(1, 10);
    service.machine.step_clock(-ns(HOUR));
    service.add(1, 10);
    assert_eq!(service.status().unwrap().newest_arrival_ns, Some(arrival_ns));
    service.step_background().unwrap();
    assert_eq!(service.explanation().last_pass_ns, Some(service.now_ns()));
    assert_eq!(problems(&service), [""; 0]);
    assert_eq!((service.await_jump(), service.now_ns() - arrival_ns), (3, ns(DAY + HOUR)));
}

#[test]
fn a_clock_set_forward_a_year_expires_all_that_no_hold_protects() {
    let service = Service::with(hourly_by_age(DAY));
    service.add(9, THIRD_BYTES);
    let consumer = service.consumer("billing", holding().start(7)).unwrap();
    service.machine.step_clock(ns(YEAR));
    assert_eq!(service.await_jump(), 6);
    consumer.delete().unwrap();
    assert_eq!(service.await_jump(), 9);
}

#[test]
fn after_a_year_forward_and_back_the_age_bound_waits_and_says_so_and_the_others_hold() {
    let by_count = policy(Some(HOUR), |policy| (policy.max_age, policy.max_records) = (Some(DAY), Some(6)));
    let by_bytes = policy(Some(HOUR), |policy| {
        (policy.max_age, policy.max_bytes) = (Some(DAY), Some(6 * THIRD_BYTES as u64))
    });
    for (policy, earliest) in [(hourly_by_age(DAY), 0), (by_count, 6), (by_bytes, 6)] {
        let service = Service::with(policy);
        service.machine.step_clock(ns(YEAR));
        service.step_background().unwrap();
        service.add(1, THIRD_BYTES);
        service.machine.step_clock(-ns(YEAR));
        service.add(11, THIRD_BYTES);
        service.idle(3 * DAY);
        assert_eq!(service.earliest(), earliest);
        assert_one_problem(&problems(&service), "362.0 days ahead of the clock");
    }
}
