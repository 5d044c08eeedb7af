//! Downloading a run of objects, a few ahead, and checking that each follows the one before.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::{Chain, Entry};
use crate::format::names;
use crate::format::object::{self, Object};
use crate::objects::Reply;
use crate::{Error, LogId, Result};

/// Small objects cost a round trip each, so more of them are asked for at once.
const SMALL_OBJECT_BYTES: usize = 1 << 20;
const SMALL_AHEAD: usize = 16;
const LARGE_AHEAD: usize = 3;

pub struct Fetcher {
    chain: Arc<Chain>,
    /// Those that are yet to be returned. The end may be raised.
    pub sequences: Range<u64>,
    requests: VecDeque<Reply<Option<Vec<u8>>>>,
    ahead: usize,
    /// Where the last object ended, and whose the chain is there. Unknown at first and after damage.
    end: Option<u64>,
    pub owner: Option<LogId>,
    /// A position that is in the first object, for naming the loss if that is damaged.
    pub wanted: Option<u64>,
    /// It does not ask ahead for objects that probably start at or after this position.
    pub wanted_end: u64,
    /// How many positions the last object with any stood for.
    object_records: u64,
}

impl Fetcher {
    pub fn new(chain: Arc<Chain>, sequences: Range<u64>) -> Self {
        Self {
            chain,
            sequences,
            requests: VecDeque::new(),
            ahead: 1,
            end: None,
            owner: None,
            wanted: None,
            wanted_end: u64::MAX,
            object_records: 1,
        }
    }

    /// For the objects that follow `object`, up to the number `end`.
    pub fn after(chain: Arc<Chain>, object: &Object, end: u64) -> Self {
        let mut fetcher = Self::new(chain, object.sequence + 1..end);
        fetcher.pass(object);
        fetcher
    }

    /// The next object that is not a fence. After [`Error::Corrupt`] it goes on behind the damage,
    /// and after any other error with the same object.
    pub fn next(&mut self) -> Result<Option<Box<Object>>> {
        while !self.sequences.is_empty() {
            let sequence = self.sequences.start;
            let bytes = self.download().inspect_err(|_| self.requests.clear())?;
            self.requests.pop_front();
            self.sequences.start += 1;
            let bytes = bytes.ok_or_else(|| self.chain.missing(sequence));
            match bytes.and_then(|bytes| self.follow(self.chain.decode(sequence, bytes)?)) {
                Ok(None) => {}
                Ok(object) => return Ok(object),
                Err(error) => return Err(self.with_positions(error)),
            }
        }
        Ok(None)
    }

    /// Asks ahead, and waits for the next object.
    fn download(&mut self) -> Result<Option<Vec<u8>>> {
        // Large objects may follow small ones, and so many of those would not be bounded well.
        let max_bytes = if self.ahead > LARGE_AHEAD { SMALL_OBJECT_BYTES } else { object::MAX_BYTES };
        let unasked =
            self.sequences.clone().take(self.ahead.min(self.objects_wanted())).skip(self.requests.len());
        self.requests
            .extend(unasked.map(|sequence| self.chain.store.get(&names::object(sequence), max_bytes)));
        match self.chain.wait(&self.requests[0])? {
            Some(part) if part.len() == SMALL_OBJECT_BYTES => {
                self.chain.wait(&self.chain.request(self.sequences.start))
            }
            whole => Ok(whole),
        }
    }

    /// The number of the object that the last call of [`Fetcher::next`] has returned, or has found damaged.
    pub fn last_sequence(&self) -> u64 {
        self.sequences.start - 1
    }

    fn follow(&mut self, entry: Entry) -> Result<Option<Box<Object>>> {
        let object = match entry {
            Entry::Object(object) => object,
            Entry::Fence(log_id) => {
                self.owner = Some(log_id);
                return Ok(None);
            }
        };
        if self.owner.is_some_and(|owner| owner != object.log_id) {
            return Err(self.chain.foreign(object.sequence, object.log_id));
        }
        if let Some(end) = self.end.filter(|&end| end != object.extent.from) {
            let cause =
                format!("the object starts at {}, but the one before ends at {end}", object.extent.from);
            return Err(self.chain.corrupt(object.sequence, 0..0, cause));
        }
        self.pass(&object);
        Ok(Some(object))
    }

    fn pass(&mut self, object: &Object) {
        let (from, end) = (object.extent.from, object.extent.end.position);
        (self.end, self.owner) = (Some(end), Some(object.log_id));
        let most = if object.bytes.len() < SMALL_OBJECT_BYTES { SMALL_AHEAD } else { LARGE_AHEAD };
        // An object without records says nothing about the size of the next ones.
        if from < end {
            (self.ahead, self.object_records) = (most.min(2 * self.ahead + 1), end - from);
        }
        self.ahead = self.ahead.max(LARGE_AHEAD);
    }

    /// How many more objects it takes to reach `wanted_end`, if they are like the last one.
    fn objects_wanted(&self) -> usize {
        let records = self.wanted_end.saturating_sub(self.end.unwrap_or(0));
        records.div_ceil(self.object_records).max(1).try_into().unwrap_or(usize::MAX)
    }

    /// The neighbours of a lost object know what it held.
    fn with_positions(&mut self, mut error: Error) -> Error {
        let start = self.end.take().or(self.wanted.take());
        self.owner = None;
        if let (Error::Corrupt { positions, .. }, Some(start)) = (&mut error, start)
            && positions.is_empty()
            && let Ok(Some((_, next))) = self.chain.first_extent(self.sequences.clone())
        {
            *positions = start..next.from.max(start);
        }
        error
    }
}
