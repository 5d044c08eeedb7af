//! Choosing the records for a claim.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::Claim;
use super::journal::Decision;
use super::store::Store;
use super::table::Table;
use crate::core::read::view::View;
use crate::format::journal::change::{Change, Entry, State, hash_key};
use crate::io::lock;
use crate::{Error, OwnedRecord, Record, Result, error, limits};

/// One attempt queues or buries no more records than this, so that it keeps nobody waiting.
const SET_ASIDE: usize = 8192;

/// One attempt to claim. It keeps the records that it has read, because it may have to choose again.
pub struct Attempt<'a> {
    pub store: &'a Store,
    pub view: &'a View,
    pub worker: &'a Arc<str>,
    pub count: usize,
    pub lease_ns: i64,
    pub read: BTreeMap<u64, OwnedRecord>,
}

pub enum Outcome {
    /// Each position, with its count of deliveries.
    Claimed(Vec<(u64, u32)>),
    /// The group has moved past these positions.
    Gap(Range<u64>),
    /// It has changed the table, and another attempt may find more.
    Again,
    Nothing,
}

/// What has been chosen so far.
#[derive(Default)]
struct Choice {
    now_ns: i64,
    changes: Vec<Change>,
    claimed: Vec<(u64, u32)>,
    bytes: usize,
    /// The keys of the new records among those.
    keys: BTreeSet<u64>,
    has_buried: bool,
    is_complete: bool,
}

impl Attempt<'_> {
    pub fn decide(&mut self, table: &mut Table, now_ns: i64) -> Result<Decision<Outcome>> {
        let decision =
            |changes, outcome, is_news| Ok(Decision { changes, outcome, needs_proof: false, is_news });
        // This is stored even if the claim then fails, or the leases would never end.
        if table.is_clock_set_back(now_ns) {
            return decision(vec![Change::Clock(now_ns)], Outcome::Again, true);
        }
        table.sweep(now_ns);
        let mut choice = Choice { now_ns, ..Choice::default() };
        match self.choose_due(table, &mut choice).and_then(|()| self.choose_new(table, &mut choice)) {
            // The next attempt meets the error, and can report it without withholding these.
            _ if !choice.changes.is_empty() => {}
            Err(Error::Gap { positions }) => {
                return decision(pass(table, &positions), Outcome::Gap(positions), true);
            }
            chosen => return chosen.and_then(|()| decision(Vec::new(), Outcome::Nothing, false)),
        }
        let Choice { mut changes, claimed, has_buried, .. } = choice;
        if claimed.is_empty() {
            return decision(changes, Outcome::Again, has_buried);
        }
        changes.insert(0, Change::Clock(now_ns));
        decision(changes, Outcome::Claimed(claimed), has_buried)
    }

    pub fn into_claims(mut self, claimed: Vec<(u64, u32)>) -> Vec<Claim> {
        let claim = |(position, deliveries)| {
            let record = self.read.remove(&position).expect("what was chosen was read");
            let OwnedRecord { data, arrival_ns, timestamp_ns, key, ends_batch, .. } = record;
            Claim { position, data, arrival_ns, timestamp_ns, key, ends_batch, deliveries }
        };
        claimed.into_iter().map(claim).collect()
    }

    fn choose_due(&mut self, table: &Table, choice: &mut Choice) -> Result<()> {
        // A handle that cannot recover a crashed writer's log may not see every pending record.
        for (position, entry) in table.due(self.view.next_position) {
            if table.is_exhausted(entry) {
                choice.has_buried = true;
                choice.set_aside(position, Entry { state: State::Dead, ..entry.clone() });
            } else if goes_alone(table, Some(entry)) && !choice.claimed.is_empty() {
                choice.is_complete = true;
            } else {
                self.read_again(position)?;
                self.lease(table, choice, position, Some(entry));
            }
            if choice.is_complete {
                break;
            }
        }
        Ok(())
    }

    fn choose_new(&mut self, table: &Table, choice: &mut Choice) -> Result<()> {
        // Behind a busy key, a full table empties by itself.
        if table.is_full() && !table.has_queued() {
            Error::check_limit(error::PENDING_RECORDS, table.limit + 1, table.limit)?;
        }
        let room = table.limit.saturating_sub(table.entries().len()) as u64;
        for position in table.position..self.view.next_position.min(table.position + room) {
            if choice.is_complete || goes_alone(table, None) && !choice.claimed.is_empty() {
                break;
            }
            let is_blocked = |key| table.blocks(key) || choice.keys.contains(&key);
            match self.read_new(position, is_blocked)? {
                Some(queued) => choice.set_aside(position, queued),
                None => self.lease(table, choice, position, None),
            }
        }
        Ok(())
    }

    fn lease(&self, table: &Table, choice: &mut Choice, position: u64, before: Option<&Entry>) {
        let record = &self.read[&position];
        let entry = Entry {
            state: State::Leased,
            due_ns: choice.now_ns.saturating_add(self.lease_ns),
            deliveries: before.map_or(1, |entry| entry.deliveries.saturating_add(1)),
            bytes: record.data.len() as u32,
            key: hash_key(record.key.as_deref()),
            worker: self.worker.clone(),
        };
        if table.rules().ordered && entry.key != 0 {
            choice.keys.insert(entry.key);
        }
        choice.bytes += record.data.len() + record.key.as_ref().map_or(0, Vec::len);
        choice.claimed.push((position, entry.deliveries));
        choice.changes.push(Change::Put(position, entry));
        choice.is_complete = choice.claimed.len() >= self.count
            || choice.bytes >= limits::CLAIM_BYTES
            || goes_alone(table, before);
    }

    fn read_again(&mut self, position: u64) -> Result<()> {
        if !self.read.contains_key(&position) {
            self.read.insert(position, self.store.handle.views.get(position)?);
        }
        Ok(())
    }

    /// Returns the entry that queues the record, if its key is blocked. Otherwise it keeps the record.
    fn read_new(&mut self, position: u64, is_blocked: impl Fn(u64) -> bool) -> Result<Option<Entry>> {
        let queued = |key: Option<&[u8]>, bytes: usize| {
            let (key, bytes, worker) = (hash_key(key), bytes as u32, Arc::default());
            is_blocked(key).then_some(Entry {
                state: State::Queued,
                due_ns: i64::MIN,
                deliveries: 0,
                bytes,
                key,
                worker,
            })
        };
        if let Some(record) = self.read.get(&position) {
            return Ok(queued(record.key.as_deref(), record.data.len()));
        }
        let take = |record: Record<'_>| match queued(record.key, record.data.len()) {
            Some(entry) => Err(entry),
            None => Ok(OwnedRecord::copy_of(record)),
        };
        let views = &self.store.handle.views;
        let taken = lock(&self.store.records).read(views, self.view, position, take)?;
        match taken {
            Ok(record) => {
                self.read
                    .insert(position, record.ok_or_else(|| Error::out_of_memory(views.folder.disk.path()))?);
                Ok(None)
            }
            Err(entry) => Ok(Some(entry)),
        }
    }
}

impl Choice {
    fn set_aside(&mut self, position: u64, entry: Entry) {
        self.changes.push(Change::Put(position, entry));
        self.is_complete = self.changes.len() - self.claimed.len() >= SET_ASIDE;
    }
}

/// A record whose lease ran out may have killed its worker, and a last delivery must not be lost to a neighbour.
fn goes_alone(table: &Table, entry: Option<&Entry>) -> bool {
    let (max_deliveries, deliveries) =
        (table.rules().max_deliveries, entry.map_or(0, |entry| entry.deliveries));
    max_deliveries > 0
        && (deliveries >= max_deliveries - 1 || entry.is_some_and(|entry| entry.state == State::Leased))
}

fn pass(table: &Table, gap: &Range<u64>) -> Vec<Change> {
    let lost = table.entries().range(gap.clone()).map(|(&position, _)| Change::Remove(position));
    lost.chain([Change::Advance(gap.end)]).collect()
}
