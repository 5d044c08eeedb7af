//! A store that lets a test step in at every PUT.

use std::sync::{Arc, mpsc};

use firmlog::objects::{Reply, Store};

use crate::place::Place;

/// Gets the object's name and the real PUT, which it may delay or leave out. It returns the store's answer.
type Hook = dyn Fn(&str, &mut dyn FnMut() -> bool) -> bool + Send + Sync;

struct Meddling(Box<dyn Store>, Arc<Hook>);

pub fn meddling(
    place: &Place,
    hook: impl Fn(&str, &mut dyn FnMut() -> bool) -> bool + Send + Sync + 'static,
) -> impl Fn(&str, bool) -> firmlog::Result<Box<dyn Store>> + Send + Sync + 'static {
    let (connect, hook) = (place.connector(), Arc::new(hook));
    move |url, create| Ok(Box::new(Meddling(connect(url, create)?, hook.clone())))
}

pub fn answer<T>(result: std::io::Result<T>) -> Reply<T> {
    let (sender, reply) = mpsc::channel();
    sender.send(result).unwrap();
    reply
}

impl Store for Meddling {
    fn url(&self) -> &str {
        self.0.url()
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Reply<bool> {
        let mut failure = None;
        let is_new = self.1(name, &mut || {
            self.0.create(name, bytes.clone()).recv().unwrap().map_err(|error| failure = Some(error))
                == Ok(true)
        });
        answer(failure.map_or(Ok(is_new), Err))
    }

    fn get(&self, name: &str, max_bytes: usize) -> Reply<Option<Vec<u8>>> {
        self.0.get(name, max_bytes)
    }

    fn list(&self) -> Reply<Option<(String, u64)>> {
        self.0.list()
    }

    fn delete(&self, names: Vec<String>) -> Reply<()> {
        self.0.delete(names)
    }
}
