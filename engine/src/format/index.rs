//! A segment's sparse index, two levels deep.
//!
//! An entry starts a *stride* of frames. When [`FANOUT`] strides are complete they become a *span*:
//! their entries go into an index frame, which opens the next stride, and one entry stands for them
//! all. Every commit carries the spans and the strides since, so the index is never rebuilt.

use super::commit::{FRAMES_START, Identity};
use super::fields::{Fields, narrow};
use super::{LogPoint, Offset};

pub const FANOUT: usize = 48;
pub const ENTRY_BYTES: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Where its first frame starts.
    pub offset: Offset,
    pub start: LogPoint,
    /// The latest time by the writer's clock among the records up to the next entry.
    pub latest_writer_ns: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Index {
    /// The spans, then the strides after them.
    pub entries: Vec<Entry>,
    pub spans: usize,
}

impl Index {
    pub fn strides(&self) -> &[Entry] {
        &self.entries[self.spans..]
    }

    /// There is no room for another entry, so the last stride runs to the segment's end.
    pub fn is_full(&self) -> bool {
        self.entries.len() == 2 * FANOUT
    }

    /// Replaces the strides by one span.
    pub fn fold(&mut self) {
        let latest = self.strides().iter().map(|entry| entry.latest_writer_ns).max();
        self.entries[self.spans].latest_writer_ns = latest.expect("only complete strides are folded");
        self.spans += 1;
        self.entries.truncate(self.spans);
    }

    pub fn encode(&self, segment: &Identity, out: &mut Vec<u8>) {
        out.extend([self.spans as u8, self.strides().len() as u8]);
        encode_entries(&self.entries, segment, out);
    }

    /// Reads an index whose entries all lie before `end`.
    pub fn decode(fields: &mut Fields<'_>, segment: &Identity, end: (Offset, u64)) -> Option<Self> {
        let (spans, strides) = (usize::from(fields.u8()?), usize::from(fields.u8()?));
        let entries = fields.bytes((spans + strides) * ENTRY_BYTES)?;
        let entries = decode_entries(entries, segment, (FRAMES_START, segment.start.position), end)?;
        let plausible = spans <= FANOUT && strides <= FANOUT && (strides > 0 || end.0 == FRAMES_START);
        plausible.then_some(Self { entries, spans })
    }
}

pub fn encode_entries(entries: &[Entry], segment: &Identity, out: &mut Vec<u8>) {
    for entry in entries {
        let mut bytes = [0; ENTRY_BYTES];
        bytes[..4].copy_from_slice(&narrow(entry.offset.0));
        bytes[4..8].copy_from_slice(&narrow(entry.start.position - segment.start.position));
        bytes[8..12].copy_from_slice(&narrow(entry.start.record_bytes - segment.start.record_bytes));
        bytes[12..20].copy_from_slice(&entry.start.arrival_ns.to_le_bytes());
        bytes[20..].copy_from_slice(&entry.latest_writer_ns.to_le_bytes());
        out.extend_from_slice(&bytes);
    }
}

/// Reads entries that must run in order from `start` towards `end`, each an offset and a position.
pub fn decode_entries(
    bytes: &[u8],
    segment: &Identity,
    start: (Offset, u64),
    end: (Offset, u64),
) -> Option<Vec<Entry>> {
    let mut fields = Fields(bytes);
    let mut entries: Vec<Entry> = Vec::with_capacity((bytes.len() / ENTRY_BYTES).min(2 * FANOUT));
    while !fields.0.is_empty() {
        let entry = Entry {
            offset: fields.offset()?,
            start: LogPoint {
                position: segment.start.position + u64::from(fields.u32()?),
                record_bytes: segment.start.record_bytes + u64::from(fields.u32()?),
                arrival_ns: fields.i64()?,
            },
            latest_writer_ns: fields.i64()?,
        };
        let in_order = match entries.last() {
            None => (entry.offset, entry.start.position) == start,
            Some(last) => last.offset < entry.offset && last.start.position <= entry.start.position,
        };
        if !in_order || entry.offset >= end.0 || entry.start.position > end.1 {
            return None;
        }
        entries.push(entry);
    }
    Some(entries)
}
