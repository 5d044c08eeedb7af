//! A handle's source of views. It keeps the latest, so that taking another costs little.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::follow::Watcher;
use super::load::{Abandoned, Loader};
use super::point::PointReads;
use super::view::View;
use crate::core::commit::Writer;
use crate::core::store::folder::Folder;
use crate::core::store::live::Word;
use crate::core::store::presence::CHECK_INTERVAL;
use crate::io::lock;
use crate::io::wait::{SLICE, check_interrupt};
use crate::{Error, Options, Result};

/// How often work starts over because files went away under it.
pub const ATTEMPTS: usize = 100;
/// A writer that is paused must not hold up a trim or a status for longer.
const RECORDING_PATIENCE: Duration = Duration::from_secs(1);

pub struct Views {
    pub folder: Arc<Folder>,
    pub watcher: Watcher,
    /// The highest earliest position that this handle has seen.
    pub earliest_position: Arc<AtomicU64>,
    pub read_unproven: bool,
    /// What [`Views::view`] does about a log that its writer abandoned.
    pub abandoned: Abandoned,
    /// They are for the reading calls of a tentative log's writer.
    pub sees_tentative: bool,
    /// The writer of this handle, if the log is tentative.
    pub own_writer: OnceLock<Weak<Writer>>,
    pub(super) points: Arc<PointReads>,
    latest: Mutex<Option<Arc<View>>>,
}

impl Views {
    pub fn new(folder: Arc<Folder>, options: &Options) -> Self {
        Self {
            folder,
            watcher: Watcher::new(Word::Pulse),
            earliest_position: Arc::default(),
            read_unproven: options.read_unproven,
            abandoned: Abandoned::Recover,
            points: Arc::new(PointReads::new(options)),
            latest: Mutex::default(),
            sees_tentative: false,
            own_writer: OnceLock::new(),
        }
    }

    /// Views of the same handle for its own reading, if it is a tentative log's writer.
    pub fn with_tentative_records(&self, options: &Options) -> Arc<Self> {
        let (earliest_position, points) = (self.earliest_position.clone(), self.points.clone());
        Arc::new(Self {
            sees_tentative: true,
            earliest_position,
            points,
            ..Self::new(self.folder.clone(), options)
        })
    }

    pub fn view(&self) -> Result<Arc<View>> {
        self.view_with(self.abandoned)
    }

    /// Whoever is changing the settings must not ask for a recovery, which in format 1 needs the same lock.
    pub fn view_with(&self, abandoned: Abandoned) -> Result<Arc<View>> {
        self.folder.check_open()?;
        self.folder.check_presence_after(CHECK_INTERVAL)?;
        let previous = lock(&self.latest).clone();
        let view = Loader {
            folder: &self.folder,
            sees_tentative: self.sees_tentative,
            previous,
            abandoned,
            read_unproven: self.read_unproven,
        }
        .load()?;
        self.earliest_position.fetch_max(view.earliest_position(), Relaxed);
        *lock(&self.latest) = Some(view.clone());
        Ok(view)
    }

    /// The view that was taken last, which may be out of date.
    pub fn latest(&self) -> Option<Arc<View>> {
        lock(&self.latest).clone()
    }

    /// Closes the segment files that point reads have kept open. The next one opens what it needs again.
    pub fn close_segments(&self) {
        self.points.close_segments();
    }

    /// Runs `work` on the current view.
    pub fn with_view<T>(&self, work: impl Fn(&View) -> Result<T>) -> Result<T> {
        self.with_steady_view(work, |result| match result {
            Err(error @ Error::Corrupt { .. }) => Some(error.to_string()),
            _ => None,
        })
    }

    /// A file that a trim took away meanwhile looks damaged, so `work` runs again. Damage that the next
    /// attempt meets too is real, and so is damage while the files stay as they were.
    pub fn with_steady_view<T>(
        &self,
        work: impl Fn(&View) -> Result<T>,
        damage: impl Fn(&Result<T>) -> Option<String>,
    ) -> Result<T> {
        let (mut view, mut last_damage) = (self.view()?, None);
        for _ in 1..ATTEMPTS {
            let result = work(&view);
            let damage = damage(&result);
            if damage.is_none() {
                return result;
            }
            let before = std::mem::replace(&mut view, self.view()?);
            let is_repeated = std::mem::replace(&mut last_damage, damage) == last_damage
                && before.earliest_position() == view.earliest_position()
                && (&before.root().marks, &before.root().ids) == (&view.root().marks, &view.root().ids);
            if is_repeated || !before.may_have_lost_files(&view) {
                return result;
            }
            check_interrupt()?;
        }
        work(&view)
    }

    /// Waits briefly until a live writer has recorded its last roll, which it does in the background. Only
    /// then can a trim remove the segment before.
    pub fn await_recorded_roll(&self) -> Result<()> {
        let (started, mut view) = (Instant::now(), self.view()?);
        let start = view.active_start();
        while view.root().sealed_end() < start && view.writer.is_some() && self.folder.disk.allows_threads() {
            let Some(left) = RECORDING_PATIENCE.checked_sub(started.elapsed()) else { break };
            self.folder.sleep(Word::Generation, view.glance, Some(left.min(SLICE)))?;
            check_interrupt()?;
            view = self.view()?;
        }
        Ok(())
    }
}
