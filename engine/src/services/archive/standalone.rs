//! An archive by itself, for when its log is elsewhere or gone.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::alone::Latest;
use super::apart::check_apart;
use super::link;
use super::target::Target;
use super::{prune, restore, verify};
use crate::io::disk::linux::now_ns;
use crate::objects::Store;
use crate::options::Connector;
use crate::services::archive::chain::Chain;
use crate::services::pace::pace;
use crate::{ArchiveReport, Progress, Prune, PruneReport, Restore, RestoreReport, RestoreTo, Result};

/// An archive, reached without its log. Threads may share one. Reading needs only the rights to list and to get.
///
/// The calls that take `progress` call it after every object, and it can end them with
/// [`Error::Interrupted`](crate::Error::Interrupted).
pub struct Archive(pub(super) Arc<Chain>, pub(super) Latest);

impl Archive {
    /// Reaches the archive at `url` through `connect`, which is usually `firmlog_archive::connect`.
    pub fn open(
        url: &str,
        connect: impl Fn(&str, bool) -> Result<Box<dyn Store>> + Send + Sync + 'static,
    ) -> Result<Self> {
        link::connect(&Connector(Arc::new(connect)), url, false, None)
            .map(|chain| Self(chain, Latest::default()))
    }

    /// Reads and checks every object. Only [`Log::verify_archive`](crate::Log::verify_archive) can
    /// tell whether the newest are missing.
    pub fn verify(&self, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<ArchiveReport> {
        verify::verify(self.chain()?, None, &mut pace(progress))
    }

    /// Drops the objects whose records all arrived more than `max_age` ago. The last one always stays,
    /// and what remains still restores. With `dry_run` it only reports.
    ///
    /// This call cannot know what the log still keeps, so prefer [`Log::prune_archive`](crate::Log::prune_archive).
    /// A log that finds such records gone holds every trim, and reports that in its status.
    pub fn prune(&self, max_age: Duration, dry_run: bool) -> Result<PruneReport> {
        let (chain, request) = (self.chain()?, Prune::new(max_age).dry_run(dry_run));
        chain.with_listing(|listing| prune::prune(chain, listing, request, now_ns(), None))
    }

    /// Makes a new log in the folder `path`, which must not hold one. It has a new id, the marks as of
    /// its end, and its retention paused. Only a take-over brings back consumers. It fails if the archive cannot
    /// reach `to`, and a failure or a crash leaves no log behind.
    pub fn restore(&self, path: impl AsRef<Path>, to: RestoreTo) -> Result<RestoreReport> {
        self.restore_with(path, to, |_| ControlFlow::Continue(()))
    }

    /// Like [`Archive::restore`], with progress.
    pub fn restore_with(
        &self,
        path: impl AsRef<Path>,
        to: RestoreTo,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<RestoreReport> {
        self.restore_as(path, to.into(), progress)
    }

    /// Like [`Archive::restore_with`], with a start, with or without consumers, or as a dry run.
    pub fn restore_as(
        &self,
        path: impl AsRef<Path>,
        request: Restore,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<RestoreReport> {
        request.check(now_ns())?;
        check_apart(self.chain()?.url(), path.as_ref())?;
        match request.dry_run {
            true => Target::check(path.as_ref()).and_then(|()| restore::rehearse(&self.0, request, now_ns())),
            false => self.restore_into(Target::open(path.as_ref())?, request, progress),
        }
    }

    /// Restores onto a disk of the caller's making.
    #[cfg(feature = "simulation")]
    pub fn restore_simulated(
        &self,
        disk: Box<dyn crate::io::disk::Disk>,
        request: impl Into<Restore>,
    ) -> Result<RestoreReport> {
        self.restore_into(Target::claim(disk, None)?, request.into(), |_| ControlFlow::Continue(()))
    }

    fn restore_into(
        &self,
        target: Target,
        request: Restore,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<RestoreReport> {
        restore::restore(&self.0, &target, request, &mut pace(progress)).inspect_err(|_| target.abandon())
    }

    pub(super) fn chain(&self) -> Result<&Arc<Chain>> {
        self.0.owner.check().map(|()| &self.0)
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        if !self.0.owner.is_current() {
            // A forked child does not have the client's threads.
            std::mem::forget(self.0.clone());
        }
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Archive").field(&self.0.url()).finish()
    }
}
