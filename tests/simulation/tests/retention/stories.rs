//! Three ways in which retention has surprised the operators of other logs.

use std::time::Duration;

use firmlog::{Clock, Error, KeptBecause, Options};
use firmlog_simulation::Machine;
use firmlog_tests::assert_fails;

use crate::service::*;

fn oldest_age_ns(service: &Service) -> i64 {
    service.now_ns() - service.status().unwrap().oldest_arrival_ns.unwrap()
}

#[test]
fn under_a_bound_of_24_hours_no_record_lives_to_be_40_hours_old() {
    let service = Service::with(hourly_by_age(DAY));
    for hour in 1..=72 {
        service.work(1, 10);
        let age_ns = oldest_age_ns(&service);
        assert!(age_ns <= ns(DAY + DAY / 10 + HOUR), "too much is kept in hour {hour}");
        assert!(age_ns >= ns(DAY.min(hour * HOUR)), "too little is kept in hour {hour}");
    }
}

#[test]
fn where_a_record_of_40_hours_outlives_a_bound_of_24_the_status_says_why() {
    let after_40_hours = |service: &Service| {
        service.work(40, 10);
        assert_eq!(oldest_age_ns(service), ns(40 * HOUR));
        let told = service.explanation();
        assert_eq!(told.window, Some(DAY));
        (told.kept_because.unwrap(), told.next_jump_ns.is_some())
    };
    for (segment_age, reason) in [(7 * DAY, KeptBecause::Active), (30 * HOUR, KeptBecause::WithinBounds)] {
        let service = Service::on(Machine::new(1), Options::new().segment_age(segment_age));
        service.set_retention(hourly_by_age(DAY)).unwrap();
        assert_eq!(after_40_hours(&service), (reason, true));
        service.await_jump();
    }
    for interval in [Some(2 * DAY), None] {
        let service = Service::with(policy(interval, |policy| policy.max_age = Some(DAY)));
        assert_eq!(after_40_hours(&service), (KeptBecause::NextPass, true));
        interval.into_iter().for_each(|_| _ = service.await_jump());
    }
    let service = Service::with(hourly_by_age(DAY));
    service.consumer("billing", holding()).unwrap();
    assert_eq!(after_40_hours(&service), (KeptBecause::Consumer("billing".into()), false));
}

#[test]
fn a_consumer_that_is_off_for_9_days_under_a_bound_of_7_is_warned_of_and_told_its_loss() {
    let service = Service::with(hourly_by_age(7 * DAY));
    let consumer = service.consumer("billing", plain()).unwrap();
    service.work(3 * 24, 10);
    assert_eq!(problems(&service), [""; 0]);
    service.work(24, 10);
    assert_one_problem(&problems(&service), "billing lags: it is 4.0 days behind, more than 50%");
    let lag = consumer.lag().unwrap();
    assert_eq!((lag.records, lag.bytes, lag.age, lag.until_loss), (96, 960, 4 * DAY, Some(3 * DAY)));

    service.work(5 * 24, 10);
    let lost = service.earliest();
    assert!((30..=48).contains(&lost), "{lost} hours are lost");
    assert_one_problem(&problems(&service), &format!("billing has lost {lost} records"));
    let lag = consumer.lag().unwrap();
    assert_eq!((lag.lost_records, lag.records, lag.until_loss), (lost, 9 * 24 - lost, Some(Duration::ZERO)));
    assert_fails!(consumer.read(), Error::Trimmed { position: 0, earliest_position } if *earliest_position == lost);
}

#[test]
fn a_consumer_with_a_hold_is_off_for_9_days_and_loses_nothing() {
    let service = Service::with(hourly_by_age(7 * DAY));
    let consumer = service.consumer("billing", holding()).unwrap();
    service.work(9 * 24, 10);
    let lag = consumer.lag().unwrap();
    assert_eq!((lag.lost_records, lag.records, lag.until_loss), (0, 9 * 24, None));
    assert_one_problem(&problems(&service), "billing lags");
    consumer.commit(9 * 24).unwrap();
    assert!(service.await_jump() >= 30);
}

#[test]
fn a_backfill_of_last_year_is_kept_from_its_arrival() {
    let service = Service::with(hourly_by_age(7 * DAY));
    (0..10).for_each(|_| service.add_dated(service.now_ns() - ns(YEAR), THIRD_BYTES));
    service.idle(7 * DAY);
    assert!(service.earliest() == 0 && !service.explanation().expires_on_arrival);
    assert_eq!(service.await_jump(), 10);
}

#[test]
fn by_the_writers_clock_a_backfill_is_warned_of_even_once_it_is_gone() {
    let mut by_writer = hourly_by_age(7 * DAY);
    (by_writer.clock, by_writer.exact) = (Clock::Writer, true);
    let service = Service::with(by_writer);
    (0..10).for_each(|_| service.add_dated(service.now_ns() - ns(YEAR), 10));
    assert!(service.explanation().expires_on_arrival);
    assert_eq!(service.await_jump(), 10);
    service.idle(DAY);
    assert!(service.operator().status().unwrap().retention.unwrap().expires_on_arrival);

    service.add_dated(service.now_ns() - ns(DAY), 10);
    assert!(!service.explanation().expires_on_arrival);
    assert_eq!(service.await_jump(), 11);
    assert!(!service.explanation().expires_on_arrival);
}
