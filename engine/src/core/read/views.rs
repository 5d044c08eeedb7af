//! A handle's source of views. It keeps the latest, so that taking another costs little.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::follow::Watcher;
use super::segments::SegmentCache;
use super::view::{Abandoned, Loader, View};
use crate::core::store::folder::Folder;
use crate::core::store::live::Word;
use crate::core::store::presence::CHECK_INTERVAL;
use crate::io::lock;
use crate::{Error, Options, Result};

pub struct Views {
    pub folder: Arc<Folder>,
    pub watcher: Watcher,
    /// The highest earliest position that this handle has seen.
    pub earliest_position: AtomicU64,
    pub read_unproven: bool,
    latest: Mutex<Option<Arc<View>>>,
    segments: Arc<SegmentCache>,
}

impl Views {
    pub fn new(folder: Arc<Folder>, options: &Options) -> Self {
        Self {
            folder,
            watcher: Watcher::new(Word::Pulse),
            earliest_position: AtomicU64::new(0),
            read_unproven: options.read_unproven,
            latest: Mutex::default(),
            segments: Arc::default(),
        }
    }

    pub fn view(&self) -> Result<Arc<View>> {
        self.view_with(Abandoned::Recover)
    }

    /// The holder of the maintenance lock must not ask for a recovery, which would wait for that lock.
    pub fn view_with(&self, abandoned: Abandoned) -> Result<Arc<View>> {
        self.folder.check_open()?;
        self.folder.check_presence_after(CHECK_INTERVAL)?;
        let previous = lock(&self.latest).clone();
        let view = Loader {
            folder: &self.folder,
            segments: &self.segments,
            previous,
            abandoned,
            read_unproven: self.read_unproven,
        }
        .load()?;
        self.earliest_position.fetch_max(view.earliest_position(), Relaxed);
        *lock(&self.latest) = Some(view.clone());
        Ok(view)
    }

    /// Runs `work` on the current view.
    pub fn with_view<T>(&self, work: impl Fn(&View) -> Result<T>) -> Result<T> {
        self.with_steady_view(work, |result| matches!(result, Err(Error::Corrupt { .. })))
    }

    /// A file that a trim or a roll took away meanwhile looks damaged, so `work` runs again unless
    /// the files have stayed as they were.
    pub fn with_steady_view<T>(
        &self,
        work: impl Fn(&View) -> Result<T>,
        saw_damage: impl Fn(&Result<T>) -> bool,
    ) -> Result<T> {
        let mut view = self.view()?;
        loop {
            let result = work(&view);
            if !saw_damage(&result) {
                return result;
            }
            let before = std::mem::replace(&mut view, self.view()?);
            if !before.may_have_lost_files(&view) {
                return result;
            }
        }
    }
}
