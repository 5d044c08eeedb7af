//! Deciding where a restore starts, which objects it needs for that, and which bookmarks it brings back.

use std::ops::Range;

use super::request::Restore;
use crate::format::carried::{CarriedBookmark, Pointer};
use crate::format::ids::window::IdWindow;
use crate::format::object::{Extent, Object, Preamble};
use crate::services::archive::carry::{bookmarks, unless_damaged};
use crate::services::archive::chain::Chain;
use crate::{Error, Result};

pub struct Plan<'a> {
    pub chain: &'a Chain,
    pub request: Restore,
    pub now_ns: i64,
    /// The whole chain.
    pub sequences: Range<u64>,
    /// That of its last object, unless the request does not need it.
    newest: Option<Preamble>,
    /// Where the request wants to start, or 0.
    asked: u64,
    pub bookmarks: Vec<CarriedBookmark>,
    pub pointer: Option<Pointer>,
}

/// Where a download begins.
#[derive(Clone, Copy)]
pub struct Start {
    /// The first record to keep, if the archive has it.
    pub position: u64,
    /// The first object to read, for its records or its ids.
    pub sequence: u64,
    /// Objects before that one are left out, and have no id that is within the window.
    pub skips_objects: bool,
}

impl<'a> Plan<'a> {
    pub fn new(chain: &'a Chain, sequences: Range<u64>, request: Restore, now_ns: i64) -> Result<Self> {
        // A restore to an earlier point must get by without the newest object.
        let newest = match request {
            Restore { consumers: true, .. } | Restore { retained: true, .. } => {
                Some(chain.last_object(sequences.end)?)
            }
            Restore { start: None, since: None, .. } => None,
            _ => unless_damaged(chain.last_object(sequences.end))?,
        };
        let end = newest.as_ref().map(|newest| newest.extent.end.position);
        let newest = newest.map(|newest| newest.preamble);
        let carried = newest.as_ref().map(|newest| newest.carried).unwrap_or_default();
        let mut plan = Self {
            chain,
            request,
            now_ns,
            sequences,
            newest,
            asked: 0,
            bookmarks: Vec::new(),
            pointer: None,
        };
        plan.asked = match (request.start, request.since) {
            (Some(position), _) => plan.check_start(position, end)?,
            (_, Some(since)) => plan.find_since(since.as_ns(now_ns))?,
            _ if request.retained => carried.retained_from.min(end.unwrap_or(0)),
            _ => 0,
        };
        plan.follow(carried.bookmarks).map(|()| plan)
    }

    /// Takes the bookmarks that `pointer` names, if the request wants any.
    pub fn follow(&mut self, pointer: Option<Pointer>) -> Result<()> {
        let Some(pointer) =
            pointer.filter(|&pointer| self.request.consumers && Some(pointer) != self.pointer)
        else {
            return Ok(());
        };
        let (bookmarks, pointer) = bookmarks::fetch_or_newer(self.chain, pointer)?;
        (self.bookmarks, self.pointer) = (bookmarks, Some(pointer));
        Ok(())
    }

    /// The first record that is wanted, and who holds it if the request would have left it out.
    pub fn first_wanted(&self) -> (u64, Option<&str>) {
        let end = self.pointer.map_or(0, |pointer| pointer.end);
        let holds = self.bookmarks.iter().filter(|bookmark| bookmark.hold);
        let lowest = holds.map(|bookmark| (bookmark.floor().min(end), Some(bookmark.name.as_str()))).min();
        lowest.filter(|(floor, _)| *floor < self.asked).unwrap_or((self.asked, None))
    }

    /// Whether a hold has put records into a log that starts at `earliest_position`.
    pub fn held_by(&self, earliest_position: u64) -> Option<String> {
        self.first_wanted().1.filter(|_| earliest_position < self.asked).map(str::to_owned)
    }

    pub fn start(&self) -> Result<Start> {
        let ((position, _), first) = (self.first_wanted(), self.sequences.start);
        if position == 0 {
            return Ok(Start { position, sequence: first, skips_objects: false });
        }
        let object = self.first_object(|extent| extent.end.position <= position)?;
        let mut sequence = object.sequence;
        if object.preamble.carried.ids.is_some() {
            let windows = [&object.preamble].into_iter().chain(&self.newest).map(|it| it.settings.id_window);
            let window = IdWindow { now_ns: self.now_ns, length: windows.max().unwrap_or_default() };
            sequence = self.chain.old_end(first..sequence, window.start_ns(), self.now_ns)?;
        }
        Ok(Start { position, sequence, skips_objects: sequence > first })
    }

    /// The first object that is not too early, or else the last.
    pub fn first_object(&self, is_too_early: impl Fn(&Extent) -> bool) -> Result<Box<Object>> {
        let found = self.chain.bisect(self.sequences.clone(), is_too_early)?;
        // What the search has passed over may be damage in the place of the answer, and not a fence.
        for sequence in found.sequence..found.label.map_or(self.sequences.end, |(sequence, _)| sequence) {
            self.chain.label(sequence)?;
        }
        self.chain.last_object(found.label.map_or(self.sequences.end, |(sequence, _)| sequence + 1))
    }

    /// Of the chain's first object.
    pub fn oldest(&self) -> Result<Option<Extent>> {
        Ok(self.chain.first_extent(self.sequences.clone())?.map(|(_, extent)| extent))
    }

    fn check_start(&self, position: u64, end: Option<u64>) -> Result<u64> {
        if let Some(end) = end.filter(|&end| position > end) {
            return Err(self.chain.failed(format!("it ends at position {end}, before the start {position}")));
        }
        match self.oldest()?.filter(|oldest| position < oldest.start.position) {
            Some(oldest) => Err(self.starts_later(oldest)),
            None => Ok(position),
        }
    }

    fn find_since(&self, since_ns: i64) -> Result<u64> {
        let lacks_some = |oldest: &Extent| oldest.start.position > 0 && oldest.start.arrival_ns >= since_ns;
        if let Some(oldest) = self.oldest()?.filter(lacks_some) {
            return Err(self.starts_later(oldest));
        }
        let object = self.first_object(|extent| extent.end.arrival_ns < since_ns)?;
        let mut headers = object.frames().map(|frame| frame.header);
        let first = headers.find(|header| header.records > 0 && header.arrival_ns >= since_ns);
        Ok(first.map_or(object.extent.end.position, |header| header.position))
    }

    fn starts_later(&self, oldest: Extent) -> Error {
        let start = oldest.start.position;
        self.chain.failed(format!(
            "its history starts later than that, at position {start}; give no start to get all that it has"
        ))
    }
}
