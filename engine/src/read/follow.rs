//! Turns the board's pulse into wake-ups for followers that cannot sleep on it themselves.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use crate::store::folder::Folder;
use crate::sys::listeners::{Listener, Listeners};
use crate::sys::{lock, thread};
use crate::{Error, Result};

/// One thread for all of a handle's futures and descriptors, started when the first needs it.
#[derive(Default)]
pub struct Watcher {
    listeners: Arc<Listeners>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Watcher {
    pub fn listener(&self, folder: &Arc<Folder>) -> Result<Listener> {
        folder.check_open()?;
        let mut thread = lock(&self.thread);
        if thread.is_none() {
            let (watched, listeners) = (folder.clone(), self.listeners.clone());
            let spawned = thread::spawn("firmlog-watch", move || watch(&watched, &listeners));
            *thread = Some(
                spawned.map_err(|error| Error::io("start a thread to follow", folder.disk.path(), error))?,
            );
        }
        Ok(self.listeners.listener())
    }

    /// Waits for the thread, which ends once the folder is closed.
    pub fn join(&self) {
        let thread = lock(&self.thread).take();
        thread.into_iter().for_each(thread::join);
    }
}

fn watch(folder: &Folder, listeners: &Listeners) {
    loop {
        let glance = folder.board.glance(&*folder.disk);
        listeners.wake_all();
        let slept = match glance {
            Ok(glance) => folder.sleep(glance.pulse, None),
            // The listeners meet the same error when they look.
            Err(_) => {
                std::thread::sleep(std::time::Duration::from_millis(100));
                folder.check_running()
            }
        };
        if slept.is_err() {
            return listeners.wake_all();
        }
    }
}
