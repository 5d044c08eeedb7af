//! Ways to wait that fail rather than hang.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant, SystemTime};
use std::{process, thread};

use firmlog::Io;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// How long to wait for something that should happen at once. Only a fault uses it up.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Gives other threads time to reach their waits. A test must pass even if they do not get there.
pub fn let_others_block() {
    thread::sleep(Duration::from_millis(50));
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE);
        thread::sleep(Duration::from_millis(2));
    }
}

/// The wall clock, as the log reads it.
pub fn now_ns() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos().try_into().unwrap()
}

/// Whether `fd` becomes readable within `timeout`.
pub fn readable(fd: BorrowedFd<'_>, timeout: Duration) -> bool {
    loop {
        match poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], PollTimeout::try_from(timeout).unwrap()) {
            Err(Errno::EINTR) => {}
            ready => return ready.unwrap() > 0,
        }
    }
}

/// The least that an executor can be. It polls only when woken, so a lost wake-up fails the test.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Bell(Sender<()>);
    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            // A late wake-up finds nobody listening.
            self.0.send(()).ok();
        }
    }

    let (bell, rung) = mpsc::channel();
    let waker = Waker::from(Arc::new(Bell(bell)));
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return value;
        }
        rung.recv_timeout(PATIENCE).expect("the future was never woken");
    }
}

/// Ends the process, naming the calling test, unless the returned value is dropped in time.
pub(crate) fn abort_if_hung(io: Io) -> Sender<()> {
    let complaint = format!("HUNG {} with io={io}\n", thread::current().name().unwrap_or("a test"));
    let (running, finished) = mpsc::channel();
    thread::spawn(move || {
        if finished.recv_timeout(10 * PATIENCE) == Err(RecvTimeoutError::Timeout) {
            io::stderr().write_all(complaint.as_bytes()).ok();
            process::abort();
        }
    });
    running
}
