//! The engine's [`Store`] over any `ObjectStore`, on a runtime of its own.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::channel;

use firmlog::objects::{Reply, Store};
use futures_util::{StreamExt, stream};
use nix::sys::signal::{SigSet, SigmaskHow};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, PutMode};
use tokio::runtime::{Builder, Runtime};

use crate::directory::Guard;
use crate::s3::{explain, is_missing_object};

pub struct Objects {
    url: String,
    store: Arc<dyn ObjectStore>,
    guard: Option<Guard>,
    /// No error may show these.
    secrets: Arc<[String]>,
    /// Absent only while this is dropped.
    runtime: Option<Runtime>,
}

impl Objects {
    pub fn new(
        url: &str,
        store: Arc<dyn ObjectStore>,
        guard: Option<Guard>,
        secrets: Vec<String>,
    ) -> io::Result<Self> {
        // The worker inherits this mask and passes it on, so none of the host's signals lands there.
        let previous = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let runtime = std::panic::catch_unwind(|| {
            let mut builder = Builder::new_multi_thread();
            builder
                .worker_threads(1)
                .max_blocking_threads(2)
                .thread_name("firmlog-store")
                .enable_all()
                .build()
        });
        previous.thread_set_mask()?;
        let runtime = runtime.map_err(|_| io::Error::other("the system gave no thread to reach it"))??;
        Ok(Self { url: url.to_owned(), store, guard, secrets: secrets.into(), runtime: Some(runtime) })
    }

    /// Starts `work`. What it returns is the last reply; it may send others before.
    fn start<T: Send + 'static, F: Future<Output = io::Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Arc<dyn ObjectStore>, Box<dyn Fn(T) + Send + Sync>) -> F,
    ) -> Reply<T> {
        let (sender, reply) = channel();
        let (early, guard, secrets) = (sender.clone(), self.guard.clone(), self.secrets.clone());
        let work = work(self.store.clone(), Box::new(move |value| drop(early.send(Ok(value)))));
        self.runtime.as_ref().expect("it is not being dropped").spawn(async move {
            let _ = sender.send(match guard.iter().try_for_each(Guard::check_exists) {
                Ok(()) => work.await.map_err(|error| without(&secrets, &error)),
                Err(error) => Err(error),
            });
        });
        reply
    }
}

fn without(secrets: &[String], error: &io::Error) -> io::Error {
    io::Error::other(
        secrets.iter().fold(error.to_string(), |text, secret| text.replace(secret, "[credential]")),
    )
}

impl Store for Objects {
    fn url(&self) -> &str {
        &self.url
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Reply<bool> {
        let (name, guard) = (name.to_owned(), self.guard.clone());
        self.start(|store, _| async move {
            guard.iter().try_for_each(Guard::before_create)?;
            let is_new =
                match store.put_opts(&name.as_str().into(), bytes.into(), PutMode::Create.into()).await {
                    Ok(_) => true,
                    Err(object_store::Error::AlreadyExists { .. }) => false,
                    Err(error) => return Err(explain(error)),
                };
            guard.map_or(Ok(()), |guard| guard.after_create(&name, is_new)).map(|()| is_new)
        })
    }

    fn get(&self, name: &str, max_bytes: usize) -> Reply<Option<Vec<u8>>> {
        let path = Path::from(name);
        self.start(|store, _| async move {
            let options = GetOptions { range: Some((0..max_bytes as u64).into()), ..Default::default() };
            let found = match store.get_opts(&path, options).await {
                Ok(found) => found,
                Err(error) if is_missing_object(&error) => return Ok(None),
                // No range fits an empty object.
                Err(error) => {
                    let head = store.get_opts(&path, GetOptions { head: true, ..Default::default() });
                    let is_empty = error.to_string().to_lowercase().contains("range")
                        && head.await.is_ok_and(|head| head.meta.size == 0);
                    return if is_empty { Ok(Some(Vec::new())) } else { Err(explain(error)) };
                }
            };
            Ok(Some(found.bytes().await.map_err(explain)?.into()))
        })
    }

    fn list(&self) -> Reply<Option<(String, u64)>> {
        self.start(|store, send| async move {
            let mut objects = store.list(None);
            while let Some(object) = objects.next().await {
                let object = object.map_err(explain)?;
                send(Some((object.location.into(), object.size)));
            }
            Ok(None)
        })
    }

    fn delete(&self, names: Vec<String>) -> Reply<()> {
        self.start(|store, _| async move {
            let mut results = store.delete_stream(stream::iter(names).map(|name| Ok(name.into())).boxed());
            while let Some(result) = results.next().await {
                if let Some(error) = result.err().filter(|error| !is_missing_object(error)) {
                    return Err(explain(error));
                }
            }
            Ok(())
        })
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        // A request that hangs must not hold up the close of a log.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
