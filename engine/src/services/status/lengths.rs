//! The lengths of all sealed segments' files.
//!
//! Asking for them only keeps a core busy, whereas reading bookmarks mostly waits for the drive. So the threads
//! that read bookmarks ask for a few lengths with each, and the one kind of work hides behind the other.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Result;
use crate::core::read::view::View;
use crate::format::names;
use crate::io::thread::Width;
use crate::services::spread::spread;

/// Asking for this many takes about half as long as a direct read.
const FEW: usize = 6;

pub struct Lengths<'a> {
    view: &'a View,
    /// The first position of each segment.
    starts: &'a [u64],
    found: Vec<OnceLock<u64>>,
    /// How many segments have been handed to a thread.
    taken: AtomicUsize,
}

impl<'a> Lengths<'a> {
    pub fn new(view: &'a View) -> Result<Self> {
        let starts = view.sealed()?;
        Ok(Self { view, starts, found: vec![OnceLock::new(); starts.len()], taken: AtomicUsize::new(0) })
    }

    /// Asks for the next few lengths. A failure is left for [`Lengths::all`] to meet again.
    pub fn find_some(&self) {
        let first = self.taken.fetch_add(FEW, Relaxed);
        (first..self.starts.len().min(first + FEW)).for_each(|number| drop(self.find(number)));
    }

    /// Every length, in order. That of a missing file is 0.
    pub fn all(&self) -> Result<Vec<u64>> {
        let unknown: Vec<_> =
            (0..self.starts.len()).filter(|&number| self.found[number].get().is_none()).collect();
        spread(self.view, &unknown, Width::Full, |&number| self.find(number))?
            .into_iter()
            .collect::<Result<()>>()?;
        Ok(self.found.iter().map(|length| *length.get().expect("it was just found")).collect())
    }

    fn find(&self, number: usize) -> Result<()> {
        let length = self.view.folder.length(&names::segment(self.starts[number]))?;
        self.found[number].get_or_init(|| length.unwrap_or(0));
        Ok(())
    }
}
