//! What a policy removes, and when.

use firmlog::{Error, KeptBecause, LimitedBy, Mode, Options, Retention, Trim};
use firmlog_simulation::Machine;
use firmlog_tests::assert_fails;

use crate::service::*;

#[test]
fn one_record_in_an_idle_log_goes_within_the_bound_the_roll_age_and_the_interval() {
    let service = Service::with(hourly_by_age(10 * HOUR));
    let start_ns = service.now_ns();
    service.add(1, 10);
    let first = service.explanation();
    assert_eq!(first.kept_because, Some(KeptBecause::Active));
    service.idle(HOUR);
    let later = service.explanation();
    assert_eq!(
        (later.kept_because, later.next_jump_ns),
        (Some(KeptBecause::WithinBounds), first.next_jump_ns)
    );
    assert_eq!(service.await_jump(), 1);
    assert!(service.now_ns() - start_ns <= ns(12 * HOUR));
    assert_eq!((service.status().unwrap().segments, service.explanation().kept_because), (0, None));
    assert_eq!(service.append(b"next").unwrap(), 1);
}

#[test]
fn a_quiet_log_expires_with_no_writer_alive() {
    for is_closed in [true, false] {
        let service = Service::with(hourly_by_age(DAY));
        service.add(2, 10);
        if is_closed {
            service.close().unwrap()
        } else {
            service.machine.cut_power()
        }
        let operator = service.operator();
        assert_eq!(operator.apply_retention(false).unwrap().removed_records, 0);
        service.machine.step_clock(ns(2 * DAY));
        assert_eq!(operator.status().unwrap().retention.unwrap().kept_because, Some(KeptBecause::NextPass));
        assert_eq!(operator.apply_retention(true).unwrap().removed_records, 2);
        assert_eq!(operator.apply_retention(false).unwrap().removed_records, 2);
        service.machine.cut_power();
        assert_eq!(Service::on(service.machine.clone(), Options::new()).append(b"next").unwrap(), 2);
    }
}

#[test]
fn without_an_interval_only_a_call_removes_anything() {
    let service = Service::with(policy(None, |policy| policy.max_age = Some(HOUR)));
    service.add(4, THIRD_BYTES);
    assert_eq!(service.explanation().next_jump_ns, Some(service.now_ns() + ns(HOUR) + 1));
    service.idle(DAY);
    assert_eq!(service.apply_retention(true).unwrap().removed_records, 4);
    assert_eq!(
        (service.earliest(), service.explanation().last_pass_ns, problems(&service)),
        (0, None, vec![])
    );
    assert_eq!(service.apply_retention(false).unwrap().removed_records, 4);

    service.add(4, THIRD_BYTES);
    service.clear_retention().unwrap();
    service.idle(DAY);
    assert_fails!(service.apply_retention(false), Error::InvalidArgument(_));
    assert_eq!(service.earliest(), 4);
}

#[test]
fn the_cadence_never_changes_what_may_be_removed() {
    for (clock, exact) in [firmlog::Clock::Arrival, firmlog::Clock::Writer]
        .into_iter()
        .flat_map(|clock| [(clock, false), (clock, true)])
    {
        let starts = [Some(10 * MINUTE), Some(5 * HOUR), Some(YEAR), None].map(|interval| {
            let service = Service::with(policy(interval, |policy| {
                (policy.max_age, policy.max_bytes, policy.max_records) =
                    (Some(10 * HOUR), Some(200_000), Some(25));
                (policy.clock, policy.exact) = (clock, exact);
            }));
            let mut rng = fastrand::Rng::with_seed(7);
            let day = |_| {
                for _ in 0..rng.u8(20..40) {
                    service
                        .add_dated(service.now_ns() + rng.i64(-12..3) * ns(HOUR), rng.usize(..THIRD_BYTES));
                    service.idle(rng.u32(..8) * 10 * MINUTE);
                }
                service.apply_retention(false).unwrap().earliest_position
            };
            Vec::from_iter((0..4).map(day))
        });
        assert!(
            starts[0].is_sorted_by(|a, b| a < b) && starts.iter().all(|other| *other == starts[0]),
            "{starts:?}"
        );
    }
}

#[test]
fn declaring_the_policy_at_every_start_does_not_put_the_pass_off() {
    let machine = Machine::new(1);
    for _ in 0..4 {
        let service = Service::on(machine.clone(), Options::new());
        service.set_retention(policy(Some(HOUR), |policy| policy.max_records = Some(1))).unwrap();
        service.add(3, THIRD_BYTES);
        service.idle(20 * MINUTE);
    }
    assert_eq!(Service::on(machine, Options::new()).earliest(), 6);
}

#[test]
fn consumed_drops_what_every_consumer_and_group_has_finished() {
    let service = Service::with(policy(None, |policy| (policy.consumed, policy.exact) = (true, true)));
    let pass = || service.apply_retention(false).unwrap().earliest_position;
    service.add(10, 10);
    assert_eq!(pass(), 0, "there is no consumer");

    let (consumer, group) =
        (service.consumer("billing", plain()).unwrap(), service.group("workers", plain()).unwrap());
    consumer.commit(8).unwrap();
    group.claim("one", 6, HOUR, None).unwrap();
    group.ack(&[0, 1, 3, 4, 5]).unwrap();
    assert_eq!(service.earliest(), 0, "acknowledging alone removed records");
    assert_eq!(pass(), 2);
    group.ack(&[2]).unwrap();
    assert_eq!(pass(), 6);
    group.delete().unwrap();
    assert_eq!(pass(), 8);
    consumer.delete().unwrap();
    assert_eq!(pass(), 8);
}

/// Twelve records, an hour apart and three to a segment. The last three are in the active one.
fn twelve_records() -> Machine {
    let service = Service::on(Machine::new(1), Options::new().segment_age(YEAR));
    service.work(12, THIRD_BYTES);
    service.close().unwrap();
    service.machine.clone()
}

fn expected(eligible_end: u64, held: Option<u64>, exact: bool) -> (u64, Option<LimitedBy>) {
    let free_end = eligible_end.min(held.unwrap_or(12));
    let earliest = if exact { free_end } else { (free_end / 3 * 3).min(9) };
    let holder = (free_end < eligible_end).then(|| LimitedBy::Consumer("billing".into()));
    (earliest, holder.or((earliest < eligible_end).then_some(LimitedBy::Segment)))
}

#[test]
fn every_mix_of_bounds_and_holds_cuts_where_it_should_and_says_what_limited_it() {
    let (machine, kept) = (twelve_records(), [None, Some(0), Some(5), Some(9), Some(12)]);
    for case in 0..2 * 5usize.pow(4) {
        let [by_age, by_bytes, by_count, held] = [0, 1, 2, 3].map(|digit| kept[case / 5usize.pow(digit) % 5]);
        let Some(least_kept) = [by_age, by_bytes, by_count].into_iter().flatten().min() else { continue };
        let mut policy = Retention::new(None);
        policy.max_age = by_age.map(|records| records as u32 * HOUR);
        policy.max_bytes = by_bytes.map(|records| records * THIRD_BYTES as u64);
        (policy.max_records, policy.exact) = (by_count, case >= 5usize.pow(4));

        let log = machine.fork(0).spawn().open(&Options::new().mode(Mode::Maintain)).unwrap();
        log.consumer("billing", plain().hold(held.is_some()).start(held.unwrap_or(0))).unwrap();
        log.set_retention(policy).unwrap();
        let report = log.apply_retention(false).unwrap();
        let outcome = (report.earliest_position, report.limited_by);
        assert_eq!(outcome, expected(12 - least_kept, held, policy.exact), "{policy:?}, held at {held:?}");
    }
}

#[test]
fn a_hold_limits_trims_at_and_around_both_ends() {
    let service = Service::on(twelve_records(), Options::new());
    let trim = |before| service.trim(Trim::new().before(before).exact(true));
    let outcome = |before| trim(before).map(|report| (report.earliest_position, report.limited_by)).unwrap();
    trim(4).unwrap();
    let consumer = service.consumer("billing", holding()).unwrap();
    assert_eq!([3, 4, 5, 12].map(outcome), [4, 4, 5, 12].map(|end| expected(end, Some(4), true)));
    assert_fails!(trim(13), Error::InvalidArgument(_));
    consumer.commit(12).unwrap();
    assert_eq!(outcome(12), (12, None));
}
