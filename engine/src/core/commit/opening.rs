//! Becoming the log's writer: taking its locks, upgrading it, and finding where to go on.
//!
//! After a crash, the new writer copies the unproven commit forward if it finds an unused next segment, and a whole
//! commit of up to 4 MiB that fits into it. The old segment's four slots must be readable, and no rewrite may be
//! unfinished. The copy is a roll with one sync, and the old segment then ends before that commit. If the copy is torn,
//! the old segment stands as it was. After a clean close, the writer goes on in the same segment.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use super::driver::Change;
use super::encode::encoder::Encoder;
use super::encode::stage::{Backlog, QUIET_CHUNK_BYTES};
use super::ids::KnownIds;
use super::marks::MarkTable;
use super::output::Output;
use crate::core::recovery;
use crate::core::recovery::examine::{Found, NextFile, Tail};
use crate::core::segment::scanner::Scanner;
use crate::core::segment::slots::{self, ReadError, Slot};
use crate::core::segment::window::Window;
use crate::core::store::control::Update;
use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::core::store::live::write_succession;
use crate::core::store::locks::Held;
use crate::core::upkeep::prepare::SegmentFile;
use crate::core::upkeep::{Upkeep, upgrade};
use crate::format::commit::{COMMIT_SLOTS, Commit, FRAMES_START, Identity, Roll, SEAL_SLOTS};
use crate::format::envelope::Format;
use crate::format::ids::IdEntry;
use crate::format::marks::Marks;
use crate::format::root::Active;
use crate::format::succession::Succession;
use crate::format::{LogPoint, Offset, names};
use crate::io::disk::{Access, Lock, Queue};
use crate::io::sync::{self, Instant};
use crate::io::wait::Deadline;
use crate::options::DEFAULT_LOCK_TIMEOUT;
use crate::{Error, IoStatus, LogId, Options, Result};

/// A larger commit is rewritten in place, which takes a fixed amount of memory.
const MAX_COPY_BYTES: usize = 4 << 20;
/// What a copy's own index may add to it.
const COPY_SLACK_BYTES: usize = 16 << 10;

/// All that a new writer starts with.
pub struct Opened {
    pub output: Output,
    pub upkeep: Upkeep,
    /// The right to append.
    pub lock: Held,
    pub end: LogPoint,
    /// Where the frames of the last segment end.
    pub end_offset: Offset,
    pub active: Option<(Encoder, SegmentFile)>,
    pub next: Option<SegmentFile>,
    /// What the upkeep still has to record.
    pub changes: Vec<Change>,
    pub marks: MarkTable,
    pub ids: KnownIds,
    /// How long a sync took, as a first guess at the time of a commit.
    pub sync_time: Duration,
}

pub fn open(
    folder: &Arc<Folder>,
    queue: Box<dyn Queue>,
    reason: String,
    options: &Options,
) -> Result<Opened> {
    // Without a timeout of the caller's, a recovery or a change to the settings is waited for patiently.
    let deadline = Deadline::after(options.lock_timeout.filter(|&timeout| timeout != DEFAULT_LOCK_TIMEOUT));
    let alone =
        (!options.shared).then(|| Held::take(folder, Lock::Exclusive, options.lock_timeout)).transpose()?;
    let mut lock = Held::take_beside(folder, Lock::Writer, options.lock_timeout, alone.as_ref())?;
    drop(alone);
    let mut reading = folder.read_control()?;
    reading.state.settings.check_not_fenced()?;
    if folder.format() == Format::One {
        upgrade_format_1(folder, options)?;
        lock.leave_control();
        reading = folder.read_control()?;
    }
    // Whoever removes the lock file cannot take the log from its writer.
    folder.live.outwait(&*folder.disk, Lock::Live, options.lock_timeout)?;
    within(deadline, folder, || folder.store_options(options, reading))?;
    // A restore that was killed at its very end must not be run again over this log.
    if folder.find_file(names::RESTORING, Access::Read)?.is_some() {
        folder.remove(names::RESTORING)?;
    }

    let mut upkeep = Upkeep::new(within(deadline, folder, || Update::of_root(folder, Some(&lock)))?)?;
    let tail = recovery::settle(&mut upkeep)?;
    let sync_time = anchor(&mut upkeep, &tail)?;
    let io = IoStatus { backend: queue.backend(), reason, direct: folder.is_direct()? };
    let mut opened = Opened {
        ids: KnownIds::default(),
        output: Output::new(folder.clone(), queue, io)?,
        end: upkeep.state.root.end,
        end_offset: FRAMES_START,
        upkeep,
        lock,
        active: None,
        next: None,
        changes: Vec::new(),
        marks: MarkTable::default(),
        sync_time,
    };
    let unstored_ids = opened.go_on_from(tail)?;
    opened.ids = KnownIds::new(opened.upkeep.load_ids(options.id_list_pages)?);
    unstored_ids.into_iter().for_each(|entry| opened.ids.queue(entry));
    opened.check_no_later_segment()?;
    for end in [&folder.synced, &folder.acknowledged] {
        end.store(opened.end.position, Release);
    }
    if let Some(tentative) = &mut opened.upkeep.state.root.tentative {
        tentative.confirmed = tentative.confirmed.min(opened.end.position);
        folder.truncations.start_at(tentative.truncations);
        sync::lock(&opened.output.live).set_confirmed(tentative.confirmed);
    }
    if !options.shared {
        forget_dead_host(folder)?;
    }
    folder.vital(opened.output.show_sign())?;
    Ok(opened)
}

/// A guest of a dead host can outlive an exclusive writer only if someone has removed the lock file. It must then not
/// take that writer's records for its own.
fn forget_dead_host(folder: &Folder) -> Result<()> {
    let dead = folder.live.succession(&*folder.disk)?.filter(|succession| succession.host != 0);
    dead.map_or(Ok(()), |dead| folder.vital(write_succession(&*folder.disk, &Succession { host: 0, ..dead })))
}

fn within<T>(deadline: Deadline, folder: &Folder, take_lock: impl FnOnce() -> Result<T>) -> Result<T> {
    deadline.limit(take_lock).map_err(|error| match error {
        Error::Timeout => {
            let holder = "a recovery or a change to the settings".to_owned();
            Error::Locked { path: folder.disk.path().to_owned(), holder, pid: None }
        }
        error => error,
    })
}

fn upgrade_format_1(folder: &Arc<Folder>, options: &Options) -> Result<()> {
    let _others = upgrade::exclude_0_1(folder, options.lock_timeout)?;
    let mut upkeep = Upkeep::new(Update::of_root(folder, None)?)?;
    // An upgrade that was interrupted has just been finished.
    if upkeep.state.format == Format::Two {
        return Ok(());
    }
    recovery::recover(&mut upkeep)?;
    upgrade::upgrade(upkeep)
}

/// Makes the names that lead to the log durable, unless the root says that they are. Returns how long that took.
fn anchor(upkeep: &mut Upkeep, tail: &Tail) -> Result<Duration> {
    let (folder, state) = (upkeep.state.folder.clone(), &mut upkeep.state);
    let home = folder.disk.home().map_err(|error| Error::io("examine", folder.disk.path(), error))?;
    if state.root.home == Some(home) {
        return Ok(Duration::ZERO);
    }
    if state.root.home.is_some() {
        // The folder may be a fresh copy that is still in the page cache.
        let unused = if let NextFile::Unused(file) = &tail.next { Some(file) } else { None };
        let files = tail.predecessor.iter().chain(&tail.newest).flat_map(|found| &found.file);
        folder.vital(files.chain(unused).chain([&state.file]).try_for_each(|file| file.sync()))?;
    }
    let started = Instant::now();
    folder.sync()?;
    let sync_time = started.elapsed();
    folder.vital(
        folder
            .disk
            .sync_ancestors()
            .map_err(|error| Error::io("sync the folders above", folder.disk.path(), error)),
    )?;
    state.root.home = Some(home);
    Ok(sync_time)
}

impl Opened {
    /// Takes the quickest of four ways that applies. Returns the ids that only the segments have.
    fn go_on_from(&mut self, tail: Tail) -> Result<Vec<IdEntry>> {
        let root = &self.upkeep.state.root;
        let needs_no_mending = root.patch.is_none() && !has_torn_seal(&tail)?;
        let known_end = self.upkeep.state.known_end().max(self.upkeep.state.settings.earliest_position);
        let is_sound =
            |found: &Found| found.is_certain && found.is_whole && found.last.end.position >= known_end;
        match tail {
            // The log is new, or its last segment is sealed.
            Tail { newest: None, next: NextFile::Unused(file), .. } if needs_no_mending => {
                self.adopt_next(file)?
            }
            Tail { newest: Some(found), .. }
                if needs_no_mending && root.next.is_none() && is_as_closed(&found, root.end) =>
            {
                self.resume(found)?;
            }
            Tail { newest: Some(found), next: NextFile::Unused(file), .. }
                if needs_no_mending
                    && is_sound(&found)
                    && can_copy(&found, file.metadata()?.bytes, &self.upkeep) =>
            {
                self.adopt_next(file)?;
                let ids = recovery::ids::unstored_ids(&mut self.upkeep, &found)?;
                return self.copy_forward(found).map(|()| ids);
            }
            tail => {
                recovery::seal_all(&mut self.upkeep, tail)?;
                self.end = self.upkeep.state.root.end;
            }
        }
        self.load_marks().map(|()| Vec::new())
    }

    fn load_marks(&mut self) -> Result<()> {
        // This takes in marks that a repair has healed.
        self.upkeep.store_marks(&Marks::default())?;
        self.marks = MarkTable::new(self.upkeep.marks().clone(), self.upkeep.state.has_lost_marks());
        Ok(())
    }

    fn adopt_next(&mut self, file: LogFile) -> Result<()> {
        let nonce = self.upkeep.state.root.next.expect("the root names the file").nonce;
        self.next = Some(SegmentFile::adopt(file, nonce)?);
        Ok(())
    }

    /// Goes on in the segment that the last writer closed.
    fn resume(&mut self, found: Found) -> Result<()> {
        let (state, file) = (&mut self.upkeep.state, found.file.expect("it is as it was closed"));
        let capacity_bytes = state.settings.segment_bytes;
        state.root.active = Some(Active {
            capacity_bytes: found.entry.capacity_bytes.max(capacity_bytes),
            open: true,
            ..found.entry
        });
        self.upkeep.record()?;
        let mut file =
            SegmentFile::adopt(file, found.entry.nonce.expect("an upgrade seals the active segment"))?;
        file.written = file.reserved;
        self.output.show(&found.last);
        self.end_offset = found.last.end_offset;
        let chunk = self.upkeep.state.folder.buffer(QUIET_CHUNK_BYTES)?;
        self.active = Some((Encoder::new(found.last, chunk, capacity_bytes), file));
        Ok(())
    }

    /// Ends the crashed writer's segment before its unproven commit, and commits that one again in the next
    /// segment. Until that copy is whole and synced, the old segment stands as it is.
    fn copy_forward(&mut self, found: Found) -> Result<()> {
        let (segment, file) =
            (found.segment().expect("it is whole"), found.file.clone().expect("it is whole"));
        let proven = found.before_last.clone().map_or_else(|| found.last.clone(), Commit::proven);
        let ended = Found { last: proven.clone(), ..found };
        let changes = recovery::changes_to_marks(&mut self.upkeep, &ended)?;
        self.load_marks()?;
        self.marks.durable.apply_all(&changes);
        self.marks.handed_over_bytes = changes.encoded_bytes();
        (self.end, self.end_offset) = (proven.end, proven.end_offset);
        self.output.show(&proven);
        self.changes.push(Change::Ended { file, last: proven.into(), marks: changes, needs_seal: true });
        if segment.commit.is_proven() {
            return Ok(());
        }

        let folder = self.upkeep.state.folder.clone();
        let capacity_bytes = self.upkeep.state.root.next.expect("the root names the file").capacity_bytes;
        let mut file = self.next.take().expect("it was adopted");
        let mut encoder = start_segment(
            &folder,
            segment.commit.segment.log_id,
            self.end,
            self.end_offset,
            &file,
            capacity_bytes,
        )?;
        encoder.set_tentative(self.upkeep.state.root.tentative);
        let (mut backlog, mut window) = (Backlog::default(), Window::strict());
        let bytes = segment.commit.end_offset - self.end_offset;
        backlog.reserve(&folder, bytes + COPY_SLACK_BYTES)?;
        let mut scanner = Scanner { at: self.end_offset, position: self.end.position };
        let is_whole = scanner.visit_until(&segment, &mut window, segment.commit.end_offset, |frame| {
            encoder.push_stored(frame, &mut backlog);
            frame.mark().into_iter().for_each(|(source, change)| self.marks.queue(0, source, change));
        })?;
        if !is_whole {
            return Err(segment.file.corrupt(0..0, "its last commit changed while it was being recovered"));
        }
        let cut = self.output.cut(&mut encoder, &mut file, &mut backlog, bytes);
        folder.vital(self.output.commit(&cut))?;
        self.marks.note_durable(0);
        (self.end, self.end_offset) = (encoder.end(), encoder.end_offset());
        self.changes.push(Change::Started(encoder.segment()));
        self.active = Some((encoder, file));
        Ok(())
    }

    /// A segment with proven records where the log should end means that the control file is older than the segments.
    fn check_no_later_segment(&self) -> Result<()> {
        let (state, first) = (&self.upkeep.state, self.end.position);
        let Some(file) = state.folder.find_file(&names::segment(first), Access::Read)? else { return Ok(()) };
        let commits = slots::read_commits(&file, COMMIT_SLOTS, state.settings.log_id, first)?;
        match commits.iter().find(|commit| commit.proven_position > first) {
            Some(commit) => {
                let cause =
                    "the control file does not know of its records; restore the whole folder from one backup";
                Err(file.corrupt(first..commit.end.position, cause))
            }
            None => Ok(()),
        }
    }
}

/// Starts a segment at `start` in a prepared file.
///
/// The salt is drawn now and not when the file was prepared. A crash may have left frames of a torn first
/// commit in it, and under a new salt those can never pass.
pub fn start_segment(
    folder: &Folder,
    log_id: LogId,
    start: LogPoint,
    predecessor_end: Offset,
    file: &SegmentFile,
    capacity_bytes: u64,
) -> Result<Encoder> {
    let identity = Identity { log_id, salt: folder.disk.random(), start };
    // The unused slots count as commits 0 and 1.
    let empty = Commit {
        sequence: 1,
        roll: Some(Roll { nonce: file.nonce, predecessor_end }),
        ..Commit::empty(identity)
    };
    Ok(Encoder::new(empty, folder.buffer(QUIET_CHUNK_BYTES)?, capacity_bytes))
}

/// Batches that only move a mark leave the end's position as it is, so the offsets have to match too.
fn is_as_closed(found: &Found, end: LogPoint) -> bool {
    let Found { entry, last, .. } = found;
    !entry.open && found.is_certain && (last.end, last.end_offset) == (end, entry.marks_from)
}

/// Whether a crash has interrupted the sealing of the newest segment. A scrub would take what that left for damage.
fn has_torn_seal(tail: &Tail) -> Result<bool> {
    let Some(Found { file: Some(file), entry, .. }) = &tail.newest else { return Ok(false) };
    let seals = slots::read(file, SEAL_SLOTS, entry.segment.log_id, ReadError::IsDamage)?;
    Ok(seals.iter().any(|slot| matches!(slot, Slot::Unreadable)))
}

fn can_copy(found: &Found, next_file_bytes: u64, upkeep: &Upkeep) -> bool {
    let bytes = found.last.end_offset - found.last.proven_offset;
    let capacity_bytes = upkeep.state.root.next.map_or(0, |next| next.capacity_bytes);
    let room = next_file_bytes.saturating_sub(FRAMES_START.0).min(capacity_bytes) as usize;
    let fits = bytes <= MAX_COPY_BYTES && bytes + COPY_SLACK_BYTES <= room;
    // Until the background has sealed the segment, a scrub would take its torn slot for damage.
    !found.lacks_slot && (bytes == 0 || found.before_last.is_some() && fits)
}
