//! The live state: where a live writer tells every process how far the log is durable.
//!
//! It lives in the page cache and is never evidence for recovery. It is written and read with
//! system calls, under checksums; the mapping exists only so that followers can sleep on it.
//!
//! The file has these fields, by their offsets:
//!
//! - 0: An envelope: io_uring u8, direct u8, and the reason for that back end in UTF-8.
//! - 506: A u8 for the settings and one for the root, which is 1 while that part is being changed.
//! - 508: A futex word (u32) that whoever waits for the archive changes.
//! - 512: A u64 that changes before and after every change of the control file: first to an even value, then to an odd
//!   one.
//! - 520: The pulse (u32), a futex word that changes with every commit.
//! - 524: A length (u32), the checksum of the pulse and the next 24 bytes (u32), and the last durable commit record. In
//!   a tentative log, the confirmed position (u64) and the checksum of the pulse and that position (u32) follow.
//! - 8,724: On a replica: the first and the end position (u64 each) of damage that a reader or a scrub has met.
//! - 9,168: The *succession*, an envelope with u64 fields: the id of the host, or 0 after one that has closed; a random
//!   number that changes when a host fails; 1 while the host has no space for its socket, and else 0; and for each of
//!   the last 128 that have died, its id and the fingerprint of the log as its successor recovered it.
//!
//! In format 2, whoever changes the settings waits 500 microseconds after making the number at 512 even. A reader may
//! therefore rely on an odd number for that long.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crc32c::{crc32c, crc32c_append};

use super::file::{LogFile, unless_missing};
use crate::format::commit::{Commit, SLOT_BYTES};
use crate::format::envelope::{self, Format, Magic, Unreadable};
use crate::format::fields::{Fields, narrow};
use crate::format::names;
use crate::format::succession::{SUCCESSION_BYTES, Succession};
use crate::io::disk::{Access, Caching, Disk, Holder, Lock};
use crate::io::{lock, sync};
use crate::{Io, IoStatus, Result};

const MAGIC: &Magic = b"firmlogB";
/// One byte for each [`Part`], which is 1 while that part is being changed.
const BUSY_AT: usize = 506;
const REQUEST_AT: usize = 508;
const GENERATION_AT: usize = 512;
/// A notice is its pulse, the length of its commit record, a check, and that record. In a tentative log, the confirmed
/// position and a check of that follow.
const NOTICE_AT: usize = GENERATION_AT + 8;
const NOTICE_HEADER_BYTES: usize = 12;
/// In a replica: one more than the position at which a reader has last met damage, or 0.
const DAMAGE_AT: usize = NOTICE_AT + NOTICE_HEADER_BYTES + SLOT_BYTES;
const FILE_BYTES: usize = 12 << 10;
/// It lies within one page, so that a process cannot die in the middle of writing it.
const SUCCESSION_AT: usize = FILE_BYTES - SUCCESSION_BYTES;
const _: () = assert!(SUCCESSION_AT >= DAMAGE_AT + 16 && SUCCESSION_BYTES <= 4096);

/// A succession that stays torn for this many reads is damaged, and not being written.
const SUCCESSION_ATTEMPTS: usize = 20;
/// How often to look for a live state that is missing.
const POLL: Duration = Duration::from_millis(20);

/// Enough of the live state to tell whether anything has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Glance {
    /// Changes before and after every change of the control file. The first of the two values is even.
    pub generation: u64,
    busy: [u8; 2],
    /// Changes with every notice. Followers sleep on it.
    pub pulse: u32,
    /// Changes when someone waits for the archive. Archivers sleep on it.
    pub request: u32,
}

impl Glance {
    pub fn is_busy(self, part: Part) -> bool {
        self.busy[part as usize] != 0
    }

    pub fn word(self, word: Word) -> u32 {
        match word {
            Word::Request => self.request,
            Word::Generation => self.generation as u32,
            Word::Pulse => self.pulse,
        }
    }

    /// Whether the control file was at rest, so that what was read from it may be kept.
    pub fn is_settled(self) -> bool {
        self.generation % 2 == 1 && self.busy == [0; 2]
    }
}

/// The parts of the control file, which are changed independently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Settings,
    Root,
}

/// The words that can be slept on.
#[derive(Clone, Copy)]
#[repr(usize)]
pub enum Word {
    Request = REQUEST_AT,
    Generation = GENERATION_AT,
    Pulse = NOTICE_AT,
}

pub enum Notice {
    /// The writer's last durable commit if it has a segment, and the confirmed position if the log is tentative.
    Commit(Option<Box<Commit>>, Option<u64>),
    /// Caught in the middle of a write.
    Torn,
}

/// The reading side.
#[derive(Default)]
pub struct LiveState {
    file: Mutex<Option<Arc<LogFile>>>,
}

impl LiveState {
    pub fn glance(&self, disk: &dyn Disk) -> Result<Glance> {
        self.file(disk)?.map_or(Ok(Glance::default()), |live| glance(&live))
    }

    pub fn notice(&self, disk: &dyn Disk) -> Result<Notice> {
        let Some(file) = self.file(disk)? else { return Ok(Notice::Torn) };
        let mut bytes = [0; NOTICE_HEADER_BYTES + SLOT_BYTES];
        file.read(&mut bytes, NOTICE_AT as u64)?;
        Ok(decode_notice(&bytes).unwrap_or(Notice::Torn))
    }

    /// How the last writer to open the log reaches the drive.
    pub fn io_status(&self, disk: &dyn Disk) -> Result<Option<IoStatus>> {
        let Some(file) = self.file(disk)? else { return Ok(None) };
        let mut bytes = [0; GENERATION_AT];
        file.read(&mut bytes, 0)?;
        Ok(decode_io_status(&bytes))
    }

    /// What the hosts of a shared log have left for their guests. `None` if there has been no host since the live
    /// state was made. That of a file which has been removed may be out of date, and does not count.
    pub fn succession(&self, disk: &dyn Disk) -> Result<Option<Succession>> {
        match self.file(disk)? {
            Some(live) if live.metadata()?.links > 0 => read_succession(disk, &live),
            _ => Ok(None),
        }
    }

    /// Waits until nobody shows this sign.
    pub fn outwait(&self, disk: &dyn Disk, sign: Lock, patience: Option<Duration>) -> Result<()> {
        self.file(disk)?.map_or(Ok(()), |live| super::locks::outwait(&live, sign, patience))
    }

    /// Who shows this sign.
    pub fn holder(&self, disk: &dyn Disk, sign: Lock) -> Result<Option<Holder>> {
        self.file(disk)?.map_or(Ok(None), |live| live.holder(sign))
    }

    pub fn wait(&self, disk: &dyn Disk, word: Word, seen: u32, timeout: Option<Duration>) {
        match self.file(disk) {
            Ok(Some(live)) => live.file.wait(word as usize, seen, timeout),
            _ => std::thread::sleep(timeout.map_or(POLL, |timeout| timeout.min(POLL))),
        }
    }

    pub fn wake_all(&self) {
        self.kept().into_iter().for_each(|live| wake_all(&live));
    }

    /// Closes the descriptor until the next call. Those who sleep on the file sleep on.
    pub fn release(&self) {
        self.kept().into_iter().for_each(|live| live.file.release(names::LIVE));
    }

    /// Makes the next call open the live state again.
    pub fn forget(&self) {
        self.wake_all();
        *lock(&self.file) = None;
    }

    fn kept(&self) -> Option<Arc<LogFile>> {
        lock(&self.file).clone()
    }

    /// If someone has removed the live state, its successor takes its place as soon as there is one.
    fn file(&self, disk: &dyn Disk) -> Result<Option<Arc<LogFile>>> {
        let kept = self.kept();
        if kept.as_ref().map_or(Ok(0), |live| live.metadata().map(|metadata| metadata.links))? > 0 {
            return Ok(kept);
        }
        let Some(live) = unless_missing(open(disk, Access::Read))? else { return Ok(kept) };
        self.wake_all();
        Ok(Some(lock(&self.file).insert(Arc::new(live)).clone()))
    }
}

/// The writing side.
pub struct LivePublisher {
    live: LogFile,
    pulse: u32,
    notice: Vec<u8>,
    /// The length of its commit record.
    commit_bytes: usize,
    confirmed: Option<u64>,
}

impl LivePublisher {
    /// Opens the live state, and makes it anew if it is missing or short.
    pub fn open(disk: &dyn Disk) -> Result<Self> {
        let live = open(disk, Access::Create)?;
        if live.metadata()?.bytes < FILE_BYTES as u64 {
            let mut blank = Vec::new();
            envelope::wrap(MAGIC, Format::One, &mut blank, |_| {});
            blank.resize(FILE_BYTES, 0);
            blank[GENERATION_AT..][..8].copy_from_slice(&(disk.random() | 1).to_le_bytes());
            live.allocate(FILE_BYTES as u64)?;
            live.write_new(&blank, 0)?;
            // Its blocks must exist after a crash, or a full disk would keep the log from opening.
            live.sync()?;
        }
        let notice = vec![0; NOTICE_HEADER_BYTES + SLOT_BYTES];
        Ok(Self { pulse: glance(&live)?.pulse, live, notice, commit_bytes: 0, confirmed: None })
    }

    /// Whether the last process to change `part` ended in the middle of that.
    pub fn is_left_busy(&self, part: Part, format: Format) -> Result<bool> {
        let glance = glance(&self.live)?;
        // In format 2 an even generation may be a change to the other part, which is still going on.
        let other_is_busy = format == Format::Two && glance.busy != [0; 2];
        Ok(glance.is_busy(part) || glance.generation % 2 == 0 && !other_is_busy)
    }

    pub fn begin_change(&self, part: Part, random: u64) -> Result<()> {
        self.live.write(&[1], (BUSY_AT + part as usize) as u64)?;
        self.live.write(&(random << 1).to_le_bytes(), GENERATION_AT as u64)
    }

    pub fn end_change(&self, part: Part, random: u64) -> Result<()> {
        self.live.write(&(random << 1 | 1).to_le_bytes(), GENERATION_AT as u64)?;
        self.live.write(&[0], (BUSY_AT + part as usize) as u64)?;
        self.live.file.wake_all(GENERATION_AT);
        Ok(())
    }

    /// Takes a lock that serves as a sign. It lasts until this is dropped.
    pub fn try_sign(&self, sign: Lock) -> Result<bool> {
        self.live.try_lock(sign)
    }

    /// False once the file has been removed.
    pub fn is_current(&self) -> Result<bool> {
        Ok(self.live.metadata()?.links > 0)
    }

    /// Takes the confirmed position and the succession over from the live state that this one replaces.
    pub fn inherit(&mut self, disk: &dyn Disk, old: &Self) -> Result<()> {
        self.confirmed = old.confirmed;
        read_succession(disk, &old.live)?
            .map_or(Ok(()), |succession| self.live.write(&succession.encode(), SUCCESSION_AT as u64))
    }

    /// Makes those who sleep on this file look again.
    pub fn wake_all(&self) {
        wake_all(&self.live);
    }

    pub fn set_io_status(&self, io: &IoStatus) -> Result<()> {
        let mut bytes = Vec::new();
        envelope::wrap(MAGIC, Format::One, &mut bytes, |body| {
            body.extend([u8::from(io.backend == Io::Uring), u8::from(io.direct)]);
            body.extend(io.reason.bytes().take(BUSY_AT - envelope::HEADER_BYTES - 2));
        });
        self.live.write(&bytes, 0)
    }

    /// Shows a durable commit record, or none if `commit` is empty, and wakes the followers.
    pub fn publish(&mut self, commit: &[u8]) -> Result<()> {
        let old_bytes = if commit.is_empty() { NOTICE_HEADER_BYTES + SLOT_BYTES } else { self.notice.len() };
        self.notice.truncate(NOTICE_HEADER_BYTES);
        self.notice.extend_from_slice(commit);
        self.commit_bytes = commit.len();
        self.write_notice(old_bytes)
    }

    /// Raises the confirmed position that the next notice shows.
    pub fn set_confirmed(&mut self, position: u64) {
        self.confirmed = self.confirmed.max(Some(position));
    }

    /// Shows the last commit record again, with a higher confirmed position.
    pub fn publish_confirmed(&mut self, position: u64) -> Result<()> {
        if self.confirmed >= Some(position) {
            return Ok(());
        }
        self.confirmed = Some(position);
        self.republish()
    }

    /// Shows the last notice again, and so wakes the followers.
    pub fn republish(&mut self) -> Result<()> {
        self.notice.truncate(NOTICE_HEADER_BYTES + self.commit_bytes);
        self.write_notice(0)
    }

    fn write_notice(&mut self, old_bytes: usize) -> Result<()> {
        self.pulse = self.pulse.wrapping_add(1);
        let (header, commit) = self.notice.split_at_mut(NOTICE_HEADER_BYTES);
        let fields =
            [self.pulse.to_le_bytes(), narrow(commit.len() as u64), check(self.pulse, commit).to_le_bytes()];
        header.copy_from_slice(fields.as_flattened());
        if let Some(confirmed) = self.confirmed.map(u64::to_le_bytes) {
            self.notice.extend(confirmed.into_iter().chain(check(self.pulse, &confirmed).to_le_bytes()));
        }
        // A notice ends with records, which must not outlast their segment behind a shorter notice.
        let new_bytes = self.notice.len();
        self.notice.resize(new_bytes.max(old_bytes), 0);
        self.live.write(&self.notice, NOTICE_AT as u64)?;
        self.notice.truncate(new_bytes);
        self.live.file.wake_all(NOTICE_AT);
        Ok(())
    }
}

/// The side of those who wait for the archive. It needs no lock, since any change will do.
pub struct Requester(LogFile);

impl Requester {
    pub fn open(disk: &dyn Disk) -> Result<Self> {
        open(disk, Access::Write).map(Self)
    }

    pub fn request(&self, random: u64) -> Result<()> {
        self.0.write(&(random as u32).to_le_bytes(), REQUEST_AT as u64)?;
        self.0.file.wake_all(REQUEST_AT);
        Ok(())
    }

    /// False once the live state has been removed.
    pub fn is_current(&self) -> bool {
        self.0.metadata().is_ok_and(|metadata| metadata.links > 0)
    }
}

fn read_succession(disk: &dyn Disk, live: &LogFile) -> Result<Option<Succession>> {
    let mut bytes = [0; SUCCESSION_BYTES];
    for _ in 0..SUCCESSION_ATTEMPTS {
        live.read(&mut bytes, SUCCESSION_AT as u64)?;
        match Succession::decode(&bytes) {
            None if bytes[0] != 0 && disk.allows_threads() => sync::sleep(Duration::from_millis(1)),
            // Simulated crashes garble it all the time, and real pauses would take most of a run.
            None if bytes[0] != 0 => sync::yield_now(),
            succession => return Ok(succession),
        }
    }
    Ok(None)
}

/// For whoever has the right to host, or to append.
pub fn write_succession(disk: &dyn Disk, succession: &Succession) -> Result<()> {
    open(disk, Access::Write)?.write(&succession.encode(), SUCCESSION_AT as u64)
}

pub fn note_damage(disk: &dyn Disk, positions: Range<u64>) -> Result<()> {
    let bytes = [positions.start, positions.end].map(u64::to_le_bytes);
    open(disk, Access::Write)?.write(bytes.as_flattened(), DAMAGE_AT as u64)
}

/// The positions that were noted since the last call.
pub fn take_damage(disk: &dyn Disk) -> Result<Option<Range<u64>>> {
    let (live, mut bytes) = (open(disk, Access::Write)?, [0; 16]);
    live.read(&mut bytes, DAMAGE_AT as u64)?;
    let mut fields = Fields(&bytes);
    match fields.count().zip(fields.count()) {
        Some((start, end)) if start < end => {
            live.write(&[0; 16], DAMAGE_AT as u64).map(|()| Some(start..end))
        }
        _ => Ok(None),
    }
}

/// Any damage to the live state is harmless, but a later format may mean something else by its fields.
fn open(disk: &dyn Disk, access: Access) -> Result<LogFile> {
    let live = LogFile::open(disk, names::LIVE, access, Caching::Cached)?;
    let mut bytes = [0; GENERATION_AT];
    live.read(&mut bytes, 0)?;
    match envelope::unwrap(MAGIC, &bytes) {
        Err(Unreadable::Later(format)) if format.verified => Err(live.too_new(format)),
        _ => Ok(live),
    }
}

fn wake_all(live: &LogFile) {
    [NOTICE_AT, GENERATION_AT, REQUEST_AT].into_iter().for_each(|word| live.file.wake_all(word));
}

fn glance(live: &LogFile) -> Result<Glance> {
    let mut bytes = [0; 18];
    live.read(&mut bytes, BUSY_AT as u64)?;
    let mut fields = Fields(&bytes);
    let busy = fields.array().unwrap_or_default();
    let (request, generation) = (fields.u32().unwrap_or(0), fields.u64().unwrap_or(0));
    Ok(Glance { generation, busy, pulse: fields.u32().unwrap_or(0), request })
}

/// Ties the pulse to the record, whose own checksum is in its header. A follower that took a new
/// pulse with an old record would sleep through the wake-up.
fn check(pulse: u32, commit: &[u8]) -> u32 {
    crc32c_append(crc32c(&pulse.to_le_bytes()), &commit[..commit.len().min(envelope::HEADER_BYTES)])
}

fn decode_notice(bytes: &[u8]) -> Option<Notice> {
    let mut fields = Fields(bytes);
    let (pulse, len, stored) = (fields.u32()?, fields.u32()?, fields.u32()?);
    let commit = fields.bytes(len as usize).filter(|commit| check(pulse, commit) == stored)?;
    let commit = if commit.is_empty() { None } else { Some(Box::new(Commit::decode(commit).ok()?)) };
    let confirmed = fields.array().filter(|confirmed| fields.u32() == Some(check(pulse, confirmed)));
    Some(Notice::Commit(commit, confirmed.map(u64::from_le_bytes)))
}

fn decode_io_status(bytes: &[u8]) -> Option<IoStatus> {
    let mut fields = Fields(envelope::unwrap(MAGIC, bytes).ok()?.body);
    Some(IoStatus {
        backend: if fields.flag()? { Io::Uring } else { Io::Sync },
        direct: fields.flag()?,
        reason: String::from_utf8_lossy(fields.0).into_owned(),
    })
}
