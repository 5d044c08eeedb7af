//! Frames: the checksummed units that lie back to back in a segment.

use crc32c::crc32c;

use super::Offset;
use super::commit::Identity;
use super::fields::{Fields, narrow};
use crate::NO_TIMESTAMP;

pub const HEADER_BYTES: usize = 24;
pub const TRAILER_BYTES: usize = 4;
pub const OVERHEAD_BYTES: usize = HEADER_BYTES + TRAILER_BYTES;
/// No frame's body is longer, so no length read from disk can ask for more memory.
pub const MAX_BODY_BYTES: usize = 128 << 20;

const TIMESTAMPS: u8 = 1;
const CONTINUES: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Records = b'R',
    Index = b'I',
    Marks = b'M',
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    /// Every record in the body starts with a timestamp.
    pub timestamps: bool,
    /// The batch goes on in a later frame.
    pub continues: bool,
    pub records: u16,
    pub body_bytes: usize,
    /// Of the first record in this frame, or else of the first after it.
    pub position: u64,
    pub arrival_ns: i64,
}

/// The header's checksum. It covers the segment's salt and the frame's offset, and the trailer
/// includes it, so neither half of a frame passes in another place or another life of the file.
#[derive(Clone, Copy, Debug)]
pub struct Binding(u32);

impl Binding {
    #[inline]
    fn of(fields: &[u8; HEADER_BYTES - 4], salt: u64, at: Offset) -> Self {
        // Aligned, because the checksum routine takes unaligned ends a byte at a time.
        #[repr(align(8))]
        struct Covered([u8; 32]);
        let mut covered = Covered([0; 32]);
        covered.0[..8].copy_from_slice(&salt.to_le_bytes());
        covered.0[8..12].copy_from_slice(&(at.0 as u32).to_le_bytes());
        covered.0[12..].copy_from_slice(fields);
        Self(crc32c(&covered.0))
    }

    #[inline]
    pub fn trailer(self, body_checksum: u32) -> [u8; TRAILER_BYTES] {
        (self.0 ^ body_checksum).to_le_bytes()
    }

    /// The body of `frame`, if its trailer is right.
    #[inline]
    pub fn verify(self, frame: &[u8]) -> Option<&[u8]> {
        let (body, trailer) = frame.get(HEADER_BYTES..)?.split_last_chunk()?;
        (self.trailer(crc32c(body)) == *trailer).then_some(body)
    }
}

impl Header {
    #[inline]
    pub fn frame_bytes(&self) -> usize {
        OVERHEAD_BYTES + self.body_bytes
    }

    #[inline]
    pub fn next_position(&self) -> u64 {
        self.position + u64::from(self.records)
    }

    #[inline]
    pub fn encode(&self, segment: &Identity, at: Offset) -> ([u8; HEADER_BYTES], Binding) {
        assert!(self.body_bytes <= MAX_BODY_BYTES);
        let mut fields = [0; HEADER_BYTES - 4];
        fields[0] = self.kind as u8;
        fields[1] = (u8::from(self.timestamps) * TIMESTAMPS) | (u8::from(self.continues) * CONTINUES);
        fields[2..4].copy_from_slice(&self.records.to_le_bytes());
        fields[4..8].copy_from_slice(&narrow(self.body_bytes as u64));
        fields[8..12].copy_from_slice(&narrow(self.position - segment.start.position));
        fields[12..].copy_from_slice(&self.arrival_ns.to_le_bytes());
        let binding = Binding::of(&fields, segment.salt, at);
        let mut bytes = [0; HEADER_BYTES];
        bytes[..4].copy_from_slice(&binding.0.to_le_bytes());
        bytes[4..].copy_from_slice(&fields);
        (bytes, binding)
    }

    /// The header at the start of `bytes`, if it was written for this place.
    #[inline]
    pub fn decode(bytes: &[u8], segment: &Identity, at: Offset) -> Option<(Self, Binding)> {
        let (stored, covered) = bytes.split_first_chunk()?;
        let covered = covered.first_chunk()?;
        let mut fields = Fields(covered);
        // The cheap checks come first, because the search for a frame after damage tries every byte.
        let kind = match fields.u8()? {
            b'R' => Kind::Records,
            b'I' => Kind::Index,
            b'M' => Kind::Marks,
            _ => return None,
        };
        let flags = fields.u8().filter(|flags| flags & !(TIMESTAMPS | CONTINUES) == 0)?;
        let header = Self {
            kind,
            timestamps: flags & TIMESTAMPS != 0,
            continues: flags & CONTINUES != 0,
            records: fields.u16().filter(|&records| (records > 0) == (kind == Kind::Records))?,
            body_bytes: Some(fields.u32()? as usize).filter(|&bytes| bytes <= MAX_BODY_BYTES)?,
            position: segment.start.position + u64::from(fields.u32()?),
            arrival_ns: fields.i64()?,
        };
        let binding = Binding::of(covered, segment.salt, at);
        (binding.0 == u32::from_le_bytes(*stored)).then_some((header, binding))
    }
}

/// Takes one record and its timestamp off a frame's body. The last has no length: it takes the rest.
#[inline]
pub fn take_record<'a>(
    body: &mut Fields<'a>,
    timestamps: bool,
    last: bool,
) -> Option<(&'a [u8], Option<i64>)> {
    let timestamp_ns = if timestamps { body.i64()? } else { NO_TIMESTAMP };
    let len = if last { body.0.len() } else { body.varint()? };
    Some((body.bytes(len)?, (timestamp_ns != NO_TIMESTAMP).then_some(timestamp_ns)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LogId;
    use crate::format::Tally;

    const SEGMENT: Identity = Identity {
        log_id: LogId([7; 16]),
        salt: 99,
        start: Tally { position: 1000, record_bytes: 0, arrival_ns: 0 },
    };
    const AT: Offset = Offset(40_000);

    fn frame(segment: &Identity, at: Offset) -> Vec<u8> {
        let header = Header {
            kind: Kind::Records,
            timestamps: false,
            continues: false,
            records: 1,
            body_bytes: 5,
            position: 1003,
            arrival_ns: 12,
        };
        let (bytes, binding) = header.encode(segment, at);
        [&bytes[..], b"hello", &binding.trailer(crc32c(b"hello"))].concat()
    }

    fn read(frame: &[u8]) -> Option<&[u8]> {
        let (header, binding) = Header::decode(frame, &SEGMENT, AT)?;
        binding.verify(frame.get(..header.frame_bytes())?)
    }

    #[test]
    fn no_flipped_bit_passes() {
        let good = frame(&SEGMENT, AT);
        assert_eq!(read(&good), Some(&b"hello"[..]));
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(read(&bad), None, "bit {bit}");
        }
    }

    #[test]
    fn a_frame_passes_in_no_other_place_or_life() {
        let earlier_life = frame(&Identity { salt: 98, ..SEGMENT }, AT);
        assert_eq!(read(&frame(&SEGMENT, AT + 4096)), None);
        assert_eq!(read(&earlier_life), None);
        let new_header_on_old_body =
            [&frame(&SEGMENT, AT)[..HEADER_BYTES], &earlier_life[HEADER_BYTES..]].concat();
        assert_eq!(read(&new_header_on_old_body), None);
    }
}
