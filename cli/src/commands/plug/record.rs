//! Records that say what all their bytes must be, without relying on the log's checksums.

use super::RunId;

const MAGIC: &[u8; 8] = b"firmplug";
const HEADER_BYTES: usize = MAGIC.len() + 5 * 8;

#[derive(Clone, Copy)]
pub struct Header {
    pub run: RunId,
    pub thread: u64,
    /// How many records the thread appended before this one.
    pub sequence: u64,
    /// How many records follow in the same batch.
    pub rest_of_batch: u64,
    pub filler_bytes: u64,
}

pub enum Content {
    Intact(Header),
    Garbled,
    /// Not written by `plug write`.
    Foreign,
}

impl Header {
    pub fn to_record(self) -> Vec<u8> {
        let fields = [self.run, self.thread, self.sequence, self.rest_of_batch, self.filler_bytes];
        let mut record = Vec::from(MAGIC);
        record.extend(fields.map(u64::to_le_bytes).as_flattened());
        // The filler is xorshift noise that starts from the header. Spelled out here, it stays the same
        // in every version.
        let mut state = u64::from(crc32c::crc32c(&record)) << 1 | 1;
        let record_bytes = HEADER_BYTES + self.filler_bytes as usize;
        record.reserve(self.filler_bytes as usize + 8);
        while record.len() < record_bytes {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            record.extend_from_slice(&state.to_le_bytes());
        }
        record.truncate(record_bytes);
        record
    }
}

pub fn examine(record: &[u8]) -> Content {
    let Some(body) = record.strip_prefix(MAGIC) else { return Content::Foreign };
    let Some(fields) = body.as_chunks().0.first_chunk() else { return Content::Garbled };
    let [run, thread, sequence, rest_of_batch, filler_bytes] = fields.map(u64::from_le_bytes);
    let header = Header { run, thread, sequence, rest_of_batch, filler_bytes };
    let intact = filler_bytes == (record.len() - HEADER_BYTES) as u64 && header.to_record() == record;
    if intact { Content::Intact(header) } else { Content::Garbled }
}
