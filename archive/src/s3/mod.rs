//! A bucket as a store, on a runtime of its own.

mod failures;
mod gate;
mod http;
mod settings;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::channel;

use firmlog::objects::{Reply, Store};
use futures_util::{StreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, PutMode, PutOptions, PutPayload};
use tokio::runtime::{Builder, Runtime};

use self::failures::{explain, explain_delete, is_missing_object, without};
use self::gate::Gate;
pub use self::settings::Settings;
use crate::host;

pub struct S3 {
    url: String,
    bucket: Arc<Bucket>,
    /// No error may show these.
    secrets: Arc<[String]>,
    /// Absent only while this is dropped.
    runtime: Option<Runtime>,
}

struct Bucket {
    client: AmazonS3,
    prefix: Path,
}

impl S3 {
    pub fn open(url: &str, bucket: &str, prefix: Path, settings: &Settings) -> io::Result<Self> {
        let bucket = Arc::new(Bucket { client: settings.client(bucket)?, prefix });
        let build = || {
            let mut builder = Builder::new_multi_thread();
            builder
                .worker_threads(1)
                .max_blocking_threads(2)
                .thread_name("firmlog-store")
                .enable_all()
                .build()
        };
        // Tokio panics when it cannot start its worker.
        let runtime = host::with_signals_blocked(|| std::panic::catch_unwind(build))?
            .map_err(|_| host::no_thread())??;
        Ok(Self {
            url: url.to_owned(),
            bucket,
            secrets: settings.secrets().collect(),
            runtime: Some(runtime),
        })
    }

    /// Starts `work`. What it returns is the last reply; it may send others before.
    fn start<T: Send + 'static, F: Future<Output = io::Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Bucket>, Box<dyn Fn(T) + Send + Sync>) -> F,
    ) -> Reply<T> {
        let (sender, reply) = channel();
        let (early, secrets) = (sender.clone(), self.secrets.clone());
        let work = work(self.bucket.clone(), Box::new(move |value| drop(early.send(Ok(value)))));
        self.runtime.as_ref().expect("it is not being dropped").spawn(async move {
            let _ = sender.send(work.await.map_err(|error| without(&secrets, &error)));
        });
        reply
    }
}

impl Bucket {
    fn key(&self, name: &str) -> Path {
        self.prefix.parts().chain([name.into()]).collect()
    }

    async fn create(&self, key: &Path, payload: PutPayload, gate: Option<Gate>) -> io::Result<bool> {
        let mut options = PutOptions::from(PutMode::Create);
        gate.map(|gate| options.extensions.insert(gate));
        match self.client.put_opts(key, payload, options).await {
            Ok(_) => Ok(true),
            // `object_store` would report a 409 like this too, but `http` never passes one on.
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(explain(error)),
        }
    }

    async fn get(&self, name: &str, max_bytes: usize) -> io::Result<Option<Vec<u8>>> {
        let key = self.key(name);
        let options = GetOptions { range: Some((0..max_bytes as u64).into()), ..Default::default() };
        let found = match self.client.get_opts(&key, options).await {
            Ok(found) => found,
            Err(error) if is_missing_object(&error) => return Ok(None),
            // No range fits an empty object.
            Err(error) => {
                let head = self.client.get_opts(&key, GetOptions { head: true, ..Default::default() });
                let is_empty = error.to_string().to_lowercase().contains("range")
                    && head.await.is_ok_and(|head| head.meta.size == 0);
                let failure = || io::Error::other(format!("cannot read {name}: {}", explain(error)));
                return if is_empty { Ok(Some(Vec::new())) } else { Err(failure()) };
            }
        };
        let (length, mut bytes) =
            (((found.range.end - found.range.start) as usize).min(max_bytes), Vec::new());
        host::reserve(&mut bytes, length, name)?;
        let mut pieces = found.into_stream();
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(explain)?;
            if piece.len() > length - bytes.len() {
                return Err(io::Error::other(format!("the server sent more of {name} than it announced")));
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(Some(bytes))
    }

    /// The delimiter makes the server leave out what is nested below, such as another log's archive.
    async fn list(&self, found: impl Fn(String, u64)) -> io::Result<()> {
        let prefix: String = self.prefix.parts().map(|part| format!("{}/", part.as_ref())).collect();
        let mut options = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
        loop {
            let page = self.client.list_paginated(Some(&prefix), options.clone()).await.map_err(explain)?;
            for object in page.result.objects {
                if let Some(name) = object.location.as_ref().strip_prefix(&prefix) {
                    found(name.to_owned(), object.size);
                }
            }
            options.page_token = page.page_token.filter(|token| !token.is_empty());
            if options.page_token.is_none() {
                return Ok(());
            }
        }
    }
}

impl Store for S3 {
    fn url(&self) -> &str {
        &self.url
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Reply<bool> {
        let key = self.bucket.key(name);
        self.start(|bucket, _| async move { bucket.create(&key, bytes.into(), None).await })
    }

    fn prepare<'a>(&'a self, name: &str, bytes: Vec<u8>) -> Box<dyn FnOnce() -> Reply<bool> + 'a> {
        let (key, payload, (gate, open)) = (self.bucket.key(name), PutPayload::from(bytes), Gate::new());
        let reply = self.start(|bucket, _| async move {
            gate.hold(|gate| bucket.create(&key, payload.clone(), Some(gate))).await
        });
        Box::new(move || {
            open();
            reply
        })
    }

    fn get(&self, name: &str, max_bytes: usize) -> Reply<Option<Vec<u8>>> {
        let name = name.to_owned();
        self.start(|bucket, _| async move { bucket.get(&name, max_bytes).await })
    }

    fn list(&self) -> Reply<Option<(String, u64)>> {
        self.start(|bucket, send| async move {
            bucket.list(|name, bytes| send(Some((name, bytes)))).await.map(|()| None)
        })
    }

    fn delete(&self, names: Vec<String>) -> Reply<()> {
        let keys: Vec<_> = names.iter().map(|name| Ok(self.bucket.key(name))).collect();
        self.start(|bucket, _| async move {
            let mut results = bucket.client.delete_stream(stream::iter(keys).boxed());
            while let Some(result) = results.next().await {
                if let Some(error) = result.err().filter(|error| !is_missing_object(error)) {
                    return Err(explain_delete(error));
                }
            }
            Ok(())
        })
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        // A request that hangs must not hold up the close of a log.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
