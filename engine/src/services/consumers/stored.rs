//! One bookmark's file: reading its two copies and what follows them, and storing a new value.

use std::sync::Arc;

use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::core::store::two_copies::{Stored, TwoCopyValue};
use crate::format::BLOCK_BYTES;
use crate::format::advance::{self, Advance, Advances, PROOF_BLOCK};
use crate::format::bookmark::{self, Bookmark, Kind};
use crate::format::envelope::Format;
use crate::{Error, LogId, Result};

pub const REMEDY: &str = "no trim can run until this bookmark is deleted";

/// Memory for direct I/O. With thousands of consumers, mapping it would cost as much as reading it.
#[repr(align(4096))]
struct Aligned<const BYTES: usize>([u8; BYTES]);

/// What a bookmark's file holds.
pub struct Contents {
    pub copies: TwoCopyValue,
    /// The newest value, and the one that a power cut could still bring back.
    pub values: [Bookmark; 2],
    advances: Advances,
}

/// A bookmark under its own lock.
pub struct Opened<'a> {
    /// Change it, then call [`Opened::store`].
    pub bookmark: Bookmark,
    pub(super) folder: &'a Arc<Folder>,
    pub(super) name: &'a str,
    pub(super) kind: Kind,
    pub(super) file: LogFile,
    pub(super) contents: Contents,
}

impl Contents {
    pub fn read(file: &LogFile, log_id: LogId, name: &str, kind: Kind) -> Result<Self> {
        // The advances are read first, because copies that are newer than them supersede them.
        let (mut advances, mut copies) = (Advances::default(), None);
        if kind == Kind::Consumer {
            let Aligned(bytes) = &mut Aligned([0; advance::FILE_BYTES]);
            file.read_what_remains(bytes, 0)?;
            (advances, copies) =
                (Advances::decode(bytes), TwoCopyValue::parse(bookmark::MAGIC, kind.areas(), bytes));
        }
        let load = || TwoCopyValue::load(file, bookmark::MAGIC, kind.areas());
        let copies = copies.map_or_else(load, Ok).map_err(|error| match error {
            Error::Corrupt { .. } => {
                file.corrupt(0..0, format!("both of its copies are unreadable; {REMEDY}"))
            }
            error => error,
        })?;
        let decode = |copy: &Stored, find: fn(&Advances, Option<u64>) -> Option<Advance>| {
            let cause = || format!("it belongs to another log or name, or makes no sense; {REMEDY}");
            let value = Bookmark::decode(copy.format, &copy.value, log_id, name, kind);
            let value = value.ok_or_else(|| file.corrupt(0..0, cause()))?;
            let position = find(&advances, value.nonce).map_or(value.position, |advance| advance.position);
            Ok::<_, Error>(Bookmark { position, ..value })
        };
        let values =
            [decode(copies.newest(), Advances::newest)?, decode(copies.durable(), Advances::durable)?];
        Ok(Self { copies, values, advances })
    }
}

impl Opened<'_> {
    pub fn stored_bytes(&self) -> usize {
        self.contents.copies.stored_bytes()
    }

    /// Makes `bookmark` durable. An unchanged one is written only if its last update did not finish.
    pub fn store(&mut self) -> Result<()> {
        assert!(self.bookmark.checkpoint.is_none(), "only a checkpoint stores the root of a journal");
        let (Contents { copies, values: [old, _], advances }, position) =
            (&self.contents, self.bookmark.position);
        let last = advances.settled(old.nonce);
        let is_settled = copies.is_settled() && old.nonce.is_some() == last.is_some();
        if is_settled && self.bookmark == *old {
            return Ok(());
        }
        let only_advances = position > old.position && self.bookmark == Bookmark { position, ..old.clone() };
        let stored = match last.filter(|_| is_settled && only_advances) {
            Some(last) => self.store_advance(Advance { number: last.number + 1, position, ..last }),
            None => {
                let has_slots = old.nonce.is_some() || only_advances && self.add_slots()?;
                self.store_copies(has_slots)
            }
        };
        self.folder.vital(stored)
    }

    fn store_advance(&self, advance: Advance) -> Result<()> {
        self.write(advance, advance.slot_block())?;
        self.file.sync()?;
        self.write(advance, PROOF_BLOCK)
    }

    fn store_copies(&mut self, has_slots: bool) -> Result<()> {
        self.bookmark.nonce = has_slots.then(|| self.folder.disk.random());
        let Bookmark { format, position, nonce, .. } = self.bookmark;
        self.contents.copies.store(&self.file, format, &self.bookmark.encode(self.name))?;
        self.contents.values = [self.bookmark.clone(), self.bookmark.clone()];
        nonce
            .into_iter()
            .try_for_each(|nonce| self.write(Advance { nonce, number: 0, position }, PROOF_BLOCK))
    }

    /// Lengthens the file of a consumer that was made in format 1. Without the space, it goes on with two syncs.
    fn add_slots(&self) -> Result<bool> {
        if (self.kind, self.bookmark.format) != (Kind::Consumer, Format::Two) {
            return Ok(false);
        }
        let (start, end) = (2 * BLOCK_BYTES as u64, advance::FILE_BYTES as u64);
        let added = self.file.allocate(end).and_then(|()| self.file.write_zeros(start..end));
        match self.folder.vital_if_written(added.and_then(|()| self.file.sync())) {
            Err(Error::NoSpace { .. }) => Ok(false),
            added => added.map(|()| true),
        }
    }

    fn write(&self, advance: Advance, block: usize) -> Result<()> {
        let (Aligned(bytes), encoded) = (&mut Aligned([0; BLOCK_BYTES]), advance.encode(block));
        bytes[..encoded.len()].copy_from_slice(&encoded);
        self.file.write(bytes, (block * BLOCK_BYTES) as u64)
    }
}
