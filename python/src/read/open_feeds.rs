//! The feeds of one handle's readers and Arrow streams, so that closing the log can free their files.

use std::sync::{Arc, Mutex, MutexGuard, TryLockError, Weak};

use pyo3::prelude::*;

use super::feed::Feed;
use crate::waiting::lock;

/// A feed at which threads take turns. It is absent once its reader has been closed.
pub struct SharedFeed(Mutex<Option<Feed>>);

impl SharedFeed {
    /// Never blocks: the holder may need the GIL, or may have been left behind by a fork.
    #[inline]
    pub fn try_turn(&self) -> Option<MutexGuard<'_, Option<Feed>>> {
        match self.0.try_lock() {
            Ok(turn) => Some(turn),
            Err(TryLockError::Poisoned(turn)) => Some(turn.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

/// Locked only under the GIL and never across Python code, so nobody waits for it.
#[derive(Default)]
pub struct OpenFeeds(Mutex<Vec<Weak<SharedFeed>>>);

impl OpenFeeds {
    pub fn share(&self, _py: Python<'_>, feed: Feed) -> Arc<SharedFeed> {
        let (shared, mut feeds) = (Arc::new(SharedFeed(Mutex::new(Some(feed)))), lock(&self.0));
        // Sweeping only a full list, and then leaving as much room again, keeps a new reader's cost constant.
        if feeds.len() == feeds.capacity() {
            feeds.retain(|feed| feed.strong_count() > 0);
            let live = feeds.len();
            feeds.reserve(live);
        }
        feeds.push(Arc::downgrade(&shared));
        shared
    }

    /// A feed that another thread is using is left to that thread, which learns of the close at its next step.
    pub fn release(&self, _py: Python<'_>) {
        for shared in std::mem::take(&mut *lock(&self.0)).iter().filter_map(Weak::upgrade) {
            if let Some(Some(feed)) = shared.try_turn().as_deref_mut() {
                feed.release();
            }
        }
    }
}
