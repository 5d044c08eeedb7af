//! Space for segments: the next one is made ahead of time, and the active one grows ahead of its records.
//!
//! Space is reserved before a batch gets its positions, which is why "no space" can mean "not written".

use super::Upkeep;
use crate::core::segment::slots;
use crate::core::store::file::LogFile;
use crate::format::commit::FRAMES_START;
use crate::format::root::{MAX_UNNAMED, Prepared};
use crate::format::{Offset, names};
use crate::io::disk::{Access, Caching, Disk, Lock};
use crate::{Error, LogId, Result};

/// A quiet log reserves no more than this for a segment's frames. It is written with zeros when the file is made.
pub const LEAST_RESERVED_BYTES: usize = 128 << 10;

/// A segment's file, open for commits.
#[derive(Clone)]
pub struct SegmentFile {
    pub file: LogFile,
    pub nonce: u64,
    pub identity: u64,
    /// The file has space up to here.
    pub reserved: Offset,
    /// When the file was made or opened, the blocks before this had been written at least once.
    pub written: Offset,
    /// Whether the file has the lock without which the ring may not write to it. A reader can be in the way.
    pub may_use_ring: bool,
}

/// How many bytes of frames to reserve: `needed` for certain, and up to `wanted` if that can be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub needed: usize,
    pub wanted: usize,
}

impl SegmentFile {
    pub fn adopt(file: LogFile, nonce: u64) -> Result<Self> {
        let (metadata, may_use_ring) = (file.metadata()?, file.try_lock(Lock::InFlight)?);
        let reserved = Offset(metadata.bytes).block_start();
        Ok(Self { file, nonce, identity: metadata.identity, reserved, written: FRAMES_START, may_use_ring })
    }

    /// Takes the ring's lock again, after the descriptor was released.
    pub fn lock_for_ring(&mut self) -> Result<()> {
        self.may_use_ring = self.file.try_lock(Lock::InFlight)?;
        Ok(())
    }

    pub fn reserve(&mut self, Reservation { needed, wanted }: Reservation) -> Result<()> {
        let mut extra = wanted.saturating_sub(needed);
        loop {
            let target = (FRAMES_START + needed + extra).block_end();
            if target <= self.reserved {
                return Ok(());
            }
            match self.file.allocate(target.0) {
                Ok(()) => self.reserved = target,
                Err(error @ Error::NoSpace { .. }) => {
                    // A failed attempt may have kept all that the disk had left.
                    self.file.shrink(self.reserved.0)?;
                    if extra == 0 {
                        return Err(error);
                    }
                    extra /= 16;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// Makes a file with unused slots, out of the spare one if there is one. The caller syncs it and its name.
pub fn make_file(disk: &dyn Disk, log_id: LogId, reservation: Reservation) -> Result<SegmentFile> {
    let nonce = disk.random();
    let name = names::prepared(nonce);
    let make = || {
        let _ = disk.rename(names::SPARE, &name);
        let mut file =
            SegmentFile::adopt(LogFile::open(disk, &name, Access::Create, Caching::Direct)?, nonce)?;
        file.written = file.reserved.max(FRAMES_START);
        file.reserve(reservation)?;
        let zeros_end =
            file.reserved.min((FRAMES_START + LEAST_RESERVED_BYTES + 1).block_end()).max(file.written);
        file.file.write_zeros(file.written.0..zeros_end.0)?;
        file.written = zeros_end;
        Ok(file)
    };
    // On a full disk, whatever the file got of the space is needed elsewhere.
    let made =
        make().and_then(|file: SegmentFile| slots::write_unused(&file.file, log_id, nonce).map(|()| file));
    made.inspect_err(|_| drop(disk.remove(&name)))
}

impl Upkeep {
    /// Makes the next segment's file, or enlarges `existing`. No commit may go to it before [`Upkeep::record`].
    pub fn prepare(
        &mut self,
        existing: &mut Option<SegmentFile>,
        reservation: Reservation,
        capacity_bytes: usize,
    ) -> Result<()> {
        let folder = self.state.folder.clone();
        let file = match existing {
            Some(file) => file.reserve(reservation).map(|()| file)?,
            // A roll and a recovery may each add one more.
            None if self.state.root.unnamed.len() + 2 > MAX_UNNAMED => {
                return Err(Error::NoSpace { path: folder.disk.path().to_owned() });
            }
            None => {
                let file = match make_file(&*folder.disk, self.state.settings.log_id, reservation) {
                    Err(error @ Error::Io { action: "write to", .. }) => folder.vital(Err(error)),
                    made => made,
                }?;
                folder.vital(file.file.sync())?;
                self.has_new_name = true;
                existing.insert(file)
            }
        };
        self.state.root.next = Some(Prepared { nonce: file.nonce, capacity_bytes: capacity_bytes as u64 });
        Ok(())
    }
}
