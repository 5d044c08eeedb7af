//! Leases as time passes.

use std::time::Duration;

use firmlog::{Error, Group, Options, Trim};
use firmlog_tests::assert_fails;

use crate::service::*;

/// Each position, with its count of deliveries.
fn claim(group: &Group, worker: &str, count: usize, lease: Duration) -> firmlog::Result<Vec<(u64, u32)>> {
    let claims = group.claim(worker, count, lease, Some(Duration::ZERO))?;
    Ok(claims.iter().map(|claim| (claim.position, claim.deliveries)).collect())
}

#[test]
fn ended_leases_go_out_again_first_and_oldest_first_with_their_count() {
    let service = Service::new();
    service.add(7, 10);
    let group = service.group("workers", plain()).unwrap();
    assert_eq!(claim(&group, "one", 2, 2 * MINUTE).unwrap(), [(0, 1), (1, 1)]);
    assert_eq!(claim(&group, "two", 1, HOUR).unwrap(), [(2, 1)]);
    assert_eq!(claim(&group, "three", 2, MINUTE).unwrap(), [(3, 1), (4, 1)]);
    assert_eq!([group.ack(&[1, 1]).unwrap(), group.ack(&[1]).unwrap()], [1, 0]);

    service.machine.step_clock(ns(2 * MINUTE));
    service.machine.cut_power();
    let service = Service::on(service.machine.clone(), Options::new());
    let group = service.group("workers", plain()).unwrap();
    assert_eq!(claim(&group, "four", 2, MINUTE).unwrap(), [(0, 2), (3, 2)]);
    service.machine.step_clock(ns(MINUTE));
    assert_eq!(claim(&group, "five", 4, MINUTE).unwrap(), [(0, 3), (3, 3), (4, 2), (5, 1)]);
    let pending = group.pending().unwrap();
    let holders: Vec<_> = pending.iter().map(|pending| (pending.position, pending.worker.as_str())).collect();
    assert_eq!(holders, [(0, "five"), (2, "two"), (3, "five"), (4, "five"), (5, "five")]);
    let lag = group.lag().unwrap();
    assert_eq!((lag.records, lag.bytes, lag.age), (6, 60, 3 * MINUTE));
}

#[test]
fn a_worker_extends_only_the_leases_that_it_still_has() {
    let service = Service::new();
    service.add(3, 10);
    let group = service.group("workers", plain()).unwrap();
    claim(&group, "slow", 3, MINUTE).unwrap();
    service.machine.step_clock(ns(MINUTE));
    assert_eq!(claim(&group, "quick", 1, DAY).unwrap(), [(0, 2)]);
    assert_eq!(group.extend("slow", &[0, 1, 9], HOUR).unwrap(), [1]);
    service.machine.step_clock(ns(HOUR) - 1);
    assert_eq!(claim(&group, "quick", 3, DAY).unwrap(), [(2, 2)]);
    service.machine.step_clock(1);
    assert_eq!(claim(&group, "quick", 3, DAY).unwrap(), [(1, 2)]);
}

#[test]
fn a_groups_hold_covers_its_pending_records() {
    let service = Service::new();
    service.add(6, 10);
    let group = service.group("workers", holding()).unwrap();
    let trim = || service.trim(Trim::new().before(6).exact(true)).unwrap().earliest_position;
    claim(&group, "one", 4, MINUTE).unwrap();
    group.ack(&[0, 2, 3]).unwrap();
    assert_eq!(trim(), 1);
    group.ack(&[1]).unwrap();
    assert_eq!(trim(), 4);
}

#[test]
fn pending_and_unclaimed_records_that_a_trim_took_are_reported_until_that_is_accepted() {
    let service = Service::new();
    service.add(6, 10);
    let group = service.group("workers", plain()).unwrap();
    claim(&group, "one", 2, MINUTE).unwrap();
    group.ack(&[0]).unwrap();
    service.trim(Trim::new().before(4).exact(true)).unwrap();
    service.machine.step_clock(ns(MINUTE));

    assert!(group.pending().unwrap()[0].lost);
    assert_one_problem(&problems(&service), "group workers has lost 3 records");
    assert_fails!(claim(&group, "two", 9, MINUTE), Error::Trimmed { position: 1, earliest_position: 4 });
    group.ack(&[1]).unwrap();
    assert_fails!(claim(&group, "two", 9, MINUTE), Error::Trimmed { position: 2, earliest_position: 4 });
    group.seek(4).unwrap();
    assert_eq!(claim(&group, "two", 9, MINUTE).unwrap(), [(4, 1), (5, 1)]);
    assert_eq!(problems(&service), [""; 0]);
}
