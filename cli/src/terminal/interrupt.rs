//! Ctrl-C and `SIGTERM` as a descriptor, so that a command can finish what it has begun.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use firmlog::Error;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use super::note;
use crate::failure::{Failure, Result};

/// The number of the signal that came, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static MUST_FINISH: AtomicBool = AtomicBool::new(false);

/// Readable once a signal has come.
pub struct Interrupt {
    wake: PipeReader,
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
        for number in [SIGINT, SIGTERM] {
            flag::register_usize(number, SIGNAL.clone(), number as usize)?;
            low_level::pipe::register(number, waker.try_clone()?)?;
        }
        Ok(Self { wake })
    }

    pub fn came(&self) -> bool {
        has_come()
    }

    /// Runs a call into the engine that a signal ends with [`Error::Interrupted`], even in an outage.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        firmlog::interruptible(|| has_come() && !MUST_FINISH.load(Ordering::SeqCst), work)
    }

    /// From now on a signal no longer ends the work of [`Interrupt::during`].
    pub fn let_work_finish(&self) {
        MUST_FINISH.store(true, Ordering::SeqCst);
    }

    /// If a signal has stopped the work, says what became of it and ends the process.
    pub fn end_if_stopped<T>(&self, outcome: firmlog::Result<T>, consequence: &str) -> Result<T> {
        if let Err(Error::Interrupted) = outcome {
            note(format!("interrupted; {consequence}"));
            self.pass_on();
        }
        Ok(outcome?)
    }

    /// Ends the process by the signal that came, if one did. Only that stops a shell's loop too.
    pub fn pass_on(&self) {
        let signal = SIGNAL.load(Ordering::SeqCst);
        if signal != 0 {
            let _ = low_level::emulate_default_handler(signal as i32);
        }
    }
}

fn has_come() -> bool {
    SIGNAL.load(Ordering::SeqCst) != 0
}

impl AsFd for Interrupt {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }
}
