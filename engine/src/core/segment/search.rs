//! Narrowing a search down to one stride with the index.

use super::Segment;
use super::window::Window;
use crate::format::frame::Kind;
use crate::format::index::{self, Entry};
use crate::format::{LogPoint, Offset};
use crate::{Clock, Record, Result};

/// What the record that is looked for must satisfy.
#[derive(Clone, Copy, Debug)]
pub enum Goal {
    Any,
    ArrivedFrom(i64),
    WrittenFrom(i64),
    /// At least this many bytes of records lie before it.
    BytesBefore(u64),
}

impl Goal {
    pub fn from_time(when_ns: i64, clock: Clock) -> Self {
        match clock {
            Clock::Arrival => Self::ArrivedFrom(when_ns),
            Clock::Writer => Self::WrittenFrom(when_ns),
        }
    }

    pub fn is_met(self, record: &Record<'_>, bytes_before: u64) -> bool {
        match self {
            Self::Any => true,
            Self::ArrivedFrom(when_ns) => record.arrival_ns >= when_ns,
            Self::WrittenFrom(when_ns) => record.timestamp_ns.unwrap_or(record.arrival_ns) >= when_ns,
            Self::BytesBefore(bytes) => bytes_before >= bytes,
        }
    }

    /// Whether no record before `point` can meet it.
    pub fn lies_after(self, point: &LogPoint) -> bool {
        match self {
            Self::Any | Self::WrittenFrom(_) => false,
            Self::ArrivedFrom(when_ns) => point.arrival_ns < when_ns,
            Self::BytesBefore(bytes) => point.record_bytes < bytes,
        }
    }

    fn may_be_in(self, stride: &Stride, from: u64) -> bool {
        let too_early = matches!(self, Self::WrittenFrom(when_ns) if stride.entry.latest_writer_ns < when_ns);
        stride.end.position > from.max(stride.entry.start.position)
            && !too_early
            && !self.lies_after(&stride.end)
    }
}

/// An index entry, and where the frames that it stands for end.
#[derive(Clone, Copy, Debug)]
pub struct Stride {
    pub entry: Entry,
    pub end_offset: Offset,
    pub end: LogPoint,
}

fn strides(entries: &[Entry], end_offset: Offset, end: LogPoint) -> impl Iterator<Item = Stride> {
    let ends = entries.iter().skip(1).map(|next| (next.offset, next.start)).chain([(end_offset, end)]);
    entries.iter().zip(ends).map(|(&entry, (end_offset, end))| Stride { entry, end_offset, end })
}

impl Segment {
    /// The first stride that may hold a record from position `from` on that meets `goal`.
    pub fn find_stride(&self, window: &mut Window, from: u64, goal: Goal) -> Result<Option<Stride>> {
        let commit = &*self.commit;
        for (number, outer) in strides(&commit.index.entries, commit.end_offset, commit.end).enumerate() {
            if !goal.may_be_in(&outer, from) {
                continue;
            }
            // Without its index frame, a span is only a longer stride.
            let (start, end) =
                ((outer.entry.offset, outer.entry.start.position), (outer.end_offset, outer.end.position));
            let entries =
                if number < commit.index.spans { self.span_entries(window, start, end)? } else { None };
            let Some(entries) = entries else { return Ok(Some(outer)) };
            if let Some(inner) =
                strides(&entries, outer.end_offset, outer.end).find(|inner| goal.may_be_in(inner, from))
            {
                return Ok(Some(inner));
            }
        }
        Ok(None)
    }

    /// The entries of the span from `start` to `end`, each an offset and a position. `None` if they are damaged.
    pub(super) fn span_entries(
        &self,
        window: &mut Window,
        start: (Offset, u64),
        end: (Offset, u64),
    ) -> Result<Option<Vec<Entry>>> {
        let body = self.body(window, end.0, Kind::Index)?;
        let body = body.filter(|body| body.len() == index::FANOUT * index::ENTRY_BYTES);
        Ok(body.and_then(|body| index::decode_entries(body, &self.commit.segment, start, end)))
    }
}
