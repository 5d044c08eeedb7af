//! A reader's place in an archive.

use std::ops::Range;
use std::sync::Arc;

use super::chain::fetch::Fetcher;
use super::link::Link;
use super::past::Past;
use crate::core::read::load::Abandoned;
use crate::core::read::source::{Opener, Piece, TrimmedRecords};
use crate::format::fields::Fields;
use crate::format::frame::{self, Header};
use crate::format::object::{Extent, Object};
use crate::format::record;
use crate::{Error, OwnedRecord, Record, Result};

/// For a reader of the log, which takes the trimmed records from the archive.
pub fn of_log(link: &Arc<Link>) -> Opener {
    opener(Supply::Log(link.clone()))
}

/// For a reader of the archive alone.
pub fn of_archive(past: &Arc<Past>) -> Opener {
    opener(Supply::Archive(past.clone()))
}

/// The record at `position`, which lies before the end of `past`.
pub fn get(past: &Arc<Past>, mut position: u64) -> Result<OwnedRecord> {
    let mut cursor = PastCursor::new(past.clone(), position)?;
    past.keep(&cursor.object);
    OwnedRecord::copy_of(cursor.take(&mut position)?).ok_or_else(|| Error::out_of_memory(past.url().as_ref()))
}

fn opener(supply: Supply) -> Opener {
    Arc::new(move || Box::new(ArchivedRecords { supply: supply.clone(), cursor: None }))
}

#[derive(Clone)]
enum Supply {
    Log(Arc<Link>),
    Archive(Arc<Past>),
}

impl Supply {
    /// `None` if the archive is no help with `position`.
    fn past_with(&self, position: u64) -> Result<Option<Arc<Past>>> {
        let link = match self {
            Self::Log(link) => link,
            Self::Archive(past) => return Ok(Some(past.clone())),
        };
        let view = link.views.view_with(Abandoned::Poll)?;
        // If the archive starts no earlier than the log, the log's own error names the earliest record.
        let helps =
            |past: &Past| position < past.positions.end && past.positions.start < view.earliest_position();
        Ok(Past::open(link, &view)?.filter(helps).map(Arc::new))
    }
}

struct ArchivedRecords {
    supply: Supply,
    cursor: Option<PastCursor>,
}

impl TrimmedRecords for ArchivedRecords {
    fn holds(&self, position: u64) -> bool {
        self.cursor.as_ref().is_some_and(|cursor| cursor.holds(position))
    }

    fn piece_at(&self, position: u64) -> Piece {
        let Extent { from, start, .. } = self.cursor.as_ref().expect("the record is at hand").object.extent;
        if position < start.position {
            Piece::Gap(from..start.position)
        } else {
            Piece::RecordsFrom(start.position)
        }
    }

    fn fetch(&mut self, wanted: Range<u64>) -> Result<bool> {
        let position = wanted.start;
        if let Some(mut cursor) = self.cursor.take()
            && cursor.move_to(wanted)?
        {
            self.cursor = Some(cursor);
            return Ok(true);
        }
        self.cursor =
            self.supply.past_with(position)?.map(|past| PastCursor::new(past, position)).transpose()?;
        Ok(self.cursor.is_some())
    }

    fn take(&mut self, position: &mut u64) -> Result<Record<'_>> {
        self.cursor.as_mut().expect("the record is at hand").take(position)
    }

    fn release(&mut self) {
        self.cursor = None;
    }
}

struct PastCursor {
    past: Arc<Past>,
    fetcher: Fetcher,
    object: Arc<Object>,
    /// Of the next record in `object`.
    position: u64,
    next_frame: usize,
    /// The frame that has it, and what is left of its body.
    open: Option<(Header, Range<usize>)>,
}

impl PastCursor {
    fn new(past: Arc<Past>, position: u64) -> Result<Self> {
        let (fetcher, object) = past.object_with(position)?;
        let mut cursor = Self { past, fetcher, object, position, next_frame: 0, open: None };
        cursor.rewind();
        Ok(cursor)
    }

    /// Whether the object at hand has that record, or says that it is in a gap.
    fn holds(&self, position: u64) -> bool {
        (self.object.extent.from.max(self.past.positions.start)..self.object.extent.end.position)
            .contains(&position)
    }

    /// Moves to the object with the first `wanted` record. False if the archive lacked it when this cursor was made.
    fn move_to(&mut self, wanted: Range<u64>) -> Result<bool> {
        let position = wanted.start;
        if !self.past.positions.contains(&position) {
            return Ok(false);
        }
        if position == self.object.extent.end.position {
            self.fetcher.wanted_end = wanted.end;
            self.object = self.past.next(&mut self.fetcher, position)?.into();
        } else if position + 1 == self.object.extent.from {
            self.fetcher = self.past.fetch_before(self.object.sequence, position)?;
            self.object = self.past.next(&mut self.fetcher, position)?.into();
        } else {
            (self.fetcher, self.object) = self.past.object_with(position)?;
        }
        self.rewind();
        Ok(true)
    }

    /// Takes the record at `position`, which the cursor holds, and moves that past it or past a gap.
    fn take(&mut self, position: &mut u64) -> Result<Record<'_>> {
        let start = self.object.extent.start.position;
        if *position < start {
            return Err(Error::Gap { positions: std::mem::replace(position, start)..start });
        }
        if *position < self.position {
            self.rewind();
        }
        while self.position < *position {
            self.step();
        }
        *position += 1;
        Ok(self.step())
    }

    fn rewind(&mut self) {
        (self.position, self.next_frame, self.open) =
            (self.object.extent.start.position, self.object.frames_at, None);
    }

    fn step(&mut self) -> Record<'_> {
        const VERIFIED: &str = "the object was verified";
        let (header, rest) = loop {
            if let Some(open) = self.open.take().filter(|(header, _)| self.position < header.next_position())
            {
                break self.open.insert(open);
            }
            let header = self.object.frame(self.next_frame).expect(VERIFIED).header;
            let body = self.next_frame + frame::HEADER_BYTES;
            self.open = Some((header, body..body + header.body_bytes));
            self.next_frame += header.frame_bytes();
        };
        let (position, mut body) = (self.position, Fields(&self.object.bytes[rest.clone()]));
        let record = record::take_record(&mut body, header, position).expect(VERIFIED);
        rest.start = rest.end - body.0.len();
        self.position += 1;
        record
    }
}
