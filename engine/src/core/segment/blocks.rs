//! Reading a compressed segment as the bytes that its file had before. So offsets, the index and the scanner are
//! the same for both kinds of segment.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;

use crate::core::store::file::LogFile;
use crate::format::block::{DECODED_BYTES, Decoder, Fault, MAX_STORED_BYTES};
use crate::format::commit::Commit;
use crate::format::compressed::{Compressed, PAGE_BLOCKS, Page, block_with};
use crate::format::{BLOCK_BYTES, Offset};
use crate::io::disk::Buffer;
use crate::{Error, Result};

/// No single read from the drive is longer.
const READ_BYTES: usize = 512 << 10;
const _: () = assert!(MAX_STORED_BYTES + 2 * BLOCK_BYTES <= READ_BYTES);

thread_local! {
    /// Setting these up would cost a point read more than its block does.
    static TOOLS: Cell<Option<(Decoder, Buffer)>> = const { Cell::new(None) };
}

#[repr(align(4096))]
struct PageBytes([u8; BLOCK_BYTES]);

/// A block that cannot be decoded.
#[derive(Clone)]
pub struct BadBlock {
    /// The offsets that its bytes had in the original file.
    pub decoded: Range<Offset>,
    /// Where it is stored and what is wrong with it, unless the table does not say where it is.
    fault: Option<(Offset, Fault)>,
}

impl fmt::Display for BadBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fault {
            Some((at, fault)) => write!(f, "the compressed block at byte {} {fault}", at.0),
            None => f.write_str("its table of compressed blocks is damaged"),
        }
    }
}

/// The blocks of one compressed segment.
pub struct Blocks<'a> {
    file: &'a LogFile,
    layout: &'a Compressed,
    salt: u64,
    rebuilds_trailers: bool,
}

impl<'a> Blocks<'a> {
    /// `None` if the segment is not compressed.
    pub fn of(file: &'a LogFile, commit: &'a Commit) -> Option<Self> {
        Some(Self {
            file,
            layout: commit.compressed.as_ref()?,
            salt: commit.segment.salt,
            rebuilds_trailers: false,
        })
    }

    /// Makes [`Blocks::read`] give the trailers too that a reader does not need: see `Segment::verify`.
    pub fn with_all_trailers(self) -> Self {
        Self { rebuilds_trailers: true, ..self }
    }

    /// Fills `buffer` with the original bytes from `at` on. A bad block reads as bytes that no frame has.
    pub fn read(&self, mut buffer: &mut [u8], mut at: Offset) -> Result<Vec<BadBlock>> {
        let kept = TOOLS.try_with(Cell::take).ok().flatten();
        let tools = kept.or_else(|| Decoder::new().zip(Buffer::lendable(READ_BYTES).ok()));
        let (mut decoder, mut stored) = tools.ok_or_else(|| Error::out_of_memory(&self.file.path))?;
        decoder.rebuilds_trailers = self.rebuilds_trailers;
        let ranges = self.stored_ranges(at..at + buffer.len())?;
        let (mut held, mut bad_blocks) = (Offset(0)..Offset(0), Vec::new());
        for (index, range) in ranges.iter().enumerate() {
            let decoded = self.layout.decoded_range(block_with(at));
            let Some(part) = buffer.split_off_mut(..buffer.len().min(decoded.end - at)) else { break };
            let fault = match range {
                Some(range) => {
                    if range.start < held.start || range.end > held.end {
                        held = self.fetch(range, &ranges[index..], &mut stored)?;
                    }
                    let block = &stored[range.start - held.start..range.end - held.start];
                    let fault = self.decode(&mut decoder, block, &decoded, at, part).err();
                    fault.map(|fault| Some((range.start, fault)))
                }
                None => Some(None),
            };
            if let Some(fault) = fault {
                // Zeros could be what a large record really has there, and would hide the damage.
                part.chunks_exact_mut(8).for_each(|word| word.copy_from_slice(&(!self.salt).to_le_bytes()));
                bad_blocks.push(BadBlock { decoded, fault });
            }
            at += part.len();
        }
        buffer.fill(0);
        let _ = TOOLS.try_with(|kept| kept.set(Some((decoder, stored))));
        Ok(bad_blocks)
    }

    /// The part of the file that the original `bytes` come from. Without the table, that is all of it.
    pub fn stored_range(&self, bytes: Range<Offset>) -> Result<Range<Offset>> {
        let ranges = self.stored_ranges(bytes)?;
        Ok(match (ranges.first(), ranges.last()) {
            (Some(Some(first)), Some(Some(last))) => first.start..last.end,
            _ => Offset(0)..Offset(self.layout.sizes.stored_bytes),
        })
    }

    /// Where the first copy of a page of the table is that fails its checksum.
    pub fn damaged_page(&self) -> Result<Option<Offset>> {
        let PageBytes(bytes) = &mut PageBytes([0; BLOCK_BYTES]);
        for page in 0..self.layout.pages() {
            for at in self.layout.page_offsets(page) {
                self.file.read_what_remains(bytes, at.0)?;
                if Page::decode(bytes, self.salt, page).is_none() {
                    return Ok(Some(at));
                }
            }
        }
        Ok(None)
    }

    /// Where each block with some of the original `bytes` is stored, if the table says.
    fn stored_ranges(&self, bytes: Range<Offset>) -> Result<Vec<Option<Range<Offset>>>> {
        let end = bytes.end.min(Offset(self.layout.sizes.original_bytes));
        if bytes.start >= end {
            return Ok(Vec::new());
        }
        let blocks = block_with(bytes.start)..block_with(end + (DECODED_BYTES - 1));
        let (PageBytes(bytes), mut ranges) = (&mut PageBytes([0; BLOCK_BYTES]), Vec::new());
        for number in blocks.start / PAGE_BLOCKS..blocks.end.div_ceil(PAGE_BLOCKS) {
            let [first, second] = self.layout.page_offsets(number);
            self.file.read_what_remains(bytes, first.0)?;
            if Page::decode(bytes, self.salt, number).is_none() {
                self.file.read_what_remains(bytes, second.0)?;
            }
            let page = Page::decode(bytes, self.salt, number);
            let within = blocks.start.max(number * PAGE_BLOCKS)..blocks.end.min((number + 1) * PAGE_BLOCKS);
            ranges.extend(within.map(|block| page.as_ref()?.stored_range(block)));
        }
        Ok(ranges)
    }

    /// Reads the block `first`, and as many of the `wanted` ones behind it as fit. Returns what `stored` has now.
    fn fetch(
        &self,
        first: &Range<Offset>,
        wanted: &[Option<Range<Offset>>],
        stored: &mut [u8],
    ) -> Result<Range<Offset>> {
        let start = first.start.block_start();
        let ends = wanted.iter().flatten().map(|range| range.end.block_end());
        let end = ends.take_while(|&end| end <= start + READ_BYTES).fold(first.end.block_end(), Offset::max);
        self.file.read_what_remains(&mut stored[..end - start], start.0).map(|_| start..end)
    }

    /// Fills `part` from `at` on, out of the block that stands for `decoded`.
    fn decode(
        &self,
        decoder: &mut Decoder,
        block: &[u8],
        decoded: &Range<Offset>,
        at: Offset,
        part: &mut [u8],
    ) -> Result<(), Fault> {
        if part.len() == decoded.end - decoded.start {
            return decoder.decode(block, self.salt, at, part);
        }
        let mut whole = vec![0; decoded.end - decoded.start];
        decoder.decode(block, self.salt, decoded.start, &mut whole)?;
        part.copy_from_slice(&whole[at - decoded.start..][..part.len()]);
        Ok(())
    }
}
