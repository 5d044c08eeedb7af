//! An object store in memory, which answers at once and fails when told to.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, mpsc};

use firmlog::objects::{Reply, Store};
use firmlog::{Archive, Options};

use crate::disk::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The request never arrives.
    LostRequest,
    /// The request takes effect, and the caller gets an error.
    LostAnswer,
    /// A PUT takes effect, and the client's own retry is refused.
    RefusedRetry,
    /// A PUT is refused because of another, which then fails.
    Conflict,
}

#[derive(Clone, Default)]
struct State {
    objects: BTreeMap<String, Arc<Vec<u8>>>,
    /// How many requests pass before it strikes.
    armed: Option<(u64, Mishap)>,
}

/// A handle to the store.
#[derive(Clone, Default)]
pub struct Bucket(Arc<Mutex<State>>);

impl Bucket {
    pub const URL: &str = "s3://simulated";

    /// A second store with the objects that this one has now.
    pub fn fork(&self) -> Self {
        Self(Arc::new(Mutex::new(State { objects: lock(&self.0).objects.clone(), armed: None })))
    }

    pub fn arm(&self, requests: u64, mishap: Mishap) {
        lock(&self.0).armed = Some((requests, mishap));
    }

    /// True if the mishap has struck.
    pub fn disarm(&self) -> bool {
        lock(&self.0).armed.take().is_none()
    }

    pub fn connect(&self, options: Options) -> Options {
        let bucket = self.clone();
        options.connector(move |_, _| Ok(Box::new(bucket.clone())))
    }

    pub fn archive(&self) -> Archive {
        let bucket = self.clone();
        Archive::open(Self::URL, move |_, _| Ok(Box::new(bucket.clone()))).expect("it is always there")
    }

    /// `work` is told of a mishap that concerns PUTs alone.
    fn answer<T>(&self, work: impl FnOnce(&mut State, Option<Mishap>) -> Vec<T>) -> Reply<T> {
        let ((sender, reply), state) = (mpsc::channel(), &mut *lock(&self.0));
        let mishap = state.armed.take_if(|(requests, _)| *requests == 0).map(|(_, mishap)| mishap);
        state.armed.iter_mut().for_each(|(requests, _)| *requests -= 1);
        let answers = if mishap == Some(Mishap::LostRequest) { Vec::new() } else { work(state, mishap) };
        match mishap {
            Some(Mishap::LostRequest | Mishap::LostAnswer) => {
                drop(sender.send(Err(io::ErrorKind::TimedOut.into())))
            }
            _ => answers.into_iter().for_each(|answer| drop(sender.send(Ok(answer)))),
        }
        reply
    }
}

impl Store for Bucket {
    fn url(&self) -> &str {
        Self::URL
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Reply<bool> {
        self.answer(|state, mishap| {
            let is_new = !state.objects.contains_key(name) && mishap != Some(Mishap::Conflict);
            state.objects.extend(is_new.then(|| (name.to_owned(), Arc::new(bytes))));
            vec![is_new && mishap != Some(Mishap::RefusedRetry)]
        })
    }

    fn get(&self, name: &str, max_bytes: usize) -> Reply<Option<Vec<u8>>> {
        self.answer(|state, _| {
            vec![state.objects.get(name).map(|bytes| bytes[..bytes.len().min(max_bytes)].to_vec())]
        })
    }

    fn list(&self) -> Reply<Option<(String, u64)>> {
        self.answer(|state, _| {
            let objects =
                state.objects.iter().rev().map(|(name, bytes)| Some((name.clone(), bytes.len() as u64)));
            objects.chain([None]).collect()
        })
    }

    fn delete(&self, names: Vec<String>) -> Reply<()> {
        self.answer(|state, _| {
            state.objects.retain(|name, _| !names.contains(name));
            vec![()]
        })
    }
}
