//! An archive in memory, since only the sizes of its objects matter here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use firmlog::objects::{Reply, Store};

#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl Memory {
    pub const URL: &str = "s3://memory";

    pub fn bytes(&self) -> u64 {
        self.objects().values().map(|object| object.len() as u64).sum()
    }

    fn objects(&self) -> MutexGuard<'_, BTreeMap<String, Vec<u8>>> {
        self.0.lock().expect("nothing panics under the lock")
    }
}

fn reply<T>(answers: impl IntoIterator<Item = T>) -> Reply<T> {
    let (sender, reply) = mpsc::channel();
    answers.into_iter().for_each(|answer| drop(sender.send(Ok(answer))));
    reply
}

impl Store for Memory {
    fn url(&self) -> &str {
        Self::URL
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Reply<bool> {
        let mut objects = self.objects();
        let is_new = !objects.contains_key(name);
        objects.entry(name.to_owned()).or_insert(bytes);
        reply([is_new])
    }

    fn get(&self, name: &str, max_bytes: usize) -> Reply<Option<Vec<u8>>> {
        reply([self.objects().get(name).map(|bytes| bytes[..bytes.len().min(max_bytes)].to_vec())])
    }

    fn list(&self) -> Reply<Option<(String, u64)>> {
        let objects = self.objects();
        reply(objects.iter().map(|(name, bytes)| Some((name.clone(), bytes.len() as u64))).chain([None]))
    }

    fn delete(&self, names: Vec<String>) -> Reply<()> {
        self.objects().retain(|name, _| !names.contains(name));
        reply([()])
    }
}
