//! Edits to compressed blocks that get past their checksums, and past Zstandard too.

use crate::Edit;
use crate::layout::compressed::{HEADER_BYTES, LENGTH_AT, METHOD_AT};
use crate::layout::{set_u32, u32_at};

const MAX_CONTENT_BYTES: usize = 80 << 10;

/// Edits a block as it is stored, or its content, which `way` then has stored plain or compressed. The caller
/// repairs the checksum.
pub fn edit_block(block: &mut Vec<u8>, way: usize, edit: &Edit) {
    let content = block.get(HEADER_BYTES..).and_then(|rest| rest.get(..u32_at(block, LENGTH_AT)));
    let content = content.and_then(|content| match block[METHOD_AT] {
        0 => Some(content.to_vec()),
        _ => zstd::bulk::decompress(content, MAX_CONTENT_BYTES).ok(),
    });
    let Some(mut content) = content.filter(|_| way % 3 < 2) else {
        edit.apply(block);
        return block.resize(block.len().max(HEADER_BYTES), 0);
    };
    edit.apply(&mut content);
    block[METHOD_AT] = (way % 3) as u8;
    if block[METHOD_AT] == 1 {
        content = zstd::bulk::compress(&content, 1).unwrap();
    }
    set_u32(block, LENGTH_AT, content.len() as u32);
    block.splice(HEADER_BYTES.., content);
}
