//! Bookmarks against trims, time, crashes and failures.

use firmlog::{Clock, Error, KeptBecause, Mode, Options, Trim};
use firmlog_simulation::{Fault, Loss, Machine};
use firmlog_tests::assert_fails;

use crate::service::*;

fn after_losing_everything(service: &Service) -> Service {
    let machine = service.machine.fork(0);
    machine.cut_power_losing(Loss::Everything);
    Service::on(machine, Options::new())
}

#[test]
fn a_bookmark_at_full_speed_never_passes_the_durable_end() {
    for steps in 0..120 {
        let service = Service::new();
        let subscriber = service.machine.spawn_subscriber().open(&Options::new().mode(Mode::Read)).unwrap();
        let consumer = subscriber.consumer("billing", plain()).unwrap();
        service.machine.arm(steps, Fault::PowerCut(Loss::Random));
        let mut committed = 0;
        let mut round = || -> firmlog::Result<()> {
            service.append(&[1; 9000])?;
            service.submit(&[2; 9000])?;
            let mut reader = consumer.read()?;
            while reader.next_record()?.is_some() {}
            consumer.commit(reader.position()).map(|()| committed = reader.position())
        };
        while round().is_ok() {}
        let service = Service::on(service.machine.clone(), Options::new());
        let position = service.consumer("billing", plain().create(false)).unwrap().position().unwrap();
        assert!((committed..=service.next_position().unwrap()).contains(&position), "a cut at step {steps}");
    }
}

#[test]
fn a_bookmark_beyond_the_durable_end_is_refused() {
    let service = Service::new();
    service.add(2, 10);
    let consumer = service.consumer("billing", plain()).unwrap();
    assert_eq!(service.submit(b"queued").unwrap(), 2);
    assert_fails!(consumer.commit(3), Error::InvalidArgument(_));
    assert_fails!(consumer.seek(3), Error::InvalidArgument(_));
    assert_fails!(service.consumer("audit", plain().start(3)), Error::InvalidArgument(_));
    assert_eq!(consumer.position().unwrap(), 0);
    service.sync().unwrap();
    consumer.commit(3).unwrap();
}

#[test]
fn a_bookmark_at_5_in_a_log_trimmed_to_100_tells_the_exact_loss_until_a_seek() {
    let service = Service::new();
    service.add(120, 10);
    let consumer = service.consumer("billing", plain().start(5)).unwrap();
    service.trim(Trim::new().before(100).exact(true)).unwrap();
    for _ in 0..2 {
        assert_fails!(consumer.read(), Error::Trimmed { position: 5, earliest_position: 100 });
    }
    let lag = consumer.lag().unwrap();
    assert_eq!((lag.lost_records, lag.records, lag.bytes), (95, 20, 200));
    assert_fails!(consumer.seek(99), Error::Trimmed { position: 99, earliest_position: 100 });
    consumer.seek(100).unwrap();
    assert_eq!((consumer.read().unwrap().position(), consumer.lag().unwrap().lost_records), (100, 0));
}

#[test]
fn a_bookmark_at_the_very_start_is_not_an_absent_one_and_never_expires() {
    let service = Service::with(hourly_by_age(DAY));
    assert_fails!(service.consumer("billing", plain().create(false)), Error::NoConsumer { .. });
    service.consumer("billing", plain()).unwrap();
    service.add(3, 10);
    service.consumer("audit", plain()).unwrap().commit(3).unwrap();

    let service = after_losing_everything(&service);
    let billing = service.consumer("billing", plain().start(2)).unwrap();
    assert_eq!(billing.read().unwrap().next_record().unwrap().unwrap().position, 0);
    service.machine.step_clock(ns(YEAR));
    assert_eq!(service.await_jump(), 3);
    service.add(1, 10);
    assert_fails!(billing.read(), Error::Trimmed { position: 0, earliest_position: 3 });
    let audit = service.consumer("audit", plain().create(false)).unwrap();
    assert_eq!(audit.read().unwrap().next_record().unwrap().unwrap().position, 3);
}

#[test]
fn a_stalled_hold_outlasts_a_restart_and_the_size_bound_and_is_named() {
    let service = Service::with(policy(Some(HOUR), |policy| policy.max_bytes = Some(100_000)));
    service.consumer("billing", holding()).unwrap();
    let service = after_losing_everything(&service);
    service.work(12, THIRD_BYTES);
    assert_eq!(service.status().unwrap().record_bytes, Some(240_000));
    assert_eq!(service.explanation().kept_because, Some(KeptBecause::Consumer("billing".into())));
    service.consumer("billing", plain().hold(false)).unwrap();
    assert_eq!(service.await_jump(), 6);
}

#[test]
fn a_hold_whose_first_setter_was_killed_is_durable_once_it_is_set_again() {
    for steps in 0..8 {
        let service = Service::new();
        service.consumer("billing", plain()).unwrap();
        let operator = service.operator();
        service.machine.arm(steps, Fault::Kill);
        drop(operator.consumer("billing", holding()));
        service.machine.disarm();
        service.consumer("billing", holding()).unwrap();
        let restarted = after_losing_everything(&service);
        assert!(restarted.consumer("billing", plain()).unwrap().hold().unwrap(), "a kill at step {steps}");
    }
}

#[test]
fn a_failed_sync_of_a_bookmark_stops_the_handle_and_lets_go_of_the_log() {
    let service = Service::new();
    service.add(3, 10);
    let (consumer, group) =
        (service.consumer("billing", plain()).unwrap(), service.group("workers", plain()).unwrap());
    service.machine.arm(0, Fault::FailedSync);
    assert_fails!(consumer.commit(2), Error::Stopped { .. });

    let steps = service.machine.steps();
    assert_fails!(consumer.commit(2), Error::Stopped { .. });
    assert_fails!(consumer.position(), Error::Stopped { .. });
    assert_fails!(consumer.seek(0), Error::Stopped { .. });
    assert_fails!(consumer.delete(), Error::Stopped { .. });
    assert_fails!(group.claim("one", 1, HOUR, None), Error::Stopped { .. });
    assert_fails!(service.consumer("audit", plain()), Error::Stopped { .. });
    assert_fails!(service.trim(Trim::new().before(1)), Error::Stopped { .. });
    assert_fails!(service.append(b""), Error::Stopped { .. });
    assert_eq!(service.machine.steps(), steps);

    // The value is readable and not durable, so the same commit has to write it again.
    let successor = Service::on(service.machine.clone(), Options::new());
    successor.consumer("billing", plain()).unwrap().commit(2).unwrap();
    assert_eq!(
        after_losing_everything(&successor).consumer("billing", plain()).unwrap().position().unwrap(),
        2
    );
}

#[test]
fn a_user_who_cannot_recover_the_log_keeps_a_bookmark_past_its_proven_end() {
    let service =
        Service::with(policy(None, |policy| (policy.max_age, policy.clock) = (Some(DAY), Clock::Writer)));
    service.add(3, 10);
    service.consumer("billing", plain()).unwrap().commit(3).unwrap();
    service.group("workers", plain()).unwrap().claim("one", 3, MINUTE, None).unwrap();
    let machine: Machine = service.machine.fork(0);
    machine.step_clock(ns(HOUR));

    let log = machine.spawn_subscriber().open(&Options::new().mode(Mode::Read)).unwrap();
    assert_eq!(log.status().unwrap().unproven_records, 1);
    let (consumer, group) =
        (log.consumer("billing", plain()).unwrap(), log.group("workers", plain()).unwrap());
    consumer.commit(3).unwrap();
    let claim = || group.claim("two", 3, MINUTE, Some(std::time::Duration::ZERO)).unwrap().len();
    assert_eq!([claim(), claim()], [2, 0]);
    group.ack(&[0, 1]).unwrap();
    assert_eq!(group.lag().unwrap().records, 1);
    let _successor = Service::on(machine, Options::new());
    assert_eq!(claim(), 1);
}
