//! The head segment's life: started or resumed, grown, and sealed or put to rest.

use super::encoder::Encoder;
use super::output::{HeadFile, Output};
use super::stage::QUIET_CHUNK_BYTES;
use crate::core::recovery::{self, examine::last_commits};
use crate::core::segment::slots;
use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::core::store::locks;
use crate::core::store::maintenance::Maintenance;
use crate::format::commit::{COMMIT_SLOTS, Commit, FRAMES_START, Identity};
use crate::format::control::{Control, Head};
use crate::format::marks::Marks;
use crate::format::{Offset, names};
use crate::io::disk::{Access, Lock};
use crate::{Error, Result};

const MIN_GROWTH_BYTES: usize = 1 << 20;

/// Everything that writes, held by one thread while all that was admitted is durable.
pub struct Exclusive<'a> {
    pub folder: &'a Folder,
    pub output: &'a mut Output,
    pub encoder: &'a mut Option<Box<Encoder>>,
}

impl<'a> Exclusive<'a> {
    /// Makes the head take `bytes` more, and a new one `slack_bytes` on top. Space is reserved before
    /// a batch gets its positions, which is why "no space" can mean "not written".
    pub fn make_room(
        &mut self,
        bytes: usize,
        slack_bytes: usize,
        marks: impl FnOnce() -> Marks,
    ) -> Result<()> {
        if self.encoder.as_ref().is_some_and(|encoder| encoder.has_capacity(bytes)) {
            let grown = self
                .grow(bytes)
                .or_else(|_| self.folder.remove(names::SPARE).and_then(|()| self.grow(bytes)));
            // On a full disk the head is sealed, or no trim could ever free its space.
            if !matches!(grown, Err(Error::NoSpace { .. })) {
                return grown;
            }
        }
        let mut maintenance = self.close_head(marks)?;
        let capacity_bytes = maintenance.control.segment_bytes.max((bytes + slack_bytes) as u64);
        self.start(&mut maintenance, bytes, capacity_bytes)
    }

    /// Seals the head, if there is one. The next batch starts another.
    pub fn close_head(&mut self, marks: impl FnOnce() -> Marks) -> Result<Maintenance<'a>> {
        let mut maintenance = Maintenance::begin(self.folder)?;
        if self.encoder.is_some() {
            keep_marks(&mut maintenance.control, marks());
            self.seal(&mut maintenance)?;
        }
        Ok(maintenance)
    }

    /// Goes on in the head that the last writer closed, or seals it if its slots are not as that one left them.
    pub fn resume(&mut self, maintenance: &mut Maintenance<'_>, head: Head) -> Result<()> {
        let file = self.folder.find_file(&names::segment(head.segment.start.position), Access::Write)?;
        let last = file.as_ref().map_or(Ok(Vec::new()), |file| last_commits(head, file))?.into_iter().next();
        // A patch is left by a crash while something else was sealing it.
        // Batches that only move a mark leave the point as it is, so the offsets have to match too.
        let is_as_closed = |last: &Commit| {
            (last.end, last.end_offset) == (maintenance.control.end, head.marks_from)
                && maintenance.control.patch.is_none()
        };
        let Some((file, last)) = file.zip(last.filter(is_as_closed)) else {
            return recovery::recover(maintenance, head);
        };
        // The folder may be a fresh copy that is still in the page cache.
        self.folder.vital(file.sync())?;
        let control = &mut maintenance.control;
        control.head =
            Some(Head { capacity_bytes: head.capacity_bytes.max(control.segment_bytes), open: true, ..head });
        let length = Offset(file.metadata()?.bytes).block_start();
        self.adopt(HeadFile { named: file, written: length }, last, control.segment_bytes, length)
    }

    /// Leaves the head for the next writer. Its last commit is stamped.
    pub fn rest(&mut self, marks: Marks) -> Result<()> {
        self.folder.check_presence()?;
        if let (Some(encoder), Some(file)) = (self.encoder.as_ref(), &self.output.head) {
            let last = encoder.last_commit();
            let mut maintenance = Maintenance::begin(self.folder)?;
            self.folder.forget_head();
            let control = &mut maintenance.control;
            control.end = last.end;
            keep_marks(control, marks);
            control.head = control.head.map(|head| Head { marks_from: last.end_offset, open: false, ..head });
            maintenance.store()?;
            file.named.shrink(last.end_offset.block_start().0)?;
        }
        self.folder.remove(names::SPARE)
    }

    fn grow(&mut self, bytes: usize) -> Result<()> {
        // Growing would hide that someone has shortened the file.
        self.folder.check_names()?;
        let (encoder, file) = self.encoder.as_mut().zip(self.output.head.as_ref()).expect("there is a head");
        let needed = encoder.end_offset() + bytes;
        encoder.allocated =
            allocate(&file.named, needed, self.output.committed_bytes, encoder.capacity_bytes)?;
        self.folder.expect_head(encoder.last_commit().segment.start.position, &file.named)
    }

    fn seal(&mut self, maintenance: &mut Maintenance<'_>) -> Result<()> {
        let (encoder, file) = self.encoder.as_ref().zip(self.output.head.as_ref()).expect("there is a head");
        self.folder.forget_head();
        let last = slots::seal(self.folder, &file.named, encoder.last_commit().clone())?;
        (*self.encoder, self.output.head) = (None, None);
        recovery::retire(maintenance, &last)?;
        self.folder.vital(self.output.live.publish(&[]))
    }

    /// The segment and its name are durable before the control file names it, and that before
    /// anything is acknowledged into it.
    fn start(&mut self, maintenance: &mut Maintenance<'_>, bytes: usize, capacity_bytes: u64) -> Result<()> {
        let control = &mut maintenance.control;
        let segment =
            Identity { log_id: control.log_id, salt: self.folder.disk.random(), start: control.end };
        let name = names::segment(segment.start.position);
        self.remove_orphan(&name, segment)?;
        if let Err(error) = self.create(&name, segment, capacity_bytes, bytes) {
            // On a full disk, whatever it got of the space is needed elsewhere.
            let _ = self.folder.remove(&name);
            return Err(error);
        }
        control.head =
            Some(Head { segment, capacity_bytes, marks_from: FRAMES_START, open: true, seal_wanted: false });
        maintenance.store()
    }

    fn create(&mut self, name: &str, segment: Identity, capacity_bytes: u64, bytes: usize) -> Result<()> {
        self.folder.rename(names::SPARE, name)?;
        let file = self.folder.open_file(name, Access::Create)?;
        let written = Offset(file.metadata()?.bytes).block_start();
        let allocated =
            allocate(&file, FRAMES_START + bytes, self.output.committed_bytes, capacity_bytes as usize)?;
        let first = match slots::write_first(self.folder, &file, Commit::empty(segment)) {
            Err(error @ Error::NoSpace { .. }) => return Err(error),
            result => self.folder.vital(result)?,
        };
        self.folder.vital(file.sync())?;
        self.folder.sync()?;
        self.adopt(HeadFile { named: file, written }, first, capacity_bytes, allocated.max(written))
    }

    fn adopt(&mut self, file: HeadFile, last: Commit, capacity_bytes: u64, allocated: Offset) -> Result<()> {
        locks::acquire(&file.named, Lock::InFlight)?;
        let chunk = self.folder.buffer(QUIET_CHUNK_BYTES)?;
        self.folder.expect_head(last.segment.start.position, &file.named)?;
        self.output.image.clear();
        last.encode(&mut self.output.image);
        *self.encoder = Some(Box::new(Encoder::new(last, chunk, capacity_bytes, allocated)));
        self.output.head = Some(file);
        Ok(())
    }

    /// An interrupted roll leaves a file that nothing was acknowledged into. One that has proven
    /// records means that the control file is older than the segments.
    fn remove_orphan(&self, name: &str, segment: Identity) -> Result<()> {
        let Some(file) = self.folder.find_file(name, Access::Read)? else { return Ok(()) };
        let first = segment.start.position;
        let commits = slots::read_pair(&file, COMMIT_SLOTS, segment.log_id, first)?;
        if let Some(commit) = commits.iter().find(|commit| commit.proven_position > first) {
            let cause =
                "the control file does not know of its records; restore the whole folder from one backup";
            return Err(file.corrupt(first..commit.end.position, cause));
        }
        self.folder.remove(name)
    }
}

/// A repair may have raised the stored marks since the writer read them.
fn keep_marks(control: &mut Control, mut marks: Marks) {
    control.marks_lost |= !marks.merge(&control.marks);
    control.marks = marks;
}

/// Reserves space up to `needed`, and as much again as the writer has used so far if it can be had.
fn allocate(file: &LogFile, needed: Offset, committed_bytes: usize, capacity_bytes: usize) -> Result<Offset> {
    let before = file.metadata()?.bytes;
    let generous = (needed + committed_bytes.max(MIN_GROWTH_BYTES)).min(FRAMES_START + capacity_bytes);
    let mut extra = generous.max(needed) - needed;
    loop {
        let target = (needed + extra).block_end();
        match file.allocate(target.0) {
            Err(error @ Error::NoSpace { .. }) => {
                // A failed attempt may have kept all that the disk had left.
                file.shrink(before)?;
                if extra == 0 {
                    return Err(error);
                }
                extra /= 16;
            }
            result => return result.map(|()| target),
        }
    }
}
