//! Reading and writing the pages of the index's files in order, a piece at a time.

use std::ops::Range;

use crate::core::store::file::{LogFile, unless_missing};
use crate::format::ids::{self, IdEntry, PAGE_MAGIC};
use crate::format::{BLOCK_BYTES, page};
use crate::io::disk::{Access, Buffer, Caching, Disk};
use crate::{Error, Result};

/// A commit's flush may have to wait for a piece that is being written, so pieces are small.
pub const PIECE_PAGES: usize = 64;

pub struct PageReader {
    /// Every page of a missing file is damaged.
    file: Option<LogFile>,
    salt: u64,
    piece: Buffer,
    /// The numbers of the pages in `piece`.
    held: Range<u32>,
}

impl PageReader {
    /// For about `pages` pages of the file `name`.
    pub fn open(disk: &dyn Disk, name: &str, salt: u64, pages: usize) -> Result<Self> {
        let file = unless_missing(LogFile::open(disk, name, Access::Read, Caching::Direct))?;
        Ok(Self { file, salt, piece: piece(disk, pages)?, held: 0..0 })
    }

    pub fn file_pages(&self) -> Result<u64> {
        self.file.as_ref().map_or(Ok(0), |file| Ok(file.metadata()?.bytes / BLOCK_BYTES as u64))
    }

    /// Replaces `entries` by those of a page. False, and no entries, if it is damaged.
    pub fn read_entries(&mut self, number: u32, entries: &mut Vec<IdEntry>) -> Result<bool> {
        let salt = self.salt;
        let is_intact = ids::decode_page(salt, number, self.block(number)?, entries).is_some();
        if !is_intact {
            entries.clear();
        }
        Ok(is_intact)
    }

    /// A page of a filter as it is stored, unless it is damaged.
    pub fn read_filter(&mut self, number: u32) -> Result<Option<&[u8]>> {
        let (salt, block) = (self.salt, self.block(number)?);
        let contents = page::decode(PAGE_MAGIC, salt, number, block);
        Ok(contents.filter(|contents| contents.len() == page::CONTENTS_BYTES).map(|_| block))
    }

    fn block(&mut self, number: u32) -> Result<&[u8]> {
        if !self.held.contains(&number) {
            self.held = 0..0;
            if let Some(file) = &self.file {
                file.read_what_remains(&mut self.piece, offset_of(number))?;
            }
            self.held = number..number + (self.piece.len() / BLOCK_BYTES) as u32;
        }
        Ok(&self.piece[(number - self.held.start) as usize * BLOCK_BYTES..][..BLOCK_BYTES])
    }
}

pub struct PageWriter {
    file: LogFile,
    salt: u64,
    /// The number of the next page.
    pub number: u32,
    /// The pages before that one that have not been written.
    encoded: Vec<u8>,
    piece: Buffer,
}

impl PageWriter {
    /// For about as many pages as `numbers` has, from its start on.
    pub fn new(disk: &dyn Disk, file: LogFile, salt: u64, numbers: Range<u32>) -> Result<Self> {
        Ok(Self {
            file,
            salt,
            number: numbers.start,
            encoded: Vec::new(),
            piece: piece(disk, numbers.len())?,
        })
    }

    pub fn push(&mut self, contents: &[u8]) -> Result<()> {
        page::encode(PAGE_MAGIC, self.salt, self.number, contents, &mut self.encoded);
        self.number += 1;
        if self.encoded.len() == self.piece.len() { self.flush() } else { Ok(()) }
    }

    /// Writes the pages that are left. The caller syncs.
    pub fn flush(&mut self) -> Result<()> {
        let piece = &mut self.piece[..self.encoded.len()];
        piece.copy_from_slice(&self.encoded);
        self.encoded.clear();
        self.file.write_new(piece, offset_of(self.number) - piece.len() as u64)
    }
}

pub fn offset_of(page_number: u32) -> u64 {
    u64::from(page_number) * BLOCK_BYTES as u64
}

fn piece(disk: &dyn Disk, pages: usize) -> Result<Buffer> {
    Buffer::new(pages.clamp(1, PIECE_PAGES) * BLOCK_BYTES).map_err(|_| Error::out_of_memory(disk.path()))
}
