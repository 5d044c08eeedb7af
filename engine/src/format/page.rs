//! Pages: single blocks that verify only under their own salt and number. Marks and ids are stored in them.

use super::BLOCK_BYTES;
use super::envelope::{self, Format, Magic};
use super::fields::Fields;

/// Where a page's contents start, and how many bytes they may have.
pub const CONTENTS_AT: usize = envelope::HEADER_BYTES + 12;
pub const CONTENTS_BYTES: usize = BLOCK_BYTES - CONTENTS_AT;

/// Appends a page to `out`, padded to a block.
pub fn encode(magic: &Magic, salt: u64, number: u32, contents: &[u8], out: &mut Vec<u8>) {
    assert!(contents.len() <= CONTENTS_BYTES);
    let end = out.len() + BLOCK_BYTES;
    envelope::wrap(magic, Format::Two, out, |body| {
        body.extend(salt.to_le_bytes());
        body.extend(number.to_le_bytes());
        body.extend_from_slice(contents);
    });
    out.resize(end, 0);
}

/// The contents of the block at the start of `bytes`, if it is the page with this salt and number.
pub fn decode<'a>(magic: &Magic, salt: u64, number: u32, bytes: &'a [u8]) -> Option<&'a [u8]> {
    let mut fields = Fields(envelope::unwrap(magic, bytes.get(..BLOCK_BYTES)?).ok()?.body);
    ((fields.u64()?, fields.u32()?) == (salt, number)).then_some(fields.0)
}
