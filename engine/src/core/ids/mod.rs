//! The index of ids, which tells a repeat from a new batch.
//!
//! An id is committed in its batch's frames, and all else is derived from that. An entry passes through three places:
//!
//! 1. The segments that are not sealed. Recovery reads what the root says is not stored yet.
//! 2. The *list* (`list`), a file whose space is reserved before a batch is admitted. A segment's ids go there before it
//!    is sealed, so a trim needs to know nothing of ids, and a full disk holds up neither recovery nor a trim.
//! 3. *Tables* (`table`), which never change. The upkeep sorts the list into one, and a thread merges them (`task`).
//!
//! The writer keeps the entries of the first two places in memory, and a filter for each table.

pub mod list;
mod pages;
pub mod plan;
pub mod sorter;
pub mod table;
mod table_writer;
pub mod task;

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::time::Duration;

use crate::format::ids::{IdEntry, IdHash};
use crate::policy::nanoseconds;

/// Entries in memory, by their hashes.
pub type IdMap = HashMap<IdHash, IdEntry, BuildHasherDefault<Prehashed>>;

/// Passes on a number that is a good hash already.
#[derive(Default)]
pub struct Prehashed(u64);

impl Hasher for Prehashed {
    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("an id's hash is written as one number");
    }

    #[inline]
    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}

/// An id whose time lies before this has left the window.
pub fn window_start_ns(now_ns: i64, window: Duration) -> i64 {
    now_ns.saturating_sub(nanoseconds(window))
}
