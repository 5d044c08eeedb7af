//! Downloading a run of objects, a few ahead, and checking that each follows the one before.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::{Chain, Entry};
use crate::format::object::Object;
use crate::objects::Reply;
use crate::{Error, LogId, Result};

/// Small objects cost a round trip each, so more of them are asked for at once.
const SMALL_OBJECT_BYTES: usize = 1 << 20;
const SMALL_AHEAD: usize = 8;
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
}

impl Fetcher {
    pub fn new(chain: Arc<Chain>, sequences: Range<u64>) -> Self {
        Self { chain, sequences, requests: VecDeque::new(), ahead: 1, end: None, owner: None, wanted: None }
    }

    /// The next object that is not a fence. After [`Error::Corrupt`] it goes on behind the damage,
    /// and after any other error with the same object.
    pub fn next(&mut self) -> Result<Option<Box<Object>>> {
        while !self.sequences.is_empty() {
            let (sequence, asked) = (self.sequences.start, self.requests.len());
            let unasked = self.sequences.clone().take(self.ahead).skip(asked);
            self.requests.extend(unasked.map(|sequence| self.chain.request(sequence)));
            let bytes = self.chain.wait(&self.requests[0]).inspect_err(|_| self.requests.clear())?;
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
        (self.end, self.owner) = (Some(object.extent.end.position), Some(object.log_id));
        self.ahead = if object.bytes.len() < SMALL_OBJECT_BYTES { SMALL_AHEAD } else { LARGE_AHEAD };
        Ok(Some(object))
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
