//! A small value in two copies, so that it changes atomically, in place, and survives a rotten block.
//!
//! Every write of a copy has the next sequence number and is synced before the next begins. So the
//! copy written last may not be durable, and the other one is. An update overwrites the doubtful
//! copy first, which means that it never endangers the only good one.

use super::file::LogFile;
use crate::Result;
use crate::format::BLOCK_BYTES;
use crate::format::control::Areas;
use crate::format::envelope::{self, Format, LaterFormat, Magic, Unreadable};
use crate::format::fields::Fields;
use crate::io::disk::Buffer;

/// Read without the lock, each copy can be caught in the middle of its own write.
const ATTEMPTS: usize = 8;

pub struct TwoCopyValue {
    magic: &'static Magic,
    areas: Areas,
    copies: [Option<Stored>; 2],
}

/// One readable copy.
#[derive(Clone)]
pub struct Stored {
    pub format: Format,
    pub value: Vec<u8>,
    sequence: u64,
    /// A feature that this version may read and may not write.
    read_only: Option<LaterFormat>,
}

impl TwoCopyValue {
    /// Writes both copies into a place that nobody believes yet. The caller syncs.
    pub fn write_first(
        file: &LogFile,
        magic: &'static Magic,
        areas: Areas,
        format: Format,
        value: &[u8],
    ) -> Result<()> {
        let mut blank = Self { magic, areas, copies: [None, None] };
        (0..2).try_for_each(|copy| blank.write_copy(file, copy, format, value))
    }

    /// Like `load`, from the start of the file. `None` unless both copies are readable there.
    pub fn parse(magic: &'static Magic, areas: Areas, bytes: &[u8]) -> Option<Self> {
        let blank = Self { magic, areas, copies: [None, None] };
        let copies =
            areas.offsets.map(|offset| blank.decode(bytes.get(offset as usize..)?.get(..areas.bytes)?).ok());
        Some(Self { copies, ..blank }).filter(Self::has_both_copies)
    }

    pub fn load(file: &LogFile, magic: &'static Magic, areas: Areas) -> Result<Self> {
        let mut loaded = Self { magic, areas, copies: [None, None] };
        for _ in 0..ATTEMPTS {
            let copies = match [0, 1].map(|copy| loaded.read_copy(file, copy)) {
                [Ok(first), Ok(second)] => [first, second],
                [Ok(Ok(first)), Err(_)] => [Ok(first), Err(Unreadable::Damaged)],
                [Err(_), Ok(Ok(second))] => [Err(Unreadable::Damaged), Ok(second)],
                [Err(error), _] | [_, Err(error)] => return Err(error),
            };
            if let Some(format) = LaterFormat::among(&copies) {
                return Err(file.too_new(format));
            }
            loaded.copies = copies.map(Result::ok);
            if loaded.readable().next().is_some() {
                return Ok(loaded);
            }
        }
        Err(file.corrupt(0..0, "both of its copies are unreadable; restore the folder from a backup"))
    }

    /// The value to build on. Store before acting on it, unless the copies are settled.
    pub fn newest(&self) -> &Stored {
        self.readable().max_by_key(|copy| copy.sequence).expect("a loaded value has a copy")
    }

    /// The value to show without the lock: the drive has it, in one copy at least.
    pub fn durable(&self) -> &Stored {
        self.readable().min_by_key(|copy| copy.sequence).expect("a loaded value has a copy")
    }

    /// The length of the newest copy.
    pub fn stored_bytes(&self) -> usize {
        envelope::HEADER_BYTES + size_of::<u64>() + self.newest().value.len()
    }

    pub fn has_both_copies(&self) -> bool {
        self.readable().count() == 2
    }

    /// Both copies are readable and agree.
    pub fn is_settled(&self) -> bool {
        matches!(&self.copies, [Some(a), Some(b)] if (a.format, &a.value) == (b.format, &b.value))
    }

    pub fn check_writable(&self, file: &LogFile) -> Result<()> {
        self.readable().find_map(|copy| copy.read_only).map_or(Ok(()), |format| Err(file.too_new(format)))
    }

    pub fn store(&mut self, file: &LogFile, format: Format, value: &[u8]) -> Result<()> {
        let doubtful = match &self.copies {
            [Some(first), Some(second)] => usize::from(second.sequence > first.sequence),
            [Some(_), None] => 1,
            [None, _] => 0,
        };
        for copy in [doubtful, 1 - doubtful] {
            self.write_copy(file, copy, format, value)?;
            file.sync()?;
        }
        Ok(())
    }

    fn readable(&self) -> impl Iterator<Item = &Stored> {
        self.copies.iter().flatten()
    }

    fn write_copy(&mut self, file: &LogFile, copy: usize, format: Format, value: &[u8]) -> Result<()> {
        let sequence = self.readable().map(|copy| copy.sequence + 1).max().unwrap_or(0);
        let mut image = Vec::new();
        envelope::wrap(self.magic, format, &mut image, |body| {
            body.extend(sequence.to_le_bytes());
            body.extend_from_slice(value);
        });
        assert!(image.len() <= self.areas.bytes, "a value outgrew its area");
        let mut blocks = buffer(file, image.len())?;
        blocks[..image.len()].copy_from_slice(&image);
        file.write(&blocks, self.areas.offsets[copy])?;
        self.copies[copy] = Some(Stored { format, value: value.to_vec(), sequence, read_only: None });
        Ok(())
    }

    fn read_copy(&self, file: &LogFile, copy: usize) -> Result<Result<Stored, Unreadable>> {
        // Most values fit one block, and mapping memory for it would cost as much as reading it.
        #[repr(align(4096))]
        struct Block([u8; BLOCK_BYTES]);
        let (Block(block), offset) = (&mut Block([0; BLOCK_BYTES]), self.areas.offsets[copy]);
        file.read(block, offset)?;
        let claimed_bytes = envelope::claimed_bytes(block).unwrap_or(0).min(self.areas.bytes);
        if claimed_bytes <= BLOCK_BYTES {
            return Ok(self.decode(block));
        }
        let mut blocks = buffer(file, claimed_bytes)?;
        file.read(&mut blocks, offset)?;
        Ok(self.decode(&blocks))
    }

    fn decode(&self, bytes: &[u8]) -> Result<Stored, Unreadable> {
        let envelope = envelope::unwrap(self.magic, bytes)?;
        let mut fields = Fields(envelope.body);
        let sequence = fields.count().ok_or(Unreadable::Damaged)?;
        Ok(Stored {
            format: envelope.format,
            value: fields.0.to_vec(),
            sequence,
            read_only: envelope.read_only,
        })
    }
}

fn buffer(file: &LogFile, bytes: usize) -> Result<Buffer> {
    Buffer::new(bytes.next_multiple_of(BLOCK_BYTES)).map_err(|error| file.failed("get memory for", error))
}
