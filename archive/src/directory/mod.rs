//! A directory as a store. Two threads make the calls, so that the engine can stop waiting for a
//! mount that hangs.

mod files;
mod ownership;
mod prepared;

use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, thread};

use firmlog::objects::{Reply, Store};

use self::files::Files;
use self::prepared::Prepared;
use crate::host;

const THREADS: usize = 2;

type Job = Box<dyn FnOnce() + Send>;

pub struct Directory {
    url: String,
    files: Arc<Files>,
    /// The threads end once this is dropped.
    jobs: Sender<Job>,
}

impl Directory {
    /// With `create` it makes missing folders, for the log in the folder `log` if that is known.
    pub fn open(url: &str, path: &Path, create: bool, log: Option<&Path>) -> io::Result<Self> {
        if create {
            ownership::create_folders(path, log)
                .map_err(|error| files::explain("create the directory", error))?;
            files::sync_ancestors(path)?;
        }
        let files = Arc::new(Files::open(path)?);
        let (jobs, queue) = channel();
        let queue = Arc::new(Mutex::new(queue));
        for queue in std::iter::repeat_n(queue, THREADS) {
            let builder = thread::Builder::new().name("firmlog-store".into());
            host::with_signals_blocked(|| builder.spawn(move || work(&queue)))?
                .map_err(|_| host::no_thread())?;
        }
        Ok(Self { url: url.to_owned(), files, jobs })
    }

    /// Queues `job`. What it returns is the last reply; it may send others before.
    fn start<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Files, &dyn Fn(T)) -> io::Result<T> + Send + 'static,
    ) -> Reply<T> {
        let (sender, reply) = channel();
        self.queue(move |files| {
            let send_early = |value| drop(sender.send(Ok(value)));
            let _ = sender.send(files.check_ready().and_then(|()| job(files, &send_early)));
        });
        reply
    }

    fn queue(&self, job: impl FnOnce(&Files) + Send + 'static) {
        let files = self.files.clone();
        let _ = self.jobs.send(Box::new(move || job(&files)));
    }
}

fn work(queue: &Mutex<Receiver<Job>>) {
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
    std::iter::from_fn(next).for_each(|job| job());
}

impl Store for Directory {
    fn url(&self) -> &str {
        &self.url
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Reply<bool> {
        let name = name.to_owned();
        self.start(move |files, _| files.publish(files.stage(name, bytes)?))
    }

    fn prepare<'a>(&'a self, name: &str, bytes: Vec<u8>) -> Box<dyn FnOnce() -> Reply<bool> + 'a> {
        let prepared = Prepared::start(self, name.to_owned(), bytes);
        Box::new(move || prepared.finish())
    }

    fn get(&self, name: &str, max_bytes: usize) -> Reply<Option<Vec<u8>>> {
        let name = name.to_owned();
        self.start(move |files, _| files.get(&name, max_bytes))
    }

    fn list(&self) -> Reply<Option<(String, u64)>> {
        self.start(|files, send| files.list(|name, bytes| send(Some((name, bytes)))).map(|()| None))
    }

    fn delete(&self, names: Vec<String>) -> Reply<()> {
        self.start(move |files, _| files.delete(&names))
    }
}
