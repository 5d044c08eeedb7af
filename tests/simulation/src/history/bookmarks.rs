//! Consumers, and what the group shares with them.

use std::ops::Range;

use firmlog::{Consumer, ConsumerOptions, Error, Log, Result, Status};

use super::handles::{Handle, RECOVERY_STEPS};
use super::world::World;
use crate::model::group::{Listed, State};
use crate::model::keeping::{Bookmark, CONSUMERS, GROUP};

/// A bookmark that was just opened, and what its handle showed then.
pub struct Visit {
    pub handle: Handle,
    name: &'static str,
    pub value: Bookmark,
    /// The model knows the parts of the value that no call shows.
    pub is_certain: bool,
    pub positions: Range<u64>,
}

/// What the calls on a bookmark say of it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Shown {
    pub position: u64,
    pub hold: bool,
    /// Whether it is ordered, and its limit of deliveries.
    pub rules: (bool, u32),
    pub pending: Listed,
    pub dead: Listed,
}

impl World {
    pub fn use_consumer(&mut self) {
        let name = CONSUMERS[self.rng.usize(..CONSUMERS.len())];
        let Some((consumer, visit)) = self.visit(name, Log::consumer, show) else { return };
        match self.rng.u8(..4) {
            0 => self.seek(&visit, |position| consumer.seek(position)),
            _ => self.commit(&visit, &consumer),
        }
    }

    pub fn delete_bookmark(&mut self) {
        let Some(handle) = self.any_handle(|handle| handle.process.may_keep_bookmarks()) else { return };
        let name = [CONSUMERS[0], CONSUMERS[1], GROUP][self.rng.usize(..3)];
        let may_be_absent = self.model.keeping.bookmark(name).contains(&None);
        self.note(format!("  {name}"));
        self.model.keeping.bookmark(name).push(None);
        match self.call_on(&handle, 4, |log| log.delete_consumer(name)) {
            Some(Ok(())) => {}
            Some(Err(Error::NoConsumer { .. })) => assert!(may_be_absent, "{name} is gone"),
            Some(Err(Error::Stopped { .. })) | None => return,
            Some(Err(error)) => panic!("a bookmark cannot be deleted: {error}"),
        }
        self.model.keeping.settle(name, vec![None], None);
        self.model.keeping.forget_trail(name);
    }

    pub fn check_bookmarks(&self, status: &Status, sees_everything: bool) {
        for (name, values) in &self.model.keeping.bookmarks {
            let Some(shown) = status.consumers.iter().find(|consumer| consumer.name == *name) else {
                assert!(values.contains(&None), "{name} is gone, and was one of {values:?}");
                continue;
            };
            let lag = shown.lag.map(|lag| (lag.lost_records, lag.records, lag.bytes));
            let fits = |value: &Bookmark| {
                let counts = (value.count(&[State::Leased, State::Released]), value.count(&[State::Dead]));
                (value.position, value.hold, counts)
                    == (shown.position, shown.hold, (shown.pending, shown.dead))
                    && (!sees_everything
                        || lag == Some(self.model.lag(value, status.earliest_position, status.next_position)))
            };
            assert!(
                values.iter().chain(self.model.keeping.outdated(name)).flatten().any(fits),
                "{shown:?} is none of {values:?}"
            );
            assert!(
                shown.position <= status.next_position + status.unproven_records,
                "{shown:?} is past the end"
            );
        }
    }

    /// Opens a bookmark, which may create it or change its hold.
    pub fn visit<T>(
        &mut self,
        name: &'static str,
        open: fn(&Log, &str, ConsumerOptions) -> Result<T>,
        show: fn(&T) -> Result<Shown>,
    ) -> Option<(T, Visit)> {
        let handle = self.any_handle(|handle| handle.process.may_keep_bookmarks())?;
        let ends = |log: &Log| Ok(log.earliest_position()?..log.next_position()?);
        let positions = self.ask(&handle, RECOVERY_STEPS, ends)?;
        self.model.saw_end(positions.end);
        let (hold, start) =
            ((self.rng.u8(..3) == 0).then(|| self.rng.bool()), self.rng.bool().then_some(positions.end));
        let rules = (name == GROUP && self.rng.u8(..6) == 0).then(|| (self.rng.bool(), self.rng.u32(..4)));
        self.note(format!("  {name} in {positions:?}, hold {hold:?}, start {start:?}, rules {rules:?}"));
        let options = hold.into_iter().fold(ConsumerOptions::new(), ConsumerOptions::hold);
        let options = start.into_iter().fold(options, ConsumerOptions::start);
        let options =
            rules.map_or(options, |(ordered, limit)| options.ordered(ordered).max_deliveries(limit));

        let outcomes = self.outcomes_of_opening(name, hold, start, rules);
        let values = self.model.keeping.bookmark(name);
        let (may_be_new, doubt) = (values.contains(&None), values.clone());
        values.extend(outcomes.iter().filter(|value| !values.contains(value)).cloned().collect::<Vec<_>>());
        let opened = match self.call_on(&handle, 12, |log| open(log, name, options))? {
            Ok(opened) => opened,
            Err(Error::Stopped { .. }) => return None,
            Err(Error::NoSpace { .. }) if may_be_new && !self.machine.has_plenty_of_space() => return None,
            Err(Error::Trimmed { position, .. }) if position < self.model.earliest_at_most() => return None,
            // A power cut in the log's first instant took the folder, which only the owner can make again.
            Err(Error::Io { path, .. }) if !handle.process.may_write() && path.ends_with("consumers") => {
                return None;
            }
            Err(error) => panic!("a bookmark does not open: {error}"),
        };
        let shown = show(&opened).expect("an open bookmark is readable");
        let now_ns = self.machine.now_ns();
        let fits = |value: &&Bookmark| shown_of(value, now_ns) == shown;
        let mut fitting = outcomes.iter().flatten().filter(fits);
        let value = fitting.next().unwrap_or_else(|| panic!("{shown:?} is none of {outcomes:?}")).clone();
        let is_certain = fitting.all(|other| *other == value);
        self.model.keeping.settle(name, outcomes, Some(doubt));
        Some((opened, Visit { handle, name, value, is_certain, positions }))
    }

    fn outcomes_of_opening(
        &self,
        name: &str,
        hold: Option<bool>,
        start: Option<u64>,
        rules: Option<(bool, u32)>,
    ) -> Vec<Option<Bookmark>> {
        let starts = start.map_or(self.model.earliest.clone(), |start| [start].into());
        let values = self.model.keeping.bookmarks[name].iter().flat_map(|value| match value {
            Some(value) => vec![value.clone()],
            None => starts.iter().map(|&position| Bookmark { position, ..Bookmark::default() }).collect(),
        });
        let with_options = |value: Bookmark| {
            let (ordered, max_deliveries) = rules.unwrap_or((value.ordered, value.max_deliveries));
            Some(Bookmark { hold: hold.unwrap_or(value.hold), ordered, max_deliveries, ..value })
        };
        values.map(with_options).collect()
    }

    /// Makes a call that stores `values`, one after the other. `None` if a fault got in the way.
    pub fn change<T>(
        &mut self,
        visit: &Visit,
        values: Vec<Bookmark>,
        call: impl FnOnce() -> Result<T>,
    ) -> Option<Result<T>> {
        self.note(format!("  to {:?}", values.last()));
        let before = self.model.keeping.bookmark(visit.name).clone();
        self.model.keeping.bookmark(visit.name).extend(values.iter().cloned().map(Some));
        let result = self.call_on(&visit.handle, 14, |_| call())?;
        match (&result, values.last()) {
            (Err(Error::Stopped { .. }), _) => return None,
            // An interrupted call may have left its change behind the journal's end, where a power cut brings it to
            // light. Only a call that writes does away with it.
            (Ok(_), Some(last)) if visit.name == GROUP && *last == visit.value => {
                let since = before.iter().skip_while(|value| value.as_ref() != Some(last)).cloned().collect();
                self.model.keeping.settle(GROUP, since, Some(before));
            }
            (Ok(_), Some(last)) => {
                let doubt = (*last == visit.value).then_some(before);
                self.model.keeping.settle(visit.name, vec![Some(last.clone())], doubt);
            }
            _ => *self.model.keeping.bookmark(visit.name) = before,
        }
        Some(result)
    }

    fn commit(&mut self, visit: &Visit, consumer: &Consumer) {
        let (value, end) = (&visit.value, visit.positions.end.max(visit.value.position));
        let position = self.rng.u64(value.position.saturating_sub(1)..=end + 1);
        let next = Bookmark { position: position.clamp(value.position, end), ..value.clone() };
        match self.change(visit, vec![next], || consumer.commit(position)) {
            Some(Ok(())) => assert!(position <= end, "a bookmark passed the durable end"),
            Some(Err(error)) => assert!(position > end, "a commit failed: {error}"),
            None => {}
        }
    }

    pub fn seek(&mut self, visit: &Visit, seek: impl FnOnce(u64) -> Result<()>) {
        let position = self.rng.u64(visit.positions.start.saturating_sub(1)..=visit.positions.end);
        let next = Bookmark { position, unfinished: [].into(), clock_ns: None, ..visit.value.clone() };
        match self.change(visit, vec![next.clone()], || seek(position)) {
            Some(Ok(())) => {
                *self.model.keeping.bookmark(visit.name) = vec![Some(next)];
                self.model.saw_pinned(position);
                self.model.keeping.forget_trail(visit.name);
            }
            Some(Err(Error::Trimmed { .. })) => assert!(position < self.model.earliest_at_most()),
            Some(Err(error)) => panic!("a seek failed: {error}"),
            None => {}
        }
    }
}

fn show(consumer: &Consumer) -> Result<Shown> {
    Ok(Shown { position: consumer.position()?, hold: consumer.hold()?, ..Shown::default() })
}

fn shown_of(value: &Bookmark, now_ns: i64) -> Shown {
    let (pending, dead) = (value.listed(false, now_ns), value.listed(true, now_ns));
    Shown {
        position: value.position,
        hold: value.hold,
        rules: (value.ordered, value.max_deliveries),
        pending,
        dead,
    }
}
