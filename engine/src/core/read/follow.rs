//! Turns changes of a word on the live state into wake-ups for those who cannot sleep on it themselves.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use crate::core::store::folder::Folder;
use crate::core::store::live::Word;
use crate::io::listeners::{Listener, Listeners};
use crate::io::{lock, thread};
use crate::{Error, Result};

/// One thread for all of a handle's futures and descriptors, started when the first needs it.
pub struct Watcher {
    word: Word,
    listeners: Arc<Listeners>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Watcher {
    pub fn new(word: Word) -> Self {
        Self { word, listeners: Arc::default(), thread: Mutex::default() }
    }

    pub fn listener(&self, folder: &Arc<Folder>) -> Result<Listener> {
        folder.check_open()?;
        let mut thread = lock(&self.thread);
        if thread.is_none() {
            let (watched, word, listeners) = (folder.clone(), self.word, self.listeners.clone());
            let spawned = thread::spawn("firmlog-watch", move || watch(&watched, word, &listeners));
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

fn watch(folder: &Folder, word: Word, listeners: &Listeners) {
    loop {
        let glance = folder.live.glance(&*folder.disk);
        listeners.wake_all();
        let slept = match glance {
            Ok(glance) => folder.sleep(word, glance, None),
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
