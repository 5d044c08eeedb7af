//! Waking a future or a descriptor after a time. The engine has no runtime whose timers it could use.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use crate::io::{lock, thread};

/// It rings once, on a thread of its own. Dropping it ends that thread.
#[derive(Default)]
pub struct Alarm {
    /// Present from when the alarm is set until it rings.
    waker: Arc<Mutex<Option<Waker>>>,
    /// The thread sleeps until this is dropped, or its time is up.
    keeps_thread: Option<Sender<()>>,
}

impl Alarm {
    /// Has `waker` called after `delay`. An alarm that has not rung yet keeps its time, and takes this waker.
    pub fn set(&mut self, delay: Duration, waker: Waker) -> io::Result<()> {
        let replaced = lock(&self.waker).replace(waker);
        if replaced.is_some() && self.keeps_thread.is_some() {
            return Ok(());
        }
        self.keeps_thread = None;
        let (waker, (sender, receiver)) = (self.waker.clone(), mpsc::channel());
        thread::spawn("firmlog-alarm", move || {
            if receiver.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
                // A waker is the host's code, so it runs outside the lock.
                let waker = lock(&waker).take();
                waker.into_iter().for_each(Waker::wake);
            }
        })?;
        self.keeps_thread = Some(sender);
        Ok(())
    }
}
