//! A small value in two copies, so that it changes atomically, in place, and survives a rotten block.
//!
//! Every write of a copy has the next sequence number and is synced before the next begins. So the
//! copy written last may not be durable, and the other one is. An update overwrites the doubtful
//! copy first, which means that it never endangers the only good one.

use super::file::LogFile;
use crate::format::BLOCK_BYTES;
use crate::format::envelope::{self, LaterFormat, Magic, Unreadable};
use crate::format::fields::Fields;
use crate::io::disk::Buffer;
use crate::{Error, Result};

/// Read without the lock, each copy can be caught in the middle of its own write.
const ATTEMPTS: usize = 8;

pub struct TwoCopyValue {
    magic: &'static Magic,
    copy_bytes: usize,
    copies: [Option<Version>; 2],
}

#[derive(Clone)]
struct Version {
    sequence: u64,
    value: Vec<u8>,
}

impl TwoCopyValue {
    pub fn blank(magic: &'static Magic, copy_bytes: usize) -> Self {
        Self { magic, copy_bytes, copies: [None, None] }
    }

    pub fn load(file: &LogFile, magic: &'static Magic, copy_bytes: usize) -> Result<Self> {
        let mut cell = Self::blank(magic, copy_bytes);
        let mut buffer = cell.buffer(file)?;
        for _ in 0..ATTEMPTS {
            let copies = match [0, 1].map(|copy| cell.read_copy(file, copy, &mut buffer)) {
                [Ok(first), Ok(second)] => [first, second],
                [Ok(Ok(first)), Err(_)] => [Ok(first), Err(Unreadable::Damaged)],
                [Err(_), Ok(Ok(second))] => [Err(Unreadable::Damaged), Ok(second)],
                [Err(error), _] | [_, Err(error)] => return Err(error),
            };
            if let Some(format) = LaterFormat::among(&copies) {
                return Err(file.too_new(format));
            }
            cell.copies = copies.map(Result::ok);
            if cell.versions().next().is_some() {
                return Ok(cell);
            }
        }
        Err(file.corrupt(0..0, "both of its copies are unreadable; restore the folder from a backup"))
    }

    /// The value to build on. Store before acting on it, unless the cell is settled.
    pub fn newest(&self) -> &[u8] {
        &self.versions().max_by_key(|version| version.sequence).expect("a loaded cell has a copy").value
    }

    /// The value to show without the lock: the drive has it, in one copy at least.
    pub fn durable(&self) -> &[u8] {
        &self.versions().min_by_key(|version| version.sequence).expect("a loaded cell has a copy").value
    }

    pub fn has_both_copies(&self) -> bool {
        self.versions().count() == 2
    }

    /// Both copies are readable and agree.
    pub fn is_settled(&self) -> bool {
        matches!(&self.copies, [Some(first), Some(second)] if first.value == second.value)
    }

    pub fn store(&mut self, file: &LogFile, value: &[u8]) -> Result<()> {
        let mut buffer = self.buffer(file)?;
        let doubtful = match &self.copies {
            [Some(first), Some(second)] => usize::from(second.sequence > first.sequence),
            [Some(_), None] => 1,
            [None, _] => 0,
        };
        for copy in [doubtful, 1 - doubtful] {
            let sequence = self.versions().map(|version| version.sequence + 1).max().unwrap_or(0);
            let mut image = Vec::new();
            envelope::wrap(self.magic, &mut image, |body| {
                body.extend(sequence.to_le_bytes());
                body.extend_from_slice(value);
            });
            buffer[..image.len()].copy_from_slice(&image);
            file.write(
                &buffer[..image.len().next_multiple_of(BLOCK_BYTES)],
                (copy * self.copy_bytes) as u64,
            )?;
            file.sync()?;
            self.copies[copy] = Some(Version { sequence, value: value.to_vec() });
        }
        Ok(())
    }

    fn versions(&self) -> impl Iterator<Item = &Version> {
        self.copies.iter().flatten()
    }

    fn buffer(&self, file: &LogFile) -> Result<Buffer, Error> {
        Buffer::new(self.copy_bytes).map_err(|error| file.failed("get memory for", error))
    }

    fn read_copy(
        &self,
        file: &LogFile,
        copy: usize,
        buffer: &mut [u8],
    ) -> Result<Result<Version, Unreadable>> {
        let offset = (copy * self.copy_bytes) as u64;
        file.read(&mut buffer[..BLOCK_BYTES], offset)?;
        let claimed = envelope::claimed_bytes(buffer).unwrap_or(0);
        let bytes = claimed.clamp(BLOCK_BYTES, self.copy_bytes).next_multiple_of(BLOCK_BYTES);
        file.read(&mut buffer[BLOCK_BYTES..bytes], offset + BLOCK_BYTES as u64)?;
        Ok(envelope::unwrap(self.magic, &buffer[..bytes]).and_then(|body| {
            let mut fields = Fields(body);
            let sequence = fields.count().ok_or(Unreadable::Damaged)?;
            Ok(Version { sequence, value: fields.0.to_vec() })
        }))
    }
}
