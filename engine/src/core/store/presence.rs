//! Checks that the files which a handle has open are still the log at its path.
//!
//! Linux lets a process go on writing to a file that has been removed or replaced, so without this a
//! writer would acknowledge records that nobody can ever read. The check takes system calls, so it runs
//! before every change to stored state, and otherwise a few times a second while the handle is in use.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::time::{Duration, Instant};

use super::file::LogFile;
use super::folder::Folder;
use super::live::Notice;
use crate::format::control::Control;
use crate::format::names;
use crate::io::disk::Access;
use crate::io::lock;
use crate::{Error, Result};

/// A call that reads checks if the last check is older than this.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// No wait and no commit goes on for longer than this without a check.
pub const LONGEST_UNCHECKED: Duration = Duration::from_millis(600);

pub struct Presence {
    opened: Instant,
    /// When the last check began, in milliseconds since `opened`.
    checked_ms: AtomicU64,
    /// The folder is no longer the log, so the handle may not even read.
    is_lost: AtomicBool,
    own_head: Mutex<Option<OwnHead>>,
    /// The control file as the last check read it, and the live state's generation then.
    control: Mutex<Option<(u64, Control)>>,
}

/// The segment that this handle's writer appends to.
struct OwnHead {
    name: String,
    identity: u64,
    bytes: u64,
}

impl Default for Presence {
    fn default() -> Self {
        let (checked_ms, is_lost, own_head, control) = Default::default();
        Self { opened: Instant::now(), checked_ms, is_lost, own_head, control }
    }
}

impl Folder {
    /// Tells the checks which file the writer appends to, now that it has this length for good.
    pub fn expect_head(&self, first_position: u64, file: &LogFile) -> Result<()> {
        let (name, metadata) = (names::segment(first_position), file.metadata()?);
        *lock(&self.presence.own_head) =
            Some(OwnHead { name, identity: metadata.identity, bytes: metadata.bytes });
        Ok(())
    }

    pub fn forget_head(&self) {
        *lock(&self.presence.own_head) = None;
    }

    /// Like [`Folder::check_presence`], unless the last check is younger than `interval`.
    pub fn check_presence_after(&self, interval: Duration) -> Result<()> {
        if self.presence.is_lost.load(SeqCst) {
            return self.check_running();
        }
        let now_ms = self.presence.opened.elapsed().as_millis() as u64;
        let is_due = now_ms >= self.presence.checked_ms.load(Relaxed) + interval.as_millis() as u64;
        // A simulated run must not depend on the real clock.
        if is_due && self.disk.allows_threads() {
            self.check_presence()?;
            self.presence.checked_ms.fetch_max(now_ms, Relaxed);
        }
        Ok(())
    }

    /// Stops the handle if its files were removed, replaced or overwritten.
    pub fn check_presence(&self) -> Result<()> {
        self.check_names()?;
        self.conclude(self.find_other_contents())
    }

    /// The part of [`Folder::check_presence`] that reads nothing from the drive.
    pub fn check_names(&self) -> Result<()> {
        self.conclude(self.find_other_files())
    }

    /// A check that could not be made, for lack of a descriptor for instance, proves nothing.
    fn conclude(&self, found: Result<Option<Error>>) -> Result<()> {
        let Ok(Some(cause)) = found else { return Ok(()) };
        let cause = self.stop(cause);
        self.presence.is_lost.store(true, SeqCst);
        Err(Error::stopped(&cause))
    }

    fn find_other_files(&self) -> Result<Option<Error>> {
        if self.disk.is_displaced_by(names::CONTROL) {
            return Ok(Some(self.gone("", "replaced")));
        }
        // Opening comes first: on an overlay, a file that is copied up in between changes its identity.
        let is_ours = |named: &LogFile| {
            let identities = [&self.control, named, &self.control].map(|file| Ok(file.metadata()?.identity));
            let [before, found, after]: [Result<u64>; 3] = identities;
            Ok::<_, Error>([before?, after?].contains(&found?))
        };
        match self.find_file(names::CONTROL, Access::Read)? {
            None => return Ok(Some(self.gone(names::CONTROL, "removed"))),
            Some(named) if !is_ours(&named)? => return Ok(Some(self.gone(names::CONTROL, "replaced"))),
            Some(_) => {}
        }
        let own_head = lock(&self.presence.own_head);
        let Some(head) = own_head.as_ref().filter(|_| self.failure().is_none()) else { return Ok(None) };
        let found = self.find_file(&head.name, Access::Read)?.map(|file| file.metadata()).transpose()?;
        let fate = match found {
            None => "removed",
            Some(found) if found.identity != head.identity => "replaced",
            Some(found) if found.bytes < head.bytes => "shortened",
            Some(_) => return Ok(None),
        };
        Ok(Some(self.gone(&head.name, fate)))
    }

    /// `cp` writes into the files that are there, so an older copy can come back under the same names.
    fn find_other_contents(&self) -> Result<Option<Error>> {
        let acknowledged = self.acknowledged.load(Acquire);
        if lock(&self.presence.own_head).is_some()
            && matches!(self.live.notice(&*self.disk)?, Notice::Commit(Some(last)) if last.end.position < acknowledged)
        {
            return Ok(Some(self.gone("", "overwritten")));
        }
        let mut known = lock(&self.presence.control);
        let glance = self.live.glance(&*self.disk)?;
        if known.as_ref().is_none_or(|(generation, _)| *generation != glance.generation) {
            let control = Control { marks: Default::default(), ..self.read_control()? };
            let has_gone_back = |(_, last): &(u64, Control)| {
                last.log_id != control.log_id || last.end.position > control.end.position
            };
            if known.as_ref().is_some_and(has_gone_back) {
                return Ok(Some(self.gone("", "overwritten")));
            }
            *known = Some((glance.generation, control));
        }
        let Some(head) = known.as_ref().and_then(|(_, control)| control.head) else { return Ok(None) };
        let name = names::segment(head.segment.start.position);
        let is_missing = glance.is_settled()
            && self.live_writer()?.is_some()
            && self.find_file(&name, Access::Read)?.is_none()
            && self.live.glance(&*self.disk)?.generation == glance.generation;
        Ok(is_missing.then(|| self.gone(&name, "removed")))
    }

    fn gone(&self, name: &str, fate: &str) -> Error {
        let path = if name.is_empty() { self.disk.path().to_owned() } else { self.path(name) };
        let cause = format!(
            "it was {fate} while the log was open, and records that were appended in the last second may be missing"
        );
        Error::Corrupt { path, positions: 0..0, cause }
    }
}
