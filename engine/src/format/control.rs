//! The control file: what the log is, where it starts, and which segment is its newest.

use std::time::Duration;

use super::archiving::{self, Archiving};
use super::commit::{Commit, FRAMES_START, Identity};
use super::envelope::Magic;
use super::fields::{Fields, narrow};
use super::marks::{self, Marks};
use super::policy::{self, StoredPolicy};
use super::ranges::Ranges;
use super::{BLOCK_BYTES, LogPoint, Offset};
use crate::{LogId, NO_TIMESTAMP, limits};

pub const MAGIC: &Magic = b"firmlogC";
/// The room for each of the two copies.
pub const COPY_BYTES: usize = limits::MARKS_BYTES + (64 << 10);
/// The size of each of the two scratch areas behind the copies.
pub const SCRATCH_BYTES: usize = 512 << 10;
pub const FILE_BYTES: usize = 2 * COPY_BYTES + 2 * SCRATCH_BYTES;

const _: () =
    assert!(BLOCK_BYTES + archiving::MAX_BYTES + 2 * 16 * limits::GAPS + limits::MARKS_BYTES <= COPY_BYTES);

const DEFAULT_SEGMENT_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Control {
    pub log_id: LogId,
    pub segment_bytes: u64,
    pub earliest_position: u64,
    /// The first position of the oldest segment that must exist. Older files are leftovers.
    pub first_segment: u64,
    /// Where the log ended when this was written. Only an open head can have gone further.
    pub end: LogPoint,
    pub head: Option<Head>,
    pub patch: Option<Patch>,
    /// Positions whose loss an operator has accepted.
    pub gaps: Ranges,
    /// Positions that the last scrub could not read.
    pub known_damage: Ranges,
    pub last_scrub_ns: Option<i64>,
    pub segment_age: Option<Duration>,
    pub retention: Option<StoredPolicy>,
    pub archiving: Archiving,
    /// Damage took changes to the marks, so some may be too low.
    pub marks_lost: bool,
    /// The marks as of `end`.
    pub marks: Marks,
}

/// The newest segment, while it is not sealed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub segment: Identity,
    /// The most bytes of frames that it may have, which bounds its records if it is lost.
    pub capacity_bytes: u64,
    /// The marks frames before this offset are all in the control file.
    pub marks_from: Offset,
    /// A writer has it, or had it and did not close.
    pub open: bool,
    /// A repair is waiting for it to be sealed.
    pub seal_wanted: bool,
}

/// Blocks of the head that recovery is rewriting. Their durable copy is in a scratch area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch {
    pub second_area: bool,
    pub target: Offset,
    pub bytes: usize,
    pub checksum: u32,
}

impl Patch {
    pub fn scratch_offset(&self) -> u64 {
        (2 * COPY_BYTES + usize::from(self.second_area) * SCRATCH_BYTES) as u64
    }

    fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            second_area: fields.flag()?,
            target: fields.offset().filter(|target| *target >= FRAMES_START && target.within_block() == 0)?,
            bytes: Some(fields.u32()? as usize)
                .filter(|bytes| (1..=SCRATCH_BYTES).contains(bytes) && bytes.is_multiple_of(BLOCK_BYTES))?,
            checksum: fields.u32()?,
        })
    }
}

impl Control {
    pub fn new(log_id: LogId) -> Self {
        Self {
            log_id,
            segment_bytes: DEFAULT_SEGMENT_BYTES,
            earliest_position: 0,
            first_segment: 0,
            end: LogPoint::default(),
            head: None,
            patch: None,
            gaps: Ranges::default(),
            known_damage: Ranges::default(),
            last_scrub_ns: None,
            segment_age: None,
            retention: None,
            archiving: Archiving::default(),
            marks_lost: false,
            marks: Marks::default(),
        }
    }

    pub fn has_open_head(&self) -> bool {
        self.head.is_some_and(|head| head.open)
    }

    /// The log has been durable up to here: only such records are folded.
    pub fn known_end(&self) -> u64 {
        self.archiving.current.as_ref().map_or(0, |archive| archive.position).max(self.end.position)
    }

    /// Refuses to go on with a log whose archive has been taken over.
    pub fn check_not_fenced(&self) -> crate::Result<()> {
        self.archiving.fenced_by.map_or(Ok(()), |by| Err(crate::Error::Fenced { by }))
    }

    /// How old the head's first record may get before the head is sealed.
    pub fn roll_age(&self) -> Option<Duration> {
        let tenth = || Some(self.retention.as_ref()?.policy.max_age? / 10);
        self.segment_age.or_else(tenth).map(|age| age.max(limits::MIN_PERIOD))
    }

    /// Every sealed segment starts before this position.
    pub fn sealed_end(&self) -> u64 {
        self.head.map_or(self.end.position, |head| head.segment.start.position)
    }

    /// Records that the head was sealed with `last`.
    pub fn retire_head(&mut self, last: &Commit) {
        (self.head, self.patch) = (None, None);
        // Only a drive that lost flushed writes leaves `last` behind. Positions still never go back.
        let position = last.end.position.max(self.end.position).max(self.earliest_position);
        self.end = LogPoint { position, ..last.end };
        if self.earliest_position == position {
            self.first_segment = position;
        }
    }

    /// Forgets gaps and damage that were trimmed, and damage that has become a gap.
    pub fn tidy_ranges(&mut self) {
        let trimmed = 0..self.earliest_position;
        self.gaps.remove(&trimmed);
        self.gaps.as_slice().iter().chain([&trimmed]).for_each(|gone| self.known_damage.remove(gone));
        self.known_damage = self.known_damage.storable();
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.log_id.0);
        out.extend(self.segment_bytes.to_le_bytes());
        out.extend(self.earliest_position.to_le_bytes());
        out.extend(self.first_segment.to_le_bytes());
        self.end.encode(out);
        out.push(self.head.is_some().into());
        if let Some(head) = &self.head {
            out.extend(head.segment.salt.to_le_bytes());
            head.segment.start.encode(out);
            out.extend(head.capacity_bytes.to_le_bytes());
            out.extend(narrow(head.marks_from.0));
            out.extend([head.open, head.seal_wanted].map(u8::from));
        }
        out.push(self.patch.is_some().into());
        if let Some(patch) = &self.patch {
            out.push(patch.second_area.into());
            out.extend(narrow(patch.target.0));
            out.extend(narrow(patch.bytes as u64));
            out.extend(patch.checksum.to_le_bytes());
        }
        self.gaps.encode(out);
        self.known_damage.encode(out);
        out.extend(self.last_scrub_ns.unwrap_or(NO_TIMESTAMP).to_le_bytes());
        policy::encode_duration(self.segment_age, out);
        out.push(self.retention.is_some().into());
        self.retention.iter().for_each(|retention| retention.encode(out));
        self.archiving.encode(out);
        out.push(self.marks_lost.into());
        marks::encode_entries(self.marks.iter(), out);
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let fields = &mut Fields(bytes);
        let log_id = LogId(fields.array()?);
        let mut control = Self {
            log_id,
            segment_bytes: segment_bytes(fields)?,
            earliest_position: fields.count()?,
            first_segment: fields.count()?,
            end: LogPoint::decode(fields)?,
            head: fields.optional(|fields| decode_head(fields, log_id))?,
            patch: fields.optional(Patch::decode)?,
            gaps: Ranges::decode(fields)?,
            known_damage: Ranges::decode(fields)?,
            last_scrub_ns: fields.time()?,
            segment_age: policy::decode_duration(fields)?,
            retention: fields.optional(StoredPolicy::decode)?,
            archiving: Archiving::decode(fields)?,
            marks_lost: fields.flag()?,
            marks: Marks::default(),
        };
        control.marks.merge_encoded(fields.0)?;
        control.is_consistent().then_some(control)
    }

    fn is_consistent(&self) -> bool {
        self.first_segment <= self.earliest_position.min(self.sealed_end())
            && self.end.position.checked_sub(self.sealed_end()).is_some_and(|count| count <= u32::MAX.into())
            && (self.has_open_head() || self.earliest_position <= self.end.position)
    }
}

pub fn segment_bytes(fields: &mut Fields<'_>) -> Option<u64> {
    fields.u64().filter(|bytes| (limits::MIN_SEGMENT_BYTES..=limits::MAX_SEGMENT_BYTES).contains(bytes))
}

fn decode_head(fields: &mut Fields<'_>, log_id: LogId) -> Option<Head> {
    let segment = Identity { log_id, salt: fields.u64()?, start: LogPoint::decode(fields)? };
    Some(Head {
        segment,
        capacity_bytes: segment_bytes(fields)?,
        marks_from: fields.offset()?,
        open: fields.flag()?,
        seal_wanted: fields.flag()?,
    })
}
