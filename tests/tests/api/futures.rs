//! The async calls, under a bare executor and under a real runtime.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;

use firmlog::{Batch, Error, Log, Mode, Options, Result};
use firmlog_simulation::Machine;
use firmlog_tests::{
    PATIENCE, assert_fails, assert_holds, block_on, each_backend, let_others_block, payload, read_all, tag_of,
};
use tokio::runtime::Builder;
use tokio::task::JoinSet;

#[test]
fn a_bare_executor_can_append_across_rolls() {
    each_backend(|site| {
        let log = site.rolling_writer();
        for position in 0..100 {
            assert_eq!(block_on(log.append_async(&payload(position, 3000))).unwrap(), position);
            assert_eq!(log.next_position().unwrap(), position + 1);
        }
        assert_holds(&log, 0..100);
    });
}

#[test]
fn async_batches_carry_marks_and_conditions() {
    each_backend(|site| {
        let log = site.writer();
        let batch = Batch::new(&["a", "b"]).mark("orders", 2);
        assert_eq!(block_on(log.append_batch_async(batch)).unwrap(), 0..2);
        assert_fails!(block_on(log.append_batch_async(batch)), Error::Conflict { stored: Some(2), .. });
        let only_mark = Batch::<&[u8]>::new(&[]).mark("orders", 3);
        assert_eq!(block_on(log.append_batch_async(only_mark)).unwrap(), 2..2);
        assert_eq!(site.open(Mode::Read).mark("orders").unwrap(), Some(3));
    });
}

#[test]
fn dropping_a_future_does_not_withdraw_its_record() {
    each_backend(|site| {
        let log = site.writer();
        log.append(&payload(0, 16)).unwrap();
        for position in 1..20 {
            let record = payload(position, 1000);
            let _ = pin!(log.append_async(&record)).poll(&mut Context::from_waker(Waker::noop()));
        }
        log.sync().unwrap();
        assert_holds(&log, 0..20);
    });
}

#[test]
fn a_future_that_moves_to_another_task_wakes_that_one() {
    each_backend(|site| {
        let log = site.writer();
        let mut reader = log.read(None).unwrap();
        let mut arrival = pin!(reader.wait_async());
        assert!(arrival.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        thread::scope(|scope| {
            let waiter = scope.spawn(|| block_on(arrival));
            let_others_block();
            log.append(b"wake up").unwrap();
            assert!(waiter.join().unwrap().unwrap());
        });
    });
}

#[test]
fn tokio_tasks_append_more_than_the_queue_holds_while_others_follow() {
    const TASKS: u64 = 300;
    each_backend(|site| {
        let log = Arc::new(site.options().segment_bytes(12 << 20).open(&site.path).unwrap());
        let other = site.open(Mode::Read);
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap();
        let _entered = runtime.enter();

        let mut followers = JoinSet::new();
        for mut reader in [&*log, &other].map(|handle| handle.read(None).unwrap().until(TASKS)) {
            followers.spawn(async move {
                let mut tags = Vec::new();
                while reader.wait_async().await.unwrap() {
                    tags.push(tag_of(reader.next_record().unwrap().unwrap().data));
                }
                tags
            });
        }
        let mut appends = JoinSet::new();
        for tag in 0..TASKS {
            let log = Arc::clone(&log);
            appends.spawn(async move { (log.append_async(&payload(tag, 100_000)).await.unwrap(), tag) });
        }
        let all = async { (appends.join_all().await, followers.join_all().await) };
        let (mut acknowledged, followed) = runtime.block_on(tokio::time::timeout(PATIENCE, all)).unwrap();

        acknowledged.sort();
        let stored: Vec<_> = read_all(&log).iter().map(|record| tag_of(&record.data)).collect();
        assert!((0..).zip(stored.iter().copied()).eq(acknowledged));
        assert_eq!(followed, [stored.clone(), stored]);
    });
}

/// A waker that calls into the log, and the way to hear how that went.
fn calling_waker(log: &Arc<Log>, call: fn(&Log) -> Result<()>) -> (Waker, mpsc::Receiver<Result<()>>) {
    struct Calling<F>(F);
    impl<F: Fn()> Wake for Calling<F> {
        fn wake(self: Arc<Self>) {
            self.0()
        }
    }
    let (log, (sender, outcomes)) = (Arc::clone(log), mpsc::channel());
    (Arc::new(Calling(move || drop(sender.send(call(&log))))).into(), outcomes)
}

#[test]
fn a_waker_that_a_roll_has_woken_may_append_or_close() {
    let calls: [fn(&Log) -> Result<()>; 2] = [|log| log.append(b"from a waker").map(drop), Log::close];
    each_backend(|site| {
        for (number, call) in calls.into_iter().enumerate() {
            // A new log has no segment yet, so the future starts one.
            let log = Arc::new(site.beside(&format!("log-{number}")).writer());
            let (waker, outcomes) = calling_waker(&log, call);
            let mut append = pin!(log.append_async(b"first"));
            assert!(append.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            outcomes.recv_timeout(PATIENCE).expect("the waker is stuck").unwrap();
        }
    });
}

#[test]
fn a_waker_that_a_close_has_woken_may_close_too() {
    // A simulated log has no thread that could wake the future first.
    let log = Arc::new(Machine::new(1).spawn().open(&Options::new()).unwrap());
    log.append(b"starts a segment").unwrap();
    let (waker, outcomes) = calling_waker(&log, Log::close);
    let mut append = pin!(log.append_async(b"first"));
    assert!(append.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    let closing = Arc::clone(&log);
    let closer = thread::spawn(move || closing.close());
    outcomes.recv_timeout(PATIENCE).expect("the waker is stuck").unwrap();
    closer.join().unwrap().unwrap();
}
