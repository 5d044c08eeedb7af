//! Which thread of a handle is folding.
//!
//! Folds are safe side by side, and take turns only so that nothing is uploaded twice. That is why a
//! thread can simply give up its turn when a signal handler or a progress callback needs another fold.

use std::sync::Mutex;
use std::thread::{self, ThreadId};
use std::time::Duration;

use crate::Result;
use crate::core::store::folder::Folder;
use crate::io::lock;
use crate::io::wait::check_interrupt;

#[derive(Default)]
pub struct Turn(Mutex<Option<ThreadId>>);

/// Ends the turn when it is dropped.
pub struct Taken<'a>(&'a Turn);

impl Turn {
    pub fn take(&self, folder: &Folder) -> Result<Taken<'_>> {
        let this_thread = thread::current().id();
        // The holder may sit in an outage, and this wait has to stay interruptible.
        while *lock(&self.0).get_or_insert(this_thread) != this_thread {
            folder.check_running().and_then(|()| check_interrupt())?;
            thread::sleep(Duration::from_millis(1));
        }
        Ok(Taken(self))
    }

    /// Does nothing unless it is this thread's turn.
    pub fn give_up(&self) {
        lock(&self.0).take_if(|holder| *holder == thread::current().id());
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.0.give_up();
    }
}
