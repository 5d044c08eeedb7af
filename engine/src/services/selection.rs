//! Turning [`ReadOptions`] into a reader: times become positions, wherever the clock allows that.

use std::sync::Arc;

use super::archive::cursor;
use super::archive::link::Link;
use super::archive::past::{self, Past};
use crate::core::read::filter::Filter;
use crate::core::read::home::Home;
use crate::core::read::pick::Picker;
use crate::core::read::reader::Terms;
use crate::core::read::source::Source;
use crate::core::segment::search::Goal;
use crate::{Clock, Error, ReadOptions, Reader, Result};

pub fn read(link: &Arc<Link>, options: &ReadOptions) -> Result<Reader> {
    Selection::in_log(link, options)?.into_checked_reader()
}

/// Like [`read`], from an archive without its log.
pub fn read_archive(past: &Arc<Past>, options: &ReadOptions) -> Result<Reader> {
    if options.follow {
        let complaint = "an archive cannot be followed, because it does not announce new records; follow the log, \
                         or read the archive again later";
        return Err(Error::InvalidArgument(complaint.to_owned()));
    }
    let source = Source::new(past.home(), Some(cursor::of_archive(past)));
    Selection::new(Place::Archive(past), source, options)?.into_checked_reader()
}

/// Like [`read`], from a consumer's bookmark.
pub fn resume(link: &Arc<Link>, bookmark: u64, options: &ReadOptions) -> Result<Reader> {
    let starts = [
        ("position", options.position.is_some()),
        ("since", options.since.is_some()),
        ("last", options.last.is_some()),
        ("reverse", options.reverse),
    ];
    if let Some((name, _)) = starts.into_iter().find(|&(_, is_given)| is_given) {
        return Err(Error::InvalidArgument(format!(
            "a consumer reads on from its bookmark, so it takes no {name}; seek it, or read the log itself"
        )));
    }
    if options.clock == Clock::Writer {
        let complaint = "a consumer takes no writer's clock, because a commit would skip for good the records \
                         that it passes over; use the arrival clock, or read the log itself";
        return Err(Error::InvalidArgument(complaint.to_owned()));
    }
    let mut selection = Selection::in_log(link, options)?;
    selection.source.check_bookmark(bookmark)?;
    selection.position = Some(bookmark);
    selection.into_reader()
}

/// The first record in the log whose time by `clock` is at or after `when_ns`, or else the next position.
pub fn position_at(link: &Link, when_ns: i64, clock: Clock) -> Result<u64> {
    let goal = Goal::from_time(when_ns, clock);
    link.views.with_view(|view| view.find(view.earliest_position(), goal))
}

/// A time that may take a read to learn.
type LazyTime = Box<dyn Fn() -> Result<i64>>;

#[derive(Clone, Copy)]
enum Place<'a> {
    Log(&'a Link),
    Archive(&'a Past),
}

struct Selection<'a> {
    place: Place<'a>,
    options: &'a ReadOptions,
    source: Source,
    /// As of the call, so its next position is where a reader that does not follow stops.
    home: Home,
    position: Option<u64>,
    since_ns: Option<i64>,
    until_ns: Option<i64>,
}

impl<'a> Selection<'a> {
    fn in_log(link: &'a Arc<Link>, options: &'a ReadOptions) -> Result<Self> {
        let (home, opener) =
            (Home::of_log(link.views.clone())?, options.archive.then(|| cursor::of_log(link)));
        Self::new(Place::Log(link), Source::new(home, opener), options)
    }

    fn new(place: Place<'a>, source: Source, options: &'a ReadOptions) -> Result<Self> {
        let (home, now_ns) = (source.home.clone(), source.home.now_ns());
        options.check(now_ns)?;
        let [since_ns, until_ns] = [options.since, options.until].map(|moment| Some(moment?.as_ns(now_ns)));
        Ok(Self { place, options, source, home, position: options.position, since_ns, until_ns })
    }

    fn into_checked_reader(self) -> Result<Reader> {
        self.position.map_or(Ok(()), |position| self.source.check(position))?;
        self.into_reader()
    }

    fn into_reader(mut self) -> Result<Reader> {
        let options = self.options;
        let (end, stops_at_until) = self.end()?;
        let by_writer = options.clock == Clock::Writer;
        let since_at = self.since_ns.map(|since_ns| self.position_at(since_ns)).transpose()?;
        let may_get_early_records = options.follow && since_at.is_some_and(|at| !self.has_record_from(at));
        let filter = Filter {
            key: options.key.clone(),
            clock: options.clock,
            since_ns: self.since_ns.filter(|_| by_writer || may_get_early_records),
            // In reverse, a seek can take the reader above `end`.
            until_ns: self
                .until_ns
                .filter(|_| by_writer || options.reverse || options.follow && !stops_at_until),
        };
        let upper = end.min(self.home.next_position());
        let (positions, count) = match options.last {
            Some(count) if options.key.is_some() || by_writer && !filter.is_empty() => {
                (self.start(0, since_at)?..upper, Some(count))
            }
            Some(count) => {
                let start = self.start(upper.saturating_sub(count), since_at)?;
                self.source.check(start.min(upper))?;
                (start..upper, None)
            }
            None => (self.start(0, since_at)?..upper, None),
        };
        self.source.seek(positions.start);
        let picker = Picker::new(filter, positions, options.reverse, count);
        let floor = since_at.filter(|_| !by_writer && !options.reverse).unwrap_or(0);
        let terms = Terms { floor, splits_batches: self.option_that_splits_batches() };
        Ok(Reader::picking(self.source, picker, end, terms))
    }

    /// Whether the log is known to have a record at or after `position`. A gap at its end leaves that open.
    fn has_record_from(&self, position: u64) -> bool {
        let last_gap = self.home.view().and_then(|view| view.settings().gaps.as_slice().last());
        let next_position = self.home.next_position();
        position < last_gap.filter(|gap| gap.end >= next_position).map_or(next_position, |gap| gap.start)
    }

    /// The arrival clock is not among these, because the records of a batch share their arrival.
    fn option_that_splits_batches(&self) -> Option<&'static str> {
        let options = self.options;
        if options.reverse {
            Some("in reverse")
        } else if options.last.is_some_and(|count| count > 0) {
            Some("with last, which may start within a batch")
        } else if options.clock == Clock::Writer && self.since_ns.or(self.until_ns).is_some() {
            Some("by the writer's clock, which may select only part of a batch")
        } else {
            None
        }
    }

    /// One past the highest position to read, and whether a record at or after `until` is known to exist.
    fn end(&mut self) -> Result<(u64, bool)> {
        let (options, next_position) = (self.options, self.home.next_position());
        let end = match options.end {
            Some(end) if end > next_position && !options.follow => {
                return Err(Error::InvalidArgument(format!(
                    "end {end} is out of range: the log's next position is {next_position}, and only a follower waits for more"
                )));
            }
            _ if options.reverse => self.position.map_or(next_position, |at| next_position.min(at + 1)),
            Some(end) => end,
            None if options.follow => u64::MAX,
            None => next_position,
        };
        let Some(until_ns) = self.until_ns.filter(|_| options.clock == Clock::Arrival) else {
            return Ok((end, false));
        };
        let found = self.position_at(until_ns)?;
        if found >= next_position {
            return Ok((end, false));
        }
        // The lost records of a gap there may have been early enough, so the reader has to report it.
        Ok((end.min(self.source.gap_at(found)?.map_or(found, |gap| gap.end)), true))
    }

    /// The lowest position to read, which is no lower than `floor`. `since_at` is the position for `since`.
    fn start(&self, floor: u64, since_at: Option<u64>) -> Result<u64> {
        let options = self.options;
        let given = if options.reverse { options.end.map(|end| end + 1) } else { self.position };
        let floor = floor.max(given.unwrap_or(0));
        let Some((since_ns, found)) = self.since_ns.zip(since_at) else {
            return Ok(if given.is_some() { floor } else { floor.max(self.first_from(floor)?.0) });
        };
        // Arrivals never decrease, so one record that is too early rules out all before it.
        let by_arrival = options.clock == Clock::Arrival;
        let lowest = if by_arrival { floor.max(found.saturating_sub(1)) } else { floor };
        let (first, trimmed_ns) = self.first_from(lowest)?;
        let may_miss = lowest < first && (!by_arrival || trimmed_ns()? >= since_ns);
        match may_miss {
            false => Ok(found.max(floor)),
            // Only a count that gets this far meets the trimmed record.
            true if options.last.is_some() && (options.key.is_some() || options.clock == Clock::Writer) => {
                Ok(first - 1)
            }
            true => Err(Error::Trimmed { position: first - 1, earliest_position: first }),
        }
    }

    fn position_at(&self, when_ns: i64) -> Result<u64> {
        match self.place {
            Place::Log(link) if self.options.archive => past::position_at(link, when_ns, self.options.clock),
            Place::Log(link) => position_at(link, when_ns, self.options.clock),
            Place::Archive(past) => past.position_at(when_ns, self.options.clock),
        }
    }

    /// The first position that the reader can get, and a way to learn when the record before it arrived. The
    /// archive is asked only if `floor` lies before the log's earliest position.
    fn first_from(&self, floor: u64) -> Result<(u64, LazyTime)> {
        let (first, time_ns) = match self.place {
            Place::Archive(past) => past.start(),
            Place::Log(link) => {
                let view = link.views.view()?;
                let asks_archive = self.options.archive && floor < view.earliest_position();
                let Some(start) = (if asks_archive { past::start(link, &view)? } else { None }) else {
                    return Ok((view.earliest_position(), Box::new(move || view.last_trimmed_arrival_ns())));
                };
                start
            }
        };
        Ok((first, Box::new(move || Ok(time_ns))))
    }
}
