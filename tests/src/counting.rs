//! A store that counts the requests for reading, and refuses all others, as read-only credentials would.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use firmlog::Archive;
use firmlog::objects::{Reply, Store};

/// S3 lists no more in one request.
const NAMES_PER_PAGE: usize = 1000;
/// A request for no more than this is for a label.
const LABEL_BYTES: usize = 4096;

#[derive(Default)]
pub struct Requests {
    pages: AtomicU64,
    labels: AtomicU64,
    objects: AtomicU64,
}

impl Requests {
    /// Opens an archive whose requests are counted.
    pub fn count(
        url: &str,
        connect: impl Fn(&str, bool) -> firmlog::Result<Box<dyn Store>> + Send + Sync + 'static,
    ) -> (Archive, Arc<Self>) {
        let requests = Arc::<Self>::default();
        let shared = requests.clone();
        let archive = Archive::open(url, move |url, create| {
            Ok(Box::new(Counting(connect(url, create)?, shared.clone())))
        });
        (archive.unwrap(), requests)
    }

    /// The pages of listings, the labels and the objects that were asked for since the last call.
    pub fn take(&self) -> [u64; 3] {
        [&self.pages, &self.labels, &self.objects].map(|count| count.swap(0, Relaxed))
    }
}

struct Counting(Box<dyn Store>, Arc<Requests>);

impl Store for Counting {
    fn url(&self) -> &str {
        self.0.url()
    }

    fn create(&self, _: &str, _: Vec<u8>) -> Reply<bool> {
        replies([Err(io::ErrorKind::PermissionDenied.into())])
    }

    fn get(&self, name: &str, max_bytes: usize) -> Reply<Option<Vec<u8>>> {
        (if max_bytes <= LABEL_BYTES { &self.1.labels } else { &self.1.objects }).fetch_add(1, Relaxed);
        self.0.get(name, max_bytes)
    }

    fn list(&self) -> Reply<Option<(String, u64)>> {
        let names = Vec::from_iter(self.0.list());
        self.1.pages.fetch_add((names.len() - 1).div_ceil(NAMES_PER_PAGE).max(1) as u64, Relaxed);
        replies(names)
    }

    fn delete(&self, _: Vec<String>) -> Reply<()> {
        replies([Err(io::ErrorKind::PermissionDenied.into())])
    }
}

fn replies<T>(answers: impl IntoIterator<Item = io::Result<T>>) -> Reply<T> {
    let (sender, reply) = mpsc::channel();
    answers.into_iter().for_each(|answer| sender.send(answer).unwrap());
    reply
}
