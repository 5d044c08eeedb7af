//! What each call makes of a group, found by walking all its records.

use std::ops::Range;

use super::Model;
use super::keeping::Bookmark;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unfinished {
    pub state: State,
    pub due_ns: i64,
    pub deliveries: u32,
    pub key: Option<&'static [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Leased,
    Released,
    /// It waits for its key, and was never handed out.
    Queued,
    Dead,
}

/// Each record's position, when it is due, and its deliveries.
pub type Listed = Vec<(u64, i64, u32)>;

/// What a claim does.
#[derive(Default)]
pub struct Claiming {
    /// The values that it stores, one after the other.
    pub values: Vec<Bookmark>,
    pub claims: Vec<(u64, u32)>,
    /// The trimmed record that it stops at.
    pub lost: Option<u64>,
}

impl Bookmark {
    /// The dead records, or else the pending ones.
    pub fn listed(&self, dead: bool, now_ns: i64) -> Listed {
        let is_listed =
            |record: &Unfinished| record.state != State::Queued && self.is_dead(record, now_ns) == dead;
        let listed = self.unfinished.iter().filter(|(_, record)| is_listed(record));
        listed.map(|(&position, record)| (position, record.due_ns, record.deliveries)).collect()
    }

    pub fn count(&self, states: &[State]) -> u64 {
        self.unfinished.values().filter(|record| states.contains(&record.state)).count() as u64
    }

    pub fn is_dead(&self, record: &Unfinished, now_ns: i64) -> bool {
        record.state == State::Dead || self.is_exhausted(record) && record.due_ns <= now_ns
    }

    pub fn is_exhausted(&self, record: &Unfinished) -> bool {
        self.max_deliveries > 0 && record.deliveries >= self.max_deliveries
    }

    pub fn without(&self, positions: &[u64]) -> Self {
        let mut next = self.clone();
        next.unfinished.retain(|position, _| !positions.contains(position));
        next.clock_ns.take_if(|_| next.unfinished.is_empty());
        next
    }

    /// The value once `change` has replaced some of these records, and which those are.
    pub fn with_each(
        &self,
        positions: &[u64],
        now_ns: i64,
        change: impl Fn(&Unfinished) -> Option<Unfinished>,
    ) -> (Self, Vec<u64>) {
        let changed = |&position: &u64| Some((position, change(&self.unfinished[&position])?));
        let changes: Vec<_> = positions.iter().filter_map(changed).collect();
        let mut next = if changes.is_empty() { self.clone() } else { self.following_clock(now_ns) };
        next.unfinished.extend(changes.iter().copied());
        (next, changes.iter().map(|(position, _)| *position).collect())
    }

    /// If the clock was set back, all that is due moves back with it.
    fn following_clock(&self, now_ns: i64) -> Self {
        let mut next = Self { clock_ns: Some(now_ns), ..self.clone() };
        let back_ns = self.clock_ns.map_or(0, |clock_ns| (clock_ns - now_ns).max(0));
        next.unfinished.values_mut().for_each(|record| record.due_ns = record.due_ns.saturating_sub(back_ns));
        next
    }

    fn is_blocked(&self, position: u64, key: Option<&[u8]>) -> bool {
        let mut earlier = self.unfinished.range(..position).map(|(_, record)| record);
        self.ordered
            && key.is_some()
            && earlier.any(|record| record.key == key && record.state != State::Dead)
    }

    fn goes_alone(&self, record: &Unfinished) -> bool {
        self.max_deliveries > 0
            && (record.state == State::Leased || record.deliveries + 1 >= self.max_deliveries)
    }
}

impl Model {
    /// A claim of `count` among the log's `positions`, for the times in `lease`.
    pub fn claim(
        &self,
        group: &Bookmark,
        positions: &Range<u64>,
        count: usize,
        lease: Range<i64>,
    ) -> Claiming {
        let (mut claiming, mut value) = (Claiming::default(), group.clone());
        if value.clock_ns > Some(lease.start) {
            value = value.following_clock(lease.start);
            claiming.values.push(value.clone());
        }
        loop {
            let next = self.attempt(&value, positions, count, &lease, &mut claiming);
            if next == value {
                return claiming;
            }
            claiming.values.push(next.clone());
            (value, claiming.lost) = (next, None);
            if !claiming.claims.is_empty() {
                return claiming;
            }
        }
    }

    fn attempt(
        &self,
        value: &Bookmark,
        positions: &Range<u64>,
        count: usize,
        lease: &Range<i64>,
        Claiming { claims, lost, .. }: &mut Claiming,
    ) -> Bookmark {
        let is_due = |(position, record): &(u64, Unfinished)| {
            record.state != State::Dead
                && record.due_ns <= lease.start
                && !value.is_blocked(*position, record.key)
        };
        let due = value.unfinished.range(..positions.end).map(|(&position, &record)| (position, record));
        let new = (value.position..positions.end).map(|position| {
            let key =
                self.records(position..position + 1).next().and_then(|(_, batch, index)| batch.key(index));
            (position, Unfinished { state: State::Queued, due_ns: i64::MIN, deliveries: 0, key })
        });
        // A record that dies now frees its key only for the next attempt.
        let (mut next, mut blockers) = (value.clone(), value.clone());
        for (position, record) in due.filter(is_due).chain(new) {
            let is_exhausted = value.is_exhausted(&record);
            if !is_exhausted && value.goes_alone(&record) && !claims.is_empty() {
                break;
            }
            if !is_exhausted && position < positions.start {
                *lost = Some(position);
                break;
            }
            let leased = Unfinished {
                state: State::Leased,
                due_ns: lease.end,
                deliveries: record.deliveries + 1,
                ..record
            };
            let is_handed_out = !is_exhausted && !blockers.is_blocked(position, record.key);
            let stored = match (is_exhausted, is_handed_out) {
                (true, _) => Unfinished { state: State::Dead, ..record },
                (_, true) => leased,
                _ => record,
            };
            next.unfinished.insert(position, stored);
            next.position = next.position.max(position + 1);
            if is_handed_out {
                blockers.unfinished.insert(position, stored);
                claims.push((position, stored.deliveries));
                next.clock_ns = Some(lease.start);
                if claims.len() == count || value.goes_alone(&record) {
                    break;
                }
            }
        }
        next
    }
}
