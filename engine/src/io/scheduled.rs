//! The writer's primitives in a build with the simulation. Not a stable interface.
//!
//! Cargo gives that feature to every test of the workspace, so the choice is made at run time: each primitive
//! is the plain one, except within [`with_scheduler`]. There all threads are tasks that take turns on one real
//! thread, and every use of a primitive lets the [`Scheduler`] run another task first.

#![allow(missing_docs)]

use std::cell::Cell;
use std::ops::{Add, Deref, DerefMut};
use std::sync::atomic::{self, Ordering};
use std::sync::{LockResult, PoisonError, TryLockError};
use std::time::Duration;
use std::{io, ptr};

use super::wait::uninterrupted;
use super::{futex, thread};

pub trait Scheduler {
    /// Any task may run before this returns.
    fn switch(&self);
    /// Like `switch`, for a task that spins until another has run or some time has passed.
    fn yield_now(&self);
    /// Sleeps until a `wake` for `address`. No other task runs before this one is asleep.
    fn sleep(&self, address: usize, timeout: Option<Duration>);
    /// Wakes up to `count` of the tasks that sleep on `address`.
    fn wake(&self, address: usize, count: usize);
    /// Starts a task, and returns what waits for its end.
    fn spawn(&self, name: &str, work: Work) -> io::Result<Work>;
    fn now(&self) -> std::time::Instant;
}

pub type Work = Box<dyn FnOnce() + Send>;

thread_local! {
    static SCHEDULER: Cell<Option<&'static dyn Scheduler>> = const { Cell::new(None) };
}

/// A log that is opened within `work` runs its committer and its upkeep as tasks of `scheduler`.
pub fn with_scheduler<T>(scheduler: &'static dyn Scheduler, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<&'static dyn Scheduler>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SCHEDULER.set(self.0);
        }
    }
    let _restore = Restore(SCHEDULER.replace(Some(scheduler)));
    work()
}

pub fn is_scheduled() -> bool {
    SCHEDULER.get().is_some()
}

/// `None` without a scheduler. Tasks share the real thread's variables, so this one's interrupt check is put aside.
#[inline]
fn ask<T>(call: impl FnOnce(&dyn Scheduler) -> T) -> Option<T> {
    SCHEDULER.get().map(|scheduler| uninterrupted(|| call(scheduler)))
}

/// Lets the scheduler run another task, if there is a scheduler.
#[inline]
pub fn switch() {
    ask(|scheduler| scheduler.switch());
}

pub fn yield_now() {
    ask(|scheduler| scheduler.yield_now()).unwrap_or_else(std::thread::yield_now);
}

/// A short pause between two attempts. A task only lets the others run.
pub fn sleep(pause: Duration) {
    ask(|scheduler| scheduler.yield_now()).unwrap_or_else(|| std::thread::sleep(pause));
}

/// Tasks have one core on every machine, so that a seed runs the same everywhere.
pub fn cores() -> usize {
    if is_scheduled() { 1 } else { thread::cores() }
}

pub enum JoinHandle {
    Thread(std::thread::JoinHandle<()>),
    Task(Work),
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle> {
    match SCHEDULER.get() {
        Some(scheduler) => uninterrupted(|| scheduler.spawn(name, Box::new(work))).map(JoinHandle::Task),
        None => thread::spawn(name, work).map(JoinHandle::Thread),
    }
}

pub fn join(handle: JoinHandle) {
    match handle {
        JoinHandle::Thread(handle) => thread::join(handle),
        JoinHandle::Task(wait_for_end) => uninterrupted(wait_for_end),
    }
}

pub struct Mutex<T>(std::sync::Mutex<T>);

pub struct MutexGuard<'a, T> {
    // Fields are dropped in this order.
    guard: std::sync::MutexGuard<'a, T>,
    _waiters: Waiters,
}

/// Wakes the tasks that wait for the mutex at this address when it is dropped.
struct Waiters(usize);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let address = ptr::from_ref(self).addr();
        ask(|scheduler| {
            scheduler.switch();
            while matches!(self.0.try_lock(), Err(TryLockError::WouldBlock)) {
                scheduler.sleep(address, None);
            }
        });
        let wrap = |guard| MutexGuard { guard, _waiters: Waiters(address) };
        self.0.lock().map(wrap).map_err(|poisoned| PoisonError::new(wrap(poisoned.into_inner())))
    }
}

impl Drop for Waiters {
    #[inline]
    fn drop(&mut self) {
        ask(|scheduler| {
            scheduler.wake(self.0, usize::MAX);
            scheduler.switch();
        });
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

#[derive(Default)]
pub struct Bell(futex::Bell);

impl Bell {
    pub fn rings(&self) -> u32 {
        switch();
        self.0.rings()
    }

    pub fn wait(&self, rings: u32, timeout: Option<Duration>) {
        let sleep = |scheduler: &dyn Scheduler| {
            if self.rings() == rings {
                scheduler.sleep(ptr::from_ref(self).addr(), timeout);
            }
        };
        ask(sleep).unwrap_or_else(|| self.0.wait(rings, timeout));
    }

    pub fn ring_one(&self) {
        self.ring(futex::Bell::ring_one, 1);
    }

    pub fn ring_all(&self) {
        self.ring(futex::Bell::ring_all, usize::MAX);
    }

    /// As with a futex, a task that falls asleep between the two steps may take the wake-up.
    fn ring(&self, ring: fn(&futex::Bell), count: usize) {
        switch();
        ring(&self.0);
        switch();
        ask(|scheduler| scheduler.wake(ptr::from_ref(self).addr(), count));
    }
}

macro_rules! scheduled_atomic {
    ($name:ident, $number:ty) => {
        pub struct $name(atomic::$name);

        impl $name {
            pub fn new(value: $number) -> Self {
                Self(atomic::$name::new(value))
            }

            #[inline]
            pub fn load(&self, order: Ordering) -> $number {
                switch();
                self.0.load(order)
            }

            #[inline]
            pub fn store(&self, value: $number, order: Ordering) {
                switch();
                self.0.store(value, order);
            }
        }
    };
}

scheduled_atomic!(AtomicU64, u64);
scheduled_atomic!(AtomicUsize, usize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(std::time::Instant);

impl Instant {
    pub fn now() -> Self {
        Self(ask(|scheduler| scheduler.now()).unwrap_or_else(std::time::Instant::now))
    }

    pub fn elapsed(self) -> Duration {
        Self::now().saturating_duration_since(self)
    }

    pub fn saturating_duration_since(self, earlier: Self) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }

    pub fn checked_add(self, duration: Duration) -> Option<Self> {
        self.0.checked_add(duration).map(Self)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}
