//! Finding records in an archive, by position and by time.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::cursor;
use super::link::Link;
use super::survey::Survey;
use crate::core::read::home::{Bounds, Home};
use crate::core::read::view::View;
use crate::core::segment::search::Goal;
use crate::format::object::{Extent, Object};
use crate::io::lock;
use crate::io::wait::check_interrupt;
use crate::services::archive::chain::Chain;
use crate::services::archive::chain::fetch::Fetcher;
use crate::{Clock, Error, LogId, Reader, Record, Result};

/// A reader in reverse steps back over so many fences and objects without records. Past more, it bisects.
const STEPS_BACK: usize = 8;

/// The first record in the archive or the log whose time by `clock` is at or after `when_ns`, or else
/// the next position.
pub fn position_at(link: &Link, when_ns: i64, clock: Clock) -> Result<u64> {
    let goal = Goal::from_time(when_ns, clock);
    let (trimmed_end, in_log) = link
        .views
        .with_view(|view| Ok((view.earliest_position(), view.find(view.earliest_position(), goal)?)))?;
    // Arrivals never decrease, so one record that is too early rules out all before it.
    if trimmed_end == 0 || clock == Clock::Arrival && in_log > trimmed_end {
        return Ok(in_log);
    }
    let Some(past) = Past::open(link, &*link.views.view()?)? else { return Ok(in_log) };
    Ok(past.find(goal, trimmed_end)?.unwrap_or(in_log))
}

/// The part of a chain that is a log's history. Without the log, that is all of it.
pub struct Past {
    chain: Arc<Chain>,
    log_id: LogId,
    /// Up to the watermark. Later objects may be another log's.
    sequences: Range<u64>,
    /// Objects before this are from the logs that this one took over from.
    inherited_end: u64,
    pub positions: Range<u64>,
    /// No record before `positions` arrived later.
    earlier_arrival_ns: i64,
    /// If the oldest objects are gone without a prune: the first of their numbers, and what follows them.
    expired: Option<(u64, Extent)>,
    /// The object that the last search or `get` has found. The next call is likely to want it too.
    kept: Mutex<Option<Arc<Object>>>,
}

impl Past {
    /// `None` if the log has no archive.
    pub fn open(link: &Link, view: &View) -> Result<Option<Self>> {
        let Some(stored) = &view.settings().archiving.current else { return Ok(None) };
        let (chain, log_id) = (link.chain(&stored.url)?, view.settings().log_id);
        let listing = chain.list()?;
        let sequences = listing.sequences.start..stored.sequence;
        let inherited_end = listing.fences.iter().rfind(|&&fence| sequences.contains(&fence)).copied();
        if let Some(fence) = inherited_end
            && let owner = chain.label(fence)?.log_id
            && owner != log_id
        {
            return Err(chain.foreign(fence, owner));
        }
        let present = listing.present().start..stored.sequence;
        let first = chain.first_extent(present.clone())?.map(|(_, extent)| extent);
        let pruned_to = match first {
            _ if sequences.start == 0 || listing.has_expired() => 0,
            Some(extent) => extent.from,
            None if sequences.is_empty() => stored.position,
            None => return Err(chain.missing(sequences.start)),
        };
        let positions = stored.first_position.max(pruned_to)..stored.position;
        let expired =
            first.filter(|extent| extent.from > positions.start).map(|extent| (sequences.start, extent));
        let (expired, inherited_end) =
            (expired.filter(|_| listing.has_expired()), inherited_end.unwrap_or(0));
        let earlier_arrival_ns = first.map_or(i64::MAX, |extent| extent.start.arrival_ns);
        Ok(Some(Self {
            chain,
            log_id,
            sequences: present,
            inherited_end,
            positions,
            earlier_arrival_ns,
            expired,
            kept: Mutex::default(),
        }))
    }

    /// All that `survey` has found.
    pub fn whole(chain: Arc<Chain>, survey: &Survey) -> Self {
        Self {
            chain,
            log_id: survey.log_id,
            sequences: survey.sequences.clone(),
            inherited_end: survey.sequences.end,
            positions: survey.positions(),
            earlier_arrival_ns: survey.first.start.arrival_ns,
            expired: survey.expired_from.map(|sequence| (sequence, survey.first)),
            kept: Mutex::default(),
        }
    }

    pub fn url(&self) -> &str {
        self.chain.url()
    }

    /// For a reader of the archive alone.
    pub fn home(&self) -> Home {
        let Range { start: earliest_position, end: next_position } = self.positions;
        let (url, owner) = (self.url().to_owned(), self.chain.owner);
        Home::Archive(Arc::new(Bounds { url, owner, earliest_position, next_position }))
    }

    /// The first position, and a time after which no earlier record arrived.
    pub fn start(&self) -> (u64, i64) {
        (self.positions.start, self.earlier_arrival_ns)
    }

    /// The first record whose time by `clock` is at or after `when_ns`, or else the end.
    pub fn position_at(&self, when_ns: i64, clock: Clock) -> Result<u64> {
        Ok(self.find(Goal::from_time(when_ns, clock), self.positions.end)?.unwrap_or(self.positions.end))
    }

    pub fn keep(&self, object: &Arc<Object>) {
        let _replaced = lock(&self.kept).replace(object.clone());
    }

    /// The object that has `position`, and a fetcher of those after it.
    pub fn object_with(&self, position: u64) -> Result<(Fetcher, Arc<Object>)> {
        let kept = lock(&self.kept).clone().filter(|_| position >= self.positions.start);
        if let Some(object) =
            kept.filter(|kept| (kept.extent.from..kept.extent.end.position).contains(&position))
        {
            return Ok((Fetcher::after(self.chain.clone(), &object, self.sequences.end), object));
        }
        let mut fetcher = self.fetch(position)?;
        let object = self.next(&mut fetcher, position)?;
        Ok((fetcher, object.into()))
    }

    /// The objects from the one that has `position` on.
    pub fn fetch(&self, position: u64) -> Result<Fetcher> {
        if position < self.positions.start {
            return Err(Error::Trimmed { position, earliest_position: self.positions.start });
        }
        if let Some((sequence, next)) = self.expired.filter(|(_, next)| position < next.from) {
            return Err(self.chain.expired(sequence, position..next.from));
        }
        let found = self.chain.bisect(self.sequences.clone(), |extent| extent.end.position <= position)?;
        let holder = found.label.filter(|(_, extent)| extent.from <= position);
        Ok(self.fetch_from(holder.map_or(found.sequence, |(sequence, _)| sequence), position))
    }

    fn fetch_from(&self, sequence: u64, position: u64) -> Fetcher {
        let mut fetcher = Fetcher::new(self.chain.clone(), sequence..self.sequences.end);
        fetcher.wanted = Some(position);
        fetcher
    }

    /// Like `fetch`, for the last position before the object with this number. It saves a reader in reverse
    /// the search, and names all of the records if their object is lost.
    pub fn fetch_before(&self, sequence: u64, position: u64) -> Result<Fetcher> {
        let extent_before = |sequence: u64| {
            let before = sequence.checked_sub(1).filter(|before| self.sequences.contains(before))?;
            Some(self.chain.first_extent(before..sequence).ok()??.1)
        };
        for after in (1..=sequence).rev().take(STEPS_BACK) {
            if extent_before(after)
                .is_some_and(|extent| (extent.from..extent.end.position).contains(&position))
            {
                return Ok(self.fetch_from(after - 1, position));
            }
        }
        let mut fetcher = self.fetch(position)?;
        let lost_from = extent_before(fetcher.sequences.start).map(|extent| extent.end.position);
        fetcher.wanted = lost_from.filter(|&from| from <= position).or(fetcher.wanted);
        Ok(fetcher)
    }

    /// The first record before `end` that meets `goal`. Where that record may have been in a gap, it
    /// is the gap's start, as in the log.
    fn find(&self, goal: Goal, end: u64) -> Result<Option<u64>> {
        if let Some((sequence, next)) = self.expired.filter(|(_, next)| !goal.lies_after(&next.start)) {
            return Err(self.chain.expired(sequence, self.positions.start..next.from));
        }
        let first =
            self.chain.bisect(self.sequences.clone(), |extent| goal.lies_after(&extent.end))?.sequence;
        let mut kept = lock(&self.kept).clone().filter(|kept| kept.sequence == first);
        let mut fetcher = match &kept {
            Some(kept) => Fetcher::after(self.chain.clone(), kept, self.sequences.end),
            None => Fetcher::new(self.chain.clone(), first..self.sequences.end),
        };
        let mut next = || match kept.take() {
            None => fetcher.next()?.map(|object| self.own(object).map(Arc::from)).transpose(),
            kept => Ok(kept),
        };
        while let Some(object) = next()? {
            if object.extent.from >= end {
                break;
            }
            let found =
                object.frames().flat_map(|frame| frame.records()).find(|record| goal.is_met(record, 0));
            if let Some(Record { position: found, .. }) = found {
                let found = if found == object.extent.start.position { object.extent.from } else { found };
                self.keep(&object);
                return Ok(Some(found.max(self.positions.start)).filter(|&found| found < end));
            }
            check_interrupt()?;
        }
        Ok(None)
    }

    /// The object that ends at the watermark.
    pub fn last_object(&self) -> Result<Box<Object>> {
        self.own(self.chain.last_object(self.sequences.end)?)
    }

    fn own(&self, object: Box<Object>) -> Result<Box<Object>> {
        if object.log_id != self.log_id && object.sequence >= self.inherited_end {
            return Err(self.chain.foreign(object.sequence, object.log_id));
        }
        Ok(object)
    }

    /// The error for a reader that a prune has overtaken, if that is what lies behind a fetcher's `error`.
    fn pruned_past(&self, position: u64, error: &Error) -> Option<Error> {
        let start = matches!(error, Error::Corrupt { .. }).then(|| self.chain.list().ok())??.sequences.start;
        let (_, first) = self.chain.first_extent(start..start + 1).ok()??;
        let is_pruned = start > self.sequences.start && first.from > position;
        is_pruned.then_some(Error::Trimmed { position, earliest_position: first.from })
    }

    /// The next object that goes past `position`, which is before the watermark.
    pub fn next(&self, fetcher: &mut Fetcher, position: u64) -> Result<Box<Object>> {
        loop {
            let fetched =
                fetcher.next().map_err(|error| self.pruned_past(position, &error).unwrap_or(error))?;
            let object = self.own(fetched.ok_or_else(|| self.chain.missing(self.sequences.end - 1))?)?;
            if object.extent.from > position {
                return Err(self.chain.missing(object.sequence.saturating_sub(1)));
            }
            if object.extent.end.position > position {
                return Ok(object);
            }
        }
    }
}

/// A reader that takes trimmed records from the archive. `None` starts at the first record of either.
pub fn read(link: &Arc<Link>, position: Option<u64>) -> Result<Reader> {
    let view = link.views.view()?;
    let earliest_position = view.earliest_position();
    let archived = match position {
        Some(position) if position >= earliest_position => None,
        _ => start(link, &view)?,
    };
    let first = archived.map_or(earliest_position, |(position, _)| position);
    match position.unwrap_or(first) {
        position if position < first => Err(Error::Trimmed { position, earliest_position: first }),
        position => Reader::resume(link.views.clone(), position, Some(cursor::of_log(link))),
    }
}

/// The archive's first position, if that lies before the log's, and a time after which no earlier record arrived.
pub fn start(link: &Link, view: &View) -> Result<Option<(u64, i64)>> {
    let past = Past::open(link, view)?.filter(|past| past.positions.start < view.earliest_position());
    Ok(past.map(|past| past.start()))
}
