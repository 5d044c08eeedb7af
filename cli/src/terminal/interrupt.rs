//! Ctrl-C and `SIGTERM` as a descriptor, so that a command can finish what it has begun.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::failure::{Failure, Result};

/// Readable once a signal has come.
pub struct Interrupt {
    wake: PipeReader,
    /// The signal's number, or 0.
    signal: Arc<AtomicUsize>,
}

impl Interrupt {
    /// Catches both signals for the rest of the process's life.
    pub fn catch() -> Result<Self> {
        Self::register().map_err(|error| Failure::other(format!("cannot catch signals: {error}")))
    }

    fn register() -> io::Result<Self> {
        // A second Ctrl-C ends the process at once. `SIGTERM` does not, as `timeout` sends it twice.
        let pressed = Arc::new(AtomicBool::new(false));
        flag::register_conditional_default(SIGINT, pressed.clone())?;
        flag::register(SIGINT, pressed)?;

        let (wake, waker) = io::pipe()?;
        let signal = Arc::new(AtomicUsize::new(0));
        for number in [SIGINT, SIGTERM] {
            flag::register_usize(number, signal.clone(), number as usize)?;
            low_level::pipe::register(number, waker.try_clone()?)?;
        }
        Ok(Self { wake, signal })
    }

    pub fn came(&self) -> bool {
        self.signal.load(Ordering::SeqCst) != 0
    }

    /// Ends the process by the signal that came, if one did. Only that stops a shell's loop too.
    pub fn pass_on(&self) {
        let signal = self.signal.load(Ordering::SeqCst);
        if signal != 0 {
            let _ = low_level::emulate_default_handler(signal as i32);
        }
    }
}

impl AsFd for Interrupt {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }
}
