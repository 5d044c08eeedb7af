//! Consumers and the group.

use std::ops::Range;
use std::time::Duration;

use firmlog::{Consumer, ConsumerOptions, Error, Group, Log, Result, Status};

use super::handles::{Handle, RECOVERY_STEPS};
use super::world::World;
use crate::model::keeping::{Bookmark, CONSUMERS, GROUP};

const WORKER: &str = "worker";

/// A bookmark that was just opened, and what its handle showed then.
struct Visit {
    handle: Handle,
    name: &'static str,
    value: Bookmark,
    /// The model knows when the last lease was granted.
    is_certain: bool,
    positions: Range<u64>,
}

impl World {
    pub fn use_consumer(&mut self) {
        let name = CONSUMERS[self.rng.usize(..CONSUMERS.len())];
        let Some((consumer, visit)) = self.visit(name, Log::consumer, consumer_value) else { return };
        match self.rng.u8(..4) {
            0 => self.seek(&visit, |position| consumer.seek(position)),
            _ => self.commit(&visit, &consumer),
        }
    }

    pub fn use_group(&mut self) {
        let Some((group, visit)) = self.visit(GROUP, Log::group, group_value) else { return };
        let some: Vec<u64> = visit.value.pending.keys().copied().filter(|_| self.rng.u8(..4) > 0).collect();
        match if visit.is_certain { self.rng.u8(..10) } else { 0 } {
            0 => self.seek(&visit, |position| group.seek(position)),
            1 => {
                let now_ns = self.machine.now_ns();
                let mut next = visit.value.following_clock(now_ns);
                next.last_grant_ns = if some.is_empty() { next.last_grant_ns } else { Some(now_ns) };
                let (lease, expires_ns) = self.choose_lease();
                some.iter().for_each(|position| next.pending.get_mut(position).unwrap().0 = expires_ns);
                let kept = self.change(&visit, next, || group.extend(WORKER, &some, lease));
                kept.into_iter().for_each(|kept| assert_eq!(kept.expect("leases are extended"), some));
            }
            2..5 => {
                let mut next = visit.value.clone();
                next.pending.retain(|position, _| !some.contains(position));
                next.last_grant_ns.take_if(|_| next.pending.is_empty());
                let count = self.change(&visit, next, || group.ack(&some));
                count.into_iter().for_each(|count| assert_eq!(count.expect("they were claimed"), some.len()));
            }
            _ => self.claim(&visit, &group),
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
    }

    pub fn check_bookmarks(&self, status: &Status, sees_everything: bool) {
        for (name, values) in &self.model.keeping.bookmarks {
            let Some(shown) = status.consumers.iter().find(|consumer| consumer.name == *name) else {
                assert!(values.contains(&None), "{name} is gone, and was one of {values:?}");
                continue;
            };
            let lag = shown.lag.map(|lag| (lag.lost_records, lag.records, lag.bytes));
            let fits = |value: &Bookmark| {
                (value.position, value.hold, value.pending.len() as u64)
                    == (shown.position, shown.hold, shown.pending)
                    && (!sees_everything
                        || lag == Some(self.model.lag(value, status.earliest_position, status.next_position)))
            };
            assert!(values.iter().flatten().any(fits), "{shown:?} is none of {values:?}");
            assert!(
                shown.position <= status.next_position + status.unproven_records,
                "{shown:?} is past the end"
            );
        }
    }

    /// Opens a bookmark, which may create it or change its hold.
    fn visit<T>(
        &mut self,
        name: &'static str,
        open: fn(&Log, &str, ConsumerOptions) -> Result<T>,
        value_of: fn(&T) -> Result<Bookmark>,
    ) -> Option<(T, Visit)> {
        let handle = self.any_handle(|handle| handle.process.may_keep_bookmarks())?;
        let ends = |log: &Log| Ok(log.earliest_position()?..log.next_position()?);
        let positions = self.ask(&handle, RECOVERY_STEPS, ends)?;
        self.model.saw_end(positions.end);
        let (hold, start) =
            ((self.rng.u8(..3) == 0).then(|| self.rng.bool()), self.rng.bool().then_some(positions.end));
        self.note(format!("  {name} in {positions:?}, hold {hold:?}, start {start:?}"));
        let options = hold.into_iter().fold(ConsumerOptions::new(), ConsumerOptions::hold);
        let options = start.into_iter().fold(options, ConsumerOptions::start);

        let outcomes = self.outcomes_of_opening(name, hold, start);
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
        let shown = value_of(&opened).expect("an open bookmark is readable");
        let fits = |value: &&Bookmark| Bookmark { last_grant_ns: None, ..(*value).clone() } == shown;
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
    ) -> Vec<Option<Bookmark>> {
        let starts = start.map_or(self.model.earliest.clone(), |start| [start].into());
        let values = self.model.keeping.bookmarks[name].iter().flat_map(|value| match value {
            Some(value) => vec![value.clone()],
            None => starts.iter().map(|&position| Bookmark { position, ..Bookmark::default() }).collect(),
        });
        values.map(|value| Some(Bookmark { hold: hold.unwrap_or(value.hold), ..value })).collect()
    }

    /// Makes a call that turns the bookmark into `next` if it succeeds. `None` if a fault got in the way.
    fn change<T>(
        &mut self,
        visit: &Visit,
        next: Bookmark,
        call: impl FnOnce() -> Result<T>,
    ) -> Option<Result<T>> {
        self.note(format!("  to {next:?}"));
        self.model.keeping.bookmark(visit.name).push(Some(next.clone()));
        let result = self.call_on(&visit.handle, 4, |_| call())?;
        if let Err(Error::Stopped { .. }) = result {
            return None;
        }
        let values = self.model.keeping.bookmark(visit.name);
        values.pop();
        if result.is_ok() {
            let doubt = (next == visit.value).then(|| values.clone());
            self.model.keeping.settle(visit.name, vec![Some(next)], doubt);
        }
        Some(result)
    }

    fn commit(&mut self, visit: &Visit, consumer: &Consumer) {
        let (value, end) = (&visit.value, visit.positions.end.max(visit.value.position));
        let position = self.rng.u64(value.position.saturating_sub(1)..=end + 1);
        let next = Bookmark { position: position.clamp(value.position, end), ..value.clone() };
        match self.change(visit, next, || consumer.commit(position)) {
            Some(Ok(())) => assert!(position <= end, "a bookmark passed the durable end"),
            Some(Err(error)) => assert!(position > end, "a commit failed: {error}"),
            None => {}
        }
    }

    fn seek(&mut self, visit: &Visit, seek: impl FnOnce(u64) -> Result<()>) {
        let position = self.rng.u64(visit.positions.start.saturating_sub(1)..=visit.positions.end);
        let next = Bookmark { position, hold: visit.value.hold, ..Bookmark::default() };
        match self.change(visit, next, || seek(position)) {
            Some(Ok(())) => self.model.saw_pinned(position),
            Some(Err(Error::Trimmed { .. })) => assert!(position < self.model.earliest_at_most()),
            Some(Err(error)) => panic!("a seek failed: {error}"),
            None => {}
        }
    }

    fn claim(&mut self, visit: &Visit, group: &Group) {
        let (count, (lease, expires_ns), now_ns) =
            (self.rng.usize(1..30), self.choose_lease(), self.machine.now_ns());
        let (mut next, end) = (visit.value.following_clock(now_ns), visit.positions.end);
        let expired =
            next.pending.range(..end).filter(|(_, lease)| lease.0 <= now_ns).map(|(&position, _)| position);
        let due: Vec<u64> = expired.chain(next.position..end).take(count).collect();
        let is_lost = |position: &u64| *position < visit.positions.start;
        let mut expected = Vec::new();
        for &position in due.iter().take_while(|position| !is_lost(position)) {
            let deliveries = next.pending.get(&position).map_or(1, |lease| lease.1 + 1);
            next.pending.insert(position, (expires_ns, deliveries));
            (next.position, next.last_grant_ns) = (next.position.max(position + 1), Some(now_ns));
            expected.push((position, deliveries));
        }
        // A claim that meets a loss still stores the leases.
        let claim = || match group.claim(WORKER, count, lease, Some(Duration::ZERO)) {
            Err(loss @ Error::Trimmed { .. }) => Ok(Err(loss)),
            claimed => claimed.map(Ok),
        };
        match self.change(visit, next, claim).map(Result::flatten) {
            Some(Ok(claims)) => {
                assert!(!due.first().is_some_and(is_lost), "a loss was passed in silence");
                assert_eq!(
                    Vec::from_iter(claims.iter().map(|claim| (claim.position, claim.deliveries))),
                    expected
                );
                claims.iter().for_each(|claim| self.model.saw_data(claim.position, &claim.data));
            }
            Some(Err(Error::Trimmed { position, .. })) => assert!(position == due[0] && is_lost(&position)),
            Some(Err(error)) => panic!("a claim failed: {error}"),
            None => {}
        }
    }

    /// Its length, and its end.
    fn choose_lease(&mut self) -> (Duration, i64) {
        let lease = Duration::from_millis(self.rng.u64(1..40));
        (lease, self.machine.now_ns() + lease.as_nanos() as i64)
    }
}

fn consumer_value(consumer: &Consumer) -> Result<Bookmark> {
    Ok(Bookmark { position: consumer.position()?, hold: consumer.hold()?, ..Bookmark::default() })
}

fn group_value(group: &Group) -> Result<Bookmark> {
    let pending =
        group.pending()?.into_iter().map(|claim| (claim.position, (claim.expires_ns, claim.deliveries)));
    Ok(Bookmark {
        position: group.position()?,
        hold: group.hold()?,
        pending: pending.collect(),
        last_grant_ns: None,
    })
}
