//! A host or a guest that is paused or slow.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use firmlog::{Batch, Error, Log, Mode, Result};
use firmlog_tests::puppet::{append_at, obey, puppet};
use firmlog_tests::{
    Child, PATIENCE, Site, assert_fails, assert_holds, block_on, each_backend, eventually, let_others_block,
    payload, read_all, readable, role,
};

use super::host_pid;

const TIMEOUT: Duration = Duration::from_millis(100);

/// On a loaded machine even a running host can miss so short a timeout. The id makes it safe to try again.
#[track_caller]
fn insist(log: &Log, position: u64) {
    let (records, id) = ([payload(position, 100)], position.to_string());
    eventually(|| match log.append_batch(Batch::new(&records).id(id.as_bytes())) {
        Err(Error::Unavailable { .. } | Error::OutcomeUnknown { .. }) => false,
        positions => (assert_eq!(positions.unwrap().start, position), true).1,
    });
}

fn impatient(site: &Site) -> Log {
    site.shared_options().timeout(Some(TIMEOUT)).open(&site.path).unwrap()
}

#[track_caller]
fn assert_unavailable<T>(host: &Child, call: impl FnOnce() -> Result<T>) {
    let started = Instant::now();
    let message = assert_fails!(call(), Error::Unavailable { pid, .. } if *pid == Some(host.pid()));
    assert!(
        started.elapsed() >= TIMEOUT && message.contains(&format!("process {}", host.pid())),
        "{message}"
    );
}

/// Every call is refused, beside a paused host and on a handle that was opened only afterwards.
fn refuse_everything(site: &Site, log: &Log, host: &Child) -> Log {
    assert_unavailable(host, || log.append(b"refused"));
    assert_unavailable(host, || log.submit(b"refused"));
    assert_unavailable(host, || block_on(log.append_async(b"refused")));
    assert_unavailable(host, || log.append_batch(Batch::<&[u8]>::new(&[]).mark("refused", 1)));
    // Only a part of it fits into the ring.
    assert_unavailable(host, || log.append(&vec![1; 1 << 20]));
    assert_unavailable(host, || {
        let ticket = log.append_queue().unwrap().push(b"refused".to_vec());
        eventually(|| ticket.outcome().is_some());
        ticket.outcome().unwrap()
    });
    let late = impatient(site);
    assert_unavailable(host, || late.append(b"refused"));
    late
}

#[test]
fn a_paused_host_is_named_and_what_was_refused_meanwhile_never_appears() {
    let puppet = puppet();
    each_backend(|site| {
        let (host, log) = (puppet.open(site), impatient(site));
        insist(&log, 0);
        host.pause();
        let late = refuse_everything(site, &log, &host);
        assert_holds(&log, 0..1);
        host.resume();
        insist(&log, 1);
        insist(&late, 2);
        host.append_at(3..4);
        [log, late].iter().for_each(|log| log.close().unwrap());
        host.finish();
        let log = site.writer();
        assert_holds(&log, 0..4);
        assert_eq!(log.mark("refused").unwrap(), None);
    });
}

#[test]
fn what_was_refused_is_not_sent_to_the_successor_of_a_paused_host() {
    let puppet = puppet();
    each_backend(|site| {
        let (mut host, log) = (puppet.open(site), impatient(site));
        insist(&log, 0);
        host.pause();
        let late = refuse_everything(site, &log, &host);
        host.kill();
        insist(&log, 1);
        insist(&late, 2);
        assert_holds(&log, 0..3);
        assert_eq!((log.mark("refused").unwrap(), host_pid(site)), (None, Some(std::process::id())));
    });
}

#[test]
fn a_handle_closes_beside_a_paused_host() {
    let puppet = puppet();
    each_backend(|site| {
        let (host, log) = (puppet.open(site), impatient(site));
        insist(&log, 0);
        host.pause();
        let ticket = log.append_queue().unwrap().push(b"refused".to_vec());
        // It fails unless the ticket has expired before the call.
        let closed = log.close();
        assert!(matches!(closed, Ok(()) | Err(Error::Unavailable { .. } | Error::OutcomeUnknown { .. })));
        assert!(
            matches!(ticket.outcome(), Some(Err(Error::Unavailable { .. } | Error::Closed))),
            "{ticket:?}"
        );
        host.resume();
        host.append_at(1..2);
        host.finish();
        assert_holds(&site.writer(), 0..2);
    });
}

#[test]
fn try_submit_does_not_wait_for_a_paused_host_and_its_descriptor_says_when_to_go_on() {
    let puppet = puppet();
    each_backend(|site| {
        for is_killed in [false, true] {
            let site = site.beside(&format!("log-{is_killed}"));
            let (mut host, log) = (puppet.open(&site), site.shared());
            let (descriptor, records) = (log.fd().unwrap(), [payload(1, 100)]);
            let reset = || nix::unistd::read(descriptor, &mut [0; 8]).unwrap();
            append_at(&log, 0..1);
            host.pause();
            for _ in 0..3 {
                assert_fails!(log.try_submit_batch(Batch::new(&["refused"])), Error::Again);
            }
            while readable(descriptor, TIMEOUT) {
                reset();
            }
            if is_killed {
                host.kill()
            } else {
                host.resume()
            }
            eventually(|| {
                assert!(readable(descriptor, PATIENCE));
                reset();
                !matches!(log.try_submit_batch(Batch::new(&records)), Err(Error::Again))
            });
            log.wait(1, None).unwrap();
            assert_holds(&log, 0..2);
        }
    });
}

#[test]
fn a_guest_that_is_paused_or_killed_in_the_middle_of_a_huge_batch_delays_nobody() {
    let puppet = puppet();
    let guest = role("guest", |site, parent| {
        let log = site.shared();
        append_at(&log, 0..1);
        parent.say("open");
        parent.expect("send");
        let ticket = log.append_queue().unwrap().push(payload(41, 12 << 20));
        parent.say("sending");
        eventually(|| ticket.outcome().is_some());
        assert_eq!(ticket.outcome().unwrap().unwrap(), 41..42);
    });
    each_backend(|site| {
        for is_killed in [false, true] {
            let site = site.beside(&format!("log-{is_killed}"));
            let (host, mut guest) = (puppet.open(&site), guest.open(&site));
            // So the guest gets no further than what its ring holds.
            host.pause();
            guest.say("send");
            guest.expect("sending");
            guest.pause();
            host.resume();
            let log = site.shared();
            append_at(&log, 1..21);
            host.append_at(21..41);
            if is_killed {
                guest.kill();
                guest.wait();
                append_at(&log, 41..42);
            } else {
                guest.resume();
                guest.finish();
            }
            append_at(&log, 42..43);
            assert_holds(&log, 0..43);
        }
    });
}

#[test]
fn a_guest_that_reads_no_answers_delays_nobody() {
    const BATCHES: usize = 1000;
    let puppet = puppet();
    let guest = role("guest", |site, parent| {
        let log = site.shared();
        append_at(&log, 0..1);
        parent.say("open");
        parent.expect("send");
        // Refusals are the longest answers.
        let records: [&[u8]; 1] = [b"refused"];
        let (queue, batch) = (log.append_queue().unwrap(), Batch::new(&records).expect_position(0));
        let tickets: Vec<_> = (0..BATCHES).map(|_| queue.push(batch)).collect();
        parent.say("sending");
        eventually(|| tickets.iter().all(|ticket| ticket.outcome().is_some()));
        for ticket in tickets {
            assert_fails!(ticket.outcome().unwrap(), Error::Conflict { .. });
        }
        append_at(&log, 21..22);
    });
    each_backend(|site| {
        let (host, guest) = (puppet.open(site), guest.open(site));
        host.pause();
        guest.say("send");
        guest.expect("sending");
        guest.pause();
        host.resume();
        append_at(&site.shared(), 1..21);
        guest.resume();
        guest.finish();
        assert_holds(&site.open(Mode::Read), 0..22);
    });
}

#[test]
fn a_waker_that_is_stuck_in_a_guest_delays_no_other_process() {
    struct Stuck(Arc<Mutex<()>>);
    impl Wake for Stuck {
        fn wake(self: Arc<Self>) {
            drop(self.0.lock());
        }
    }
    let slow = role("slow", |site, parent| {
        let (log, mutex) = (site.shared(), Arc::new(Mutex::new(())));
        parent.say("open");
        let (record, held) = (payload(parent.hear(), 100), mutex.lock().unwrap());
        let (mut future, waker) =
            (pin!(log.append_async(&record)), Waker::from(Arc::new(Stuck(mutex.clone()))));
        let _ = future.as_mut().poll(&mut Context::from_waker(&waker));
        log.sync().unwrap();
        let_others_block();
        parent.say("stuck");
        parent.linger();
        drop(held);
    });
    each_backend(|site| {
        let (_host, guest, log) = (site.shared(), slow.open(site), site.shared());
        guest.say(0);
        guest.expect("stuck");
        append_at(&log, 1..59);
        log.wait(log.submit(&payload(59, 100)).unwrap(), None).unwrap();
        guest.finish();
        assert_holds(&log, 0..60);
    });
}

#[test]
fn a_guest_that_sleeps_through_hand_overs_finds_out_what_became_of_its_batches() {
    const SUBMITTED: u64 = 200;
    let puppet = puppet();
    let guest = role("guest", |site, parent| {
        let log = site.shared();
        let queue = log.append_queue().unwrap();
        let tickets: Vec<_> = (0..SUBMITTED).map(|tag| queue.push(payload(tag, 2000))).collect();
        parent.say("open");
        parent.expect("check");
        log.sync().unwrap();
        for (tag, ticket) in (0..).zip(tickets) {
            let position = ticket.outcome().unwrap().unwrap().start;
            assert_eq!(log.get(position).unwrap().data, payload(tag, 2000));
        }
        obey(&log, parent);
    });
    each_backend(|site| {
        let (mut host, guest) = (puppet.open(site), guest.open(site));
        guest.pause();
        for _ in 0..4 {
            host.kill();
            host = puppet.open(site);
            host.say(u64::MAX);
            assert!(host.hear::<String>().starts_with("Ok"));
        }
        guest.resume();
        guest.say("check");
        guest.expect("open");
        guest.append_at(SUBMITTED + 4..SUBMITTED + 5);
    });
}

#[test]
fn a_waker_may_append_while_its_host_dies() {
    struct Appends(Arc<Log>, AtomicBool);
    impl Wake for Appends {
        fn wake(self: Arc<Self>) {
            if !self.1.swap(true, SeqCst) {
                self.0.append(b"from the waker").unwrap();
            }
        }
    }
    let puppet = puppet();
    each_backend(|site| {
        let mut host = puppet.open(site);
        let log = Arc::new(site.shared_options().timeout(Some(20 * TIMEOUT)).open(&site.path).unwrap());
        host.pause();
        let waker = Arc::new(Appends(log.clone(), false.into()));
        let mut future = pin!(log.append_async(b"refused"));
        assert!(future.as_mut().poll(&mut Context::from_waker(&waker.clone().into())).is_pending());
        eventually(|| waker.1.load(SeqCst));
        host.kill();
        eventually(|| read_all(&log).last().is_some_and(|record| record.data == b"from the waker"));
    });
}

#[test]
fn a_refused_ticket_fails_no_later_call() {
    let puppet = puppet();
    each_backend(|site| {
        let (host, log) = (puppet.open(site), impatient(site));
        insist(&log, 0);
        host.pause();
        let ticket = log.append_queue().unwrap().push(b"refused".to_vec());
        eventually(|| ticket.outcome().is_some());
        host.resume();
        insist(&log, 1);
        log.wait(1, None).and_then(|()| log.sync()).and_then(|()| log.close()).unwrap();
    });
}
