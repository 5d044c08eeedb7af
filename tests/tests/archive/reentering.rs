//! Calls from a progress callback, a signal handler or a waker, while the same thread is in the middle of other work.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

use firmlog::{Error, Log, Mode, Progress, Prune, RestoreTo};
use firmlog_tests::{PATIENCE, Site, assert_fails, assert_holds, block_on, fill};

use crate::meddling::meddling;
use crate::place::{Place, append_each, on_directory, quietly, rot_record};

/// Fails instead of hanging.
fn without_deadlock(test: fn(&Site, &Place)) {
    on_directory(|site, place| {
        let (site, place, (running, ended)) = (site.clone(), place.clone(), mpsc::channel());
        thread::spawn(move || {
            test(&site, &place);
            running.send(()).unwrap();
        });
        ended.recv_timeout(PATIENCE / 2).expect("the test has failed or hangs");
    });
}

/// A progress callback that makes `call` the first time. It has to be called.
fn once(call: impl FnOnce()) -> impl FnMut(Progress) -> ControlFlow<()> {
    struct Pending<F>(Option<F>);
    impl<F> Drop for Pending<F> {
        fn drop(&mut self) {
            assert!(self.0.is_none() || thread::panicking(), "there was no progress to report");
        }
    }
    let mut pending = Pending(Some(call));
    move |so_far| {
        let pending = &mut pending;
        pending.0.take().into_iter().for_each(|call| call());
        quietly(so_far)
    }
}

/// Each is given the position of a record that has not been folded yet.
const CALLS: [fn(&Log, u64); 6] = [
    |log, position| assert!(log.archive().unwrap() > position),
    |log, position| log.wait_archived(position, None).unwrap(),
    |log, position| block_on(log.wait_archived_async(position)).unwrap(),
    |log, _| assert!(log.verify_archive(quietly).unwrap().ok()),
    |log, _| assert_eq!(log.prune_archive(Prune::new(Duration::ZERO)).unwrap().earliest_position, 0),
    |log, _| assert_eq!(log.repair_from_archive(false, quietly).unwrap().damaged, []),
];

fn append_and(log: &Log, call: fn(&Log, u64)) {
    fill(log, 1, 1, 100);
    call(log, log.next_position().unwrap() - 1);
}

#[test]
fn a_progress_callback_may_use_the_archive_during_a_fold() {
    without_deadlock(|site, place| {
        let log = place.writer(site);
        for call in CALLS {
            fill(&log, 1, 1, 100);
            log.archive_with(once(|| append_and(&log, call))).unwrap();
        }
        assert_eq!(log.archive().unwrap(), 12);
        assert_holds(&place.restored(site, RestoreTo::End), 0..12);
    });
}

#[test]
fn a_signal_handler_may_use_the_archive_during_a_fold() {
    thread_local!(static HANDLER: RefCell<Option<Box<dyn FnOnce()>>> = RefCell::default());
    fn run_handler() -> bool {
        HANDLER.take().into_iter().for_each(|handler| handler());
        false
    }
    without_deadlock(|site, place| {
        let log = Rc::new(place.writer(site));
        for call in CALLS {
            fill(&log, 1, 1, 100);
            let inner = log.clone();
            HANDLER.set(Some(Box::new(move || append_and(&inner, call))));
            firmlog::interruptible(run_handler, || log.archive()).unwrap();
        }
        assert_eq!(log.archive().unwrap(), 12);
    });
}

#[test]
fn a_repair_inside_a_repair_is_refused_at_once_and_other_calls_work() {
    without_deadlock(|site, place| {
        let log = place.writer(site);
        append_each(&log, 300);
        log.archive().unwrap();
        rot_record(site, 5, 1000);
        let inside = || {
            for log in [&log, &place.open(site, Mode::Maintain)] {
                let refusal =
                    assert_fails!(log.repair_from_archive(false, quietly), Error::InvalidArgument(_));
                assert!(refusal.contains("already running on this thread"), "{refusal}");
            }
            CALLS[..5].iter().for_each(|&call| append_and(&log, call));
        };
        assert_eq!(log.repair_from_archive(false, once(inside)).unwrap().healed, vec![5..6; 1]);
        assert_eq!(log.repair_from_archive(false, quietly).unwrap().segments, 0);
    });
}

#[test]
fn a_progress_callback_may_close_the_log() {
    without_deadlock(|site, place| {
        for work in 0..3 {
            let log = place.writer(site);
            // This starts the archiver's thread, which a close has to wait for.
            log.wait_archived(log.append(b"first").unwrap(), None).unwrap();
            log.append(&vec![0; 1 << 20]).unwrap();
            let close = once(|| log.close().unwrap());
            let result = match work {
                0 => log.archive_with(close).map(drop),
                1 => log.verify_archive(close).map(drop),
                _ => log.repair_from_archive(false, close).map(drop),
            };
            assert!(matches!(result, Ok(()) | Err(Error::Closed)), "{result:?}");
        }
        assert_eq!(place.writer(site).archive().unwrap(), 6);
    });
}

#[test]
fn a_waker_may_use_the_archive_and_close_the_log() {
    struct Busy(Arc<Log>, Mutex<Option<mpsc::Sender<()>>>);
    impl Wake for Busy {
        fn wake(self: Arc<Self>) {
            let Some(done) = self.1.lock().unwrap().take() else { return };
            // An executor cannot run inside the waker of its own log, so the async call is left out.
            [0, 1, 3, 4, 5].into_iter().for_each(|call| append_and(&self.0, CALLS[call]));
            self.0.close().unwrap();
            done.send(()).unwrap();
        }
    }
    without_deadlock(|site, place| {
        drop(place.writer(site));
        // No upload ends before the future has gone to sleep.
        let gate = Arc::new(Mutex::new(()));
        let (gate_of_store, closed) = (gate.clone(), gate.lock().unwrap());
        let connector = meddling(place, move |_, put| gate_of_store.lock().map(drop).is_ok() && put());
        let log = Arc::new(site.options().connector(connector).open(&site.path).unwrap());
        let (done, woken) = mpsc::channel();
        let waker = Waker::from(Arc::new(Busy(log.clone(), Mutex::new(Some(done)))));
        fill(&log, 1, 1, 100);
        let mut waiting = pin!(log.wait_archived_async(0));
        assert!(waiting.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        drop(closed);
        woken.recv().unwrap();
    });
}
