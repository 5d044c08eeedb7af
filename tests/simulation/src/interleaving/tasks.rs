//! Runs threads as shuttle's tasks, in an order and on a clock that a seed decides.
//!
//! A timeout ends a sleep only when a task calls [`pass_time`], and a run does that only a few times. So a lost
//! wake-up leaves every task asleep, and shuttle reports a deadlock.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use fastrand::Rng;
use firmlog::scheduled::{self, Bell, Work};
use shuttle::scheduler::{Schedule, Task, TaskId};
use shuttle::thread::{self, Thread};
use shuttle::{Config, FailurePersistence, Runner};

use crate::disk::lock;

/// Short enough that a leader yields a few times before it gives up on the callers whom it expects.
const YIELD_TIME: Duration = Duration::from_micros(30);

/// Runs `main` and the tasks that it starts to their end. The engine gets `threads` threads, and is refused more.
pub fn run<T: Send + 'static>(seed: u64, threads: usize, main: impl FnOnce() -> T + Send + 'static) -> T {
    let mut rng = Rng::with_seed(seed);
    SYSTEM.set(Some(System { rng: rng.fork(), now: Instant::now(), sleepers: Vec::new(), threads }));
    let mut config = Config::new();
    config.failure_persistence = FailurePersistence::None;
    config.ungraceful_shutdown_config.immediately_return_on_panic = true;
    let turns = 1 << rng.u32(..9);
    let order = Order { rng, turns, ranks: BTreeMap::new(), has_run: false };
    let (main, (sender, result)) = (Mutex::new(Some(main)), mpsc::channel());
    let run_once = move || {
        let main = lock(&main).take().expect("there is one execution");
        sender.send(main()).expect("the receiver outlives the run");
    };
    scheduled::with_scheduler(&Tasks, || Runner::new(order, config).run(run_once));
    result.try_recv().expect("the run has ended")
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().name(name.to_owned()).spawn(work).unwrap()
}

/// Runs a future on this task.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    #[derive(Default)]
    struct Alarm(Bell);
    impl Wake for Alarm {
        fn wake(self: Arc<Self>) {
            self.0.ring_all();
        }
    }
    let (alarm, mut future) = (Arc::new(Alarm::default()), pin!(future));
    let waker = Waker::from(alarm.clone());
    loop {
        let rings = alarm.0.rings();
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => alarm.0.wait(rings, None),
        }
    }
}

/// Moves the clock, and wakes nobody.
pub fn spend_time(time: Duration) {
    system(|system| system.now += time);
}

/// Moves the clock, and wakes the sleepers whose timeout has passed.
pub fn pass_time(time: Duration) {
    pass_time_for_naps(time, Duration::MAX);
}

/// Like [`pass_time`], but only a timeout below `limit` ends a sleep. So a longer one cannot hide a lost wake-up.
pub fn pass_time_for_naps(time: Duration, limit: Duration) {
    let due: Vec<Sleeper> = system(|System { now, sleepers, .. }| {
        *now += time;
        let is_due = |(since, timeout): (Instant, Duration)| timeout < limit && since + timeout <= *now;
        sleepers.extract_if(.., |sleeper| sleeper.timeout.is_some_and(is_due)).collect()
    });
    due.iter().for_each(|sleeper| sleeper.task.unpark());
}

/// The task of the highest rank runs, and draws a new rank now and then. Unlike a fresh choice at every
/// turn, this can hold one task back while the others get through whole commits.
struct Order {
    rng: Rng,
    /// How many turns a rank lasts on average.
    turns: u32,
    ranks: BTreeMap<TaskId, u32>,
    has_run: bool,
}

impl shuttle::scheduler::Scheduler for Order {
    fn new_execution(&mut self) -> Option<Schedule> {
        (!std::mem::replace(&mut self.has_run, true)).then(|| Schedule::new(0))
    }

    fn next_task(&mut self, tasks: &[&Task], current: Option<TaskId>, is_yielding: bool) -> Option<TaskId> {
        if let Some(current) = current.filter(|_| is_yielding || self.rng.u32(..self.turns) == 0) {
            self.ranks.remove(&current);
        }
        // Otherwise a task that was once ranked last would stay there.
        if self.rng.u32(..8 * self.turns) == 0 {
            self.ranks.clear();
        }
        // Shuttle also offers parked tasks. Waking one without a cause could hide a lost wake-up.
        let awake = tasks.iter().filter(|task| task.runnable()).map(|task| task.id());
        awake.max_by_key(|&task| *self.ranks.entry(task).or_insert_with(|| self.rng.u32(..)))
    }

    fn next_u64(&mut self) -> u64 {
        self.rng.u64(..)
    }
}

/// What the kernel would keep for real threads.
struct System {
    rng: Rng,
    now: Instant,
    sleepers: Vec<Sleeper>,
    /// How many more threads the engine can get.
    threads: usize,
}

struct Sleeper {
    task: Thread,
    address: usize,
    /// When it fell asleep, and for how long at most.
    timeout: Option<(Instant, Duration)>,
}

thread_local! {
    static SYSTEM: RefCell<Option<System>> = const { RefCell::new(None) };
}

fn system<T>(work: impl FnOnce(&mut System) -> T) -> T {
    SYSTEM.with_borrow_mut(|system| work(system.as_mut().expect("a run has begun")))
}

struct Tasks;

impl scheduled::Scheduler for Tasks {
    fn switch(&self) {
        // Shuttle has no time, and its sleep only lets another task run.
        thread::sleep(Duration::ZERO);
    }

    fn yield_now(&self) {
        spend_time(YIELD_TIME);
        thread::yield_now();
    }

    fn sleep(&self, address: usize, timeout: Option<Duration>) {
        let task = thread::current();
        system(|System { now, sleepers, .. }| {
            sleepers.push(Sleeper { task, address, timeout: timeout.map(|timeout| (*now, timeout)) });
        });
        thread::park();
    }

    fn wake(&self, address: usize, count: usize) {
        let woken: Vec<Sleeper> = system(|System { rng, sleepers, .. }| {
            rng.shuffle(sleepers);
            sleepers.extract_if(.., |sleeper| sleeper.address == address).take(count).collect()
        });
        woken.iter().for_each(|sleeper| sleeper.task.unpark());
    }

    fn spawn(&self, name: &str, work: Work) -> io::Result<Work> {
        system(|system| system.threads.checked_sub(1).map(|left| system.threads = left))
            .ok_or(io::ErrorKind::WouldBlock)?;
        let task = thread::Builder::new().name(name.to_owned()).spawn(work)?;
        Ok(Box::new(|| task.join().expect("a panic ends the run")))
    }

    fn now(&self) -> Instant {
        system(|system| system.now)
    }
}
