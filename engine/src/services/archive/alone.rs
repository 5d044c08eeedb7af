//! The calls that read an archive without its log.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::cursor;
use super::past::Past;
use super::standalone::Archive;
use super::survey::Survey;
use crate::io::lock;
use crate::services::selection;
use crate::{ArchiveSummary, Clock, Error, OwnedRecord, ReadOptions, Reader, Result};

/// A listing costs more as the archive grows, so for this long a few labels stand in for another. They
/// miss a prune that has deleted nothing yet, and new objects behind a lost one.
const LISTING_LIFE: Duration = Duration::from_secs(60);

/// What the last call has seen of the archive.
pub type Latest = Box<Mutex<Option<Sight>>>;

#[derive(Clone)]
pub struct Sight {
    survey: Survey,
    past: Arc<Past>,
    listed: Instant,
}

/// Each of these calls sees all that was folded before it. The first one lists the archive, and later ones
/// do so at most once a minute, or after a prune. Where there is no archive, they give [`Error::Archive`].
impl Archive {
    /// A reader from `position`, or from the earliest record, up to the archive's present end.
    pub fn read(&self, position: Option<u64>) -> Result<Reader> {
        self.read_with(&position.into_iter().fold(ReadOptions::new(), ReadOptions::position))
    }

    /// A reader of the records that `options` select, as [`Log::read_with`](crate::Log::read_with) gives. It cannot
    /// follow, and it may outlive this handle. What a prune has removed counts as trimmed.
    ///
    /// Positions and arrival times are found by bisection. Keys and the writer's timestamps have no
    /// index, so every object within the other bounds is downloaded for them.
    pub fn read_with(&self, options: &ReadOptions) -> Result<Reader> {
        selection::read_archive(&self.look()?.past, options)
    }

    /// The record at `position`, with the errors of [`Log::get`](crate::Log::get). The handle keeps the object
    /// that it was in, so its neighbours cost no request.
    pub fn get(&self, position: u64) -> Result<OwnedRecord> {
        let known = self.latest()?.filter(|sight| position < sight.survey.last.end.position);
        if let Some(Ok(record)) = known.map(|sight| cursor::get(&sight.past, position)) {
            return Ok(record);
        }
        let Sight { past, survey, .. } = self.look()?;
        if position < past.positions.end {
            return cursor::get(&past, position);
        }
        Err(survey.end_damage.unwrap_or_else(|| Error::beyond_end(position, past.positions.end)))
    }

    /// The first record whose time by `clock` is at or after `when_ns`, or else the next position. A search by
    /// [`Clock::Writer`] downloads the archive from its start up to the answer.
    pub fn position_at(&self, when_ns: i64, clock: Clock) -> Result<u64> {
        self.look()?.past.position_at(when_ns, clock)
    }

    /// The first position that it has. If its oldest objects are lost that is 0, and reading there names the loss.
    pub fn earliest_position(&self) -> Result<u64> {
        Ok(self.look()?.past.positions.start)
    }

    /// One past the last record that it has. It is [`Error::Corrupt`] if damage hides that.
    pub fn next_position(&self) -> Result<u64> {
        let Survey { last, end_damage, .. } = self.look()?.survey;
        end_damage.map_or(Ok(last.end.position), Err)
    }

    /// What it holds. This costs two listings and one object.
    pub fn status(&self) -> Result<ArchiveSummary> {
        loop {
            let sight = self.note(Survey::take(self.chain()?)?, Instant::now());
            let summary = self.summarize(&sight)?;
            // What a prune has removed meanwhile looks lost.
            if summary.damage.is_empty()
                || self.chain()?.list()?.present().start <= sight.survey.sequences.start
            {
                return Ok(summary);
            }
        }
    }

    fn summarize(&self, Sight { survey, past, .. }: &Sight) -> Result<ArchiveSummary> {
        let (chain, positions) = (self.chain()?, past.positions.start..survey.last.end.position);
        // The survey's own listing may have missed an object that appeared while it ran. This one cannot.
        let (objects, bytes) = chain.count(&survey.sequences)?;
        let missing = (survey.sequences.end - survey.sequences.start).saturating_sub(objects);
        let mut damage =
            Vec::from_iter((missing > 0).then(|| format!("objects missing from the archive: {missing}")));
        let oldest_arrival_ns = match (!positions.is_empty()).then(|| cursor::get(past, positions.start)) {
            Some(Ok(record)) => Some(record.arrival_ns),
            Some(Err(error @ (Error::Corrupt { .. } | Error::Trimmed { .. }))) => {
                damage.push(error.to_string());
                None
            }
            Some(Err(Error::Gap { .. })) | None => None,
            Some(Err(error)) => return Err(error),
        };
        damage.extend(survey.end_damage.iter().map(ToString::to_string));
        Ok(ArchiveSummary {
            url: chain.url().to_owned(),
            id: survey.log_id,
            earliest_position: positions.start,
            next_position: positions.end,
            oldest_arrival_ns,
            newest_arrival_ns: (!positions.is_empty()).then_some(survey.last.end.arrival_ns),
            last_upload_ns: survey.written_ns,
            objects,
            bytes,
            damage,
        })
    }

    /// The archive as it is now.
    fn look(&self) -> Result<Sight> {
        let chain = self.chain()?;
        if let Some(sight) = self.latest()?
            && let Some(survey) = sight.survey.renewed(chain)?
        {
            let is_unchanged = survey.sequences == sight.survey.sequences;
            return Ok(if is_unchanged { sight } else { self.note(survey, sight.listed) });
        }
        Ok(self.note(Survey::take(chain)?, Instant::now()))
    }

    fn latest(&self) -> Result<Option<Sight>> {
        // In a forked child the mutex may be held.
        self.chain()?;
        Ok(lock(&self.1).clone().filter(|sight| sight.listed.elapsed() < LISTING_LIFE))
    }

    fn note(&self, survey: Survey, listed: Instant) -> Sight {
        let sight = Sight { past: Arc::new(Past::whole(self.0.clone(), &survey)), survey, listed };
        let _replaced = lock(&self.1).replace(sight.clone());
        sight
    }
}
