//! A handle's knowledge of its log: the latest view, and which segment holds which position.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::follow::Watcher;
use super::view::{Abandoned, Loader, View};
use crate::chain::link::Link;
use crate::disk::Access;
use crate::format::commit::Commit;
use crate::format::marks::Marks;
use crate::format::names;
use crate::segment::window::Window;
use crate::segment::{Segment, slots};
use crate::store::board::Word;
use crate::store::folder::Folder;
use crate::store::presence::CHECK_INTERVAL;
use crate::sys::lock;
use crate::{Error, Options, Result};

/// Seals take up to 8 KiB each.
const CACHED_SEALS: usize = 256;

pub struct Catalog {
    pub folder: Arc<Folder>,
    pub watcher: Watcher,
    pub link: Link,
    /// The highest earliest position that this handle has seen.
    pub earliest_position: AtomicU64,
    pub read_unproven: bool,
    latest: Mutex<Option<Arc<View>>>,
    /// By first position and the identity of the file, which a repair may replace.
    seals: Mutex<BTreeMap<(u64, u64), Arc<Commit>>>,
}

impl Catalog {
    pub fn new(folder: Arc<Folder>, options: &Options) -> Self {
        Self {
            link: Link::new(folder.clone(), options.connector.clone()),
            folder,
            watcher: Watcher::new(Word::Pulse),
            earliest_position: AtomicU64::new(0),
            read_unproven: options.read_unproven,
            latest: Mutex::default(),
            seals: Mutex::default(),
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
        let view =
            Loader { folder: &self.folder, previous, abandoned, read_unproven: self.read_unproven }.load()?;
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

    pub fn window(&self) -> Window {
        Window::new(self.folder.disk.allows_threads())
    }

    /// The first positions of the sealed segments whose files exist.
    pub fn sealed<'v>(&self, view: &'v View) -> Result<&'v [u64]> {
        let layout = &*view.layout;
        if let Some(sealed) = layout.sealed.get() {
            return Ok(sealed);
        }
        let mut sealed = self.folder.list_segments()?;
        sealed.retain(|first| (layout.control.first_segment..layout.control.sealed_end()).contains(first));
        Ok(layout.sealed.get_or_init(|| sealed))
    }

    /// The segment that holds `position`, which is before the view's end.
    pub fn segment_at(&self, view: &View, position: u64) -> Result<Segment> {
        let control = view.control();
        if position >= control.sealed_end() {
            return self.head(view).and_then(|head| {
                if position < head.commit.end.position {
                    return Ok(head);
                }
                Err(head
                    .file
                    .corrupt(head.commit.end.position..view.next_position, "its last commits are gone"))
            });
        }
        let sealed = self.sealed(view)?;
        let after = sealed.partition_point(|&first| first <= position);
        let bound = sealed.get(after).copied().unwrap_or(control.sealed_end());
        let Some(&first) = sealed[..after].last() else {
            return Err(self.missing(control.first_segment, bound));
        };
        let file = self.folder.find_file(&names::segment(first), Access::Read)?;
        let file = file.ok_or_else(|| self.missing(first, bound))?;
        let key = (first, file.metadata()?.identity);
        let cached = lock(&self.seals).get(&key).cloned();
        let commit = match cached {
            Some(commit) => commit,
            None => self.remember(key, slots::read_final(&file, control.log_id, first, bound)?),
        };
        if position >= commit.end.position {
            return Err(self.missing(commit.end.position, bound));
        }
        Ok(Segment { file, commit })
    }

    /// Every mark as of the view.
    pub fn marks<'v>(&self, view: &'v View) -> Result<&'v Marks> {
        if let Some(marks) = view.marks.get() {
            return Ok(marks);
        }
        let control = view.control();
        let mut marks = control.marks.clone();
        let newest = view.head.as_ref().and_then(|head| head.marks_offset);
        let is_complete = match control.head.filter(|head| newest >= Some(head.marks_from)) {
            Some(head) => match view.proven_offset {
                Some(end) => self.head(view)?.scan_marks(head.marks_from..end, &mut marks)?,
                None => self.head(view)?.merge_marks(head.marks_from, &mut marks)?,
            },
            None => true,
        };
        if !is_complete && !control.marks_lost && view.writer.is_some() {
            let cause = "a change to the marks cannot be read; the live writer still has them all, and stores \
                         them again when it closes or starts a new segment";
            return Err(self.head(view)?.file.corrupt(0..0, cause));
        }
        if control.marks_lost || !is_complete {
            return Err(Error::marks_lost(self.folder.disk.path()));
        }
        Ok(view.marks.get_or_init(|| marks))
    }

    /// Makes the next look at any segment go to the drive.
    pub fn forget_seals(&self) {
        lock(&self.seals).clear();
    }

    fn head(&self, view: &View) -> Result<Segment> {
        let first = view.control().sealed_end();
        match (view.open_head(&self.folder)?, &view.head) {
            (Some(file), Some(commit)) => Ok(Segment { file, commit: commit.clone() }),
            _ => Err(self.missing(first, view.next_position)),
        }
    }

    fn remember(&self, key: (u64, u64), commit: Commit) -> Arc<Commit> {
        let commit = Arc::new(commit);
        if commit.sealed {
            let mut seals = lock(&self.seals);
            if seals.len() == CACHED_SEALS {
                seals.pop_first();
            }
            seals.insert(key, commit.clone());
        }
        commit
    }

    fn missing(&self, first: u64, end: u64) -> Error {
        let path = self.folder.path(&names::segment(first));
        Error::Corrupt { path, positions: first..end, cause: "the segment is missing".to_owned() }
    }
}
