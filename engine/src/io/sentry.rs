//! The thread `firmlog-sentry`, which waits on behalf of all the logs of a process that have no thread of their own.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, RawFd};
use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use super::descriptor::above_standard;
use super::fork::PerProcess;
use super::listeners::Signal;
use super::{lock, thread};

static CURRENT: PerProcess<Mutex<Weak<Sentry>>> = PerProcess::new();

/// The thread ends when the last reference to this is dropped.
pub struct Sentry {
    post: Arc<Post>,
    thread: Option<JoinHandle<()>>,
}

struct Post {
    inotify: Inotify,
    /// Raised when there is a new deadline, and at the end.
    signal: Signal,
    watches: Mutex<Watches>,
}

#[derive(Default)]
struct Watches {
    by_key: BTreeMap<u64, Watched>,
    last_key: u64,
    is_dismissed: bool,
}

struct Watched {
    file: WatchDescriptor,
    deadline: Option<Instant>,
    waker: Waker,
}

/// Dropping this withdraws what [`Sentry::watch`] was asked for.
pub struct Watch {
    sentry: Arc<Sentry>,
    key: u64,
}

impl Sentry {
    /// Calls `waker` once: when any process writes to the open file `fd`, or after `timeout`. The descriptor may be
    /// closed meanwhile. The waker must be quick, since one thread calls all of them.
    pub fn watch(fd: RawFd, timeout: Option<Duration>, waker: Waker) -> io::Result<Watch> {
        let sentry = Self::current()?;
        let (post, mut watches) = (&sentry.post, lock(&sentry.post.watches));
        let file =
            post.inotify.add_watch(format!("/proc/self/fd/{fd}").as_str(), AddWatchFlags::IN_MODIFY)?;
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let key = watches.last_key + 1;
        watches.last_key = key;
        watches.by_key.insert(key, Watched { file, deadline, waker });
        drop(watches);
        deadline.into_iter().for_each(|_| post.signal.raise());
        Ok(Watch { sentry, key })
    }

    fn current() -> io::Result<Arc<Self>> {
        let mut current = lock(CURRENT.get().ok_or(io::ErrorKind::Unsupported)?);
        if let Some(sentry) = current.upgrade() {
            return Ok(sentry);
        }
        let inotify = above_standard(|| Ok(Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?))?;
        let post = Arc::new(Post { inotify, signal: Signal::new()?, watches: Mutex::default() });
        let own_post = post.clone();
        let thread = thread::spawn("firmlog-sentry", move || own_post.stand())?;
        let sentry = Arc::new(Self { post, thread: Some(thread) });
        *current = Arc::downgrade(&sentry);
        Ok(sentry)
    }
}

impl Post {
    fn stand(&self) {
        loop {
            self.signal.reset();
            let events = self.inotify.read_events().unwrap_or_default();
            let has_missed_some =
                events.iter().any(|event| event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW));
            let (now, mut watches) = (Instant::now(), lock(&self.watches));
            if watches.is_dismissed {
                return;
            }
            let is_due = |watched: &Watched| {
                has_missed_some
                    || watched.deadline.is_some_and(|deadline| deadline <= now)
                    || events.iter().any(|event| event.wd == watched.file)
            };
            let due: Vec<u64> =
                watches.by_key.iter().filter(|(_, watched)| is_due(watched)).map(|(&key, _)| key).collect();
            let due: Vec<Waker> = due.into_iter().filter_map(|key| self.remove(&mut watches, key)).collect();
            let deadline = watches.by_key.values().filter_map(|watched| watched.deadline).min();
            drop(watches);
            due.into_iter().for_each(Waker::wake);

            // Whole milliseconds count, and waking early would only lead back here.
            let left = deadline.map(|deadline| deadline - now + Duration::from_millis(1));
            let timeout = left.map_or(PollTimeout::NONE, |left| left.try_into().unwrap_or(PollTimeout::MAX));
            let mut fds =
                [self.inotify.as_fd(), self.signal.fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let _ = poll(&mut fds, timeout);
        }
    }

    /// Two watches on one file have one descriptor.
    fn remove(&self, watches: &mut Watches, key: u64) -> Option<Waker> {
        let Watched { file, waker, .. } = watches.by_key.remove(&key)?;
        if watches.by_key.values().all(|other| other.file != file) {
            // The kernel has removed it already if the file is gone.
            let _ = self.inotify.rm_watch(file);
        }
        Some(waker)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let post = &self.sentry.post;
        let _waker = post.remove(&mut lock(&post.watches), self.key);
    }
}

impl Drop for Sentry {
    fn drop(&mut self) {
        lock(&self.post.watches).is_dismissed = true;
        self.post.signal.raise();
        self.thread.take().into_iter().for_each(thread::join);
    }
}
