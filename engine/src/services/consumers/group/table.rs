//! A group's unfinished records in memory, indexed so that no change and no claim has to walk them.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::bookmark::{Bookmark, Lease};
use crate::format::journal::change::{Change, Entry, State};
use crate::format::journal::{Backlog, Rules};

#[derive(Default)]
pub struct Table {
    /// The first record that the group has not come to.
    pub position: u64,
    pub hold: bool,
    pub moved_back_from: Option<u64>,
    /// The most entries that its storage takes.
    pub limit: usize,
    rules: Rules,
    /// The time of the last [`Change::Clock`], while there are entries.
    clock_ns: Option<i64>,
    entries: BTreeMap<u64, Entry>,
    /// In an ordered group, the key and position of each entry that has a key and is not dead.
    by_key: BTreeSet<(u64, u64)>,
    /// Each entry that is neither dead nor behind another with its key is in one of these two.
    timers: BTreeSet<(i64, u64)>,
    due: BTreeSet<u64>,
    /// The time by which `due` was last filled.
    swept_ns: i64,
    sums: Sums,
}

#[derive(Default)]
struct Sums {
    record_bytes: u64,
    stored_bytes: u64,
    queued: u64,
    dead: u64,
}

impl Table {
    /// The table that `bookmark` holds by itself. The lengths of its records are not known.
    pub fn of(bookmark: &Bookmark, limit: usize) -> Self {
        let Bookmark { position, hold, moved_back_from, last_grant_ns: clock_ns, .. } = *bookmark;
        let rules = bookmark.rules();
        let mut table = Self { position, hold, moved_back_from, limit, rules, clock_ns, ..Self::default() };
        for (&position, Lease { worker, expires_ns, deliveries }) in &bookmark.pending {
            let (due_ns, deliveries, worker) = (*expires_ns, *deliveries, worker.as_str().into());
            table.put(position, Entry { state: State::Leased, due_ns, deliveries, bytes: 0, key: 0, worker });
        }
        table
    }

    /// The reverse of [`Table::of`].
    pub fn store_in(&self, bookmark: &mut Bookmark) {
        let lease = |entry: &Entry| Lease {
            worker: entry.worker.to_string(),
            expires_ns: entry.due_ns,
            deliveries: entry.deliveries,
        };
        (bookmark.position, bookmark.moved_back_from) = (self.position, self.moved_back_from);
        bookmark.pending = self.entries.iter().map(|(&position, entry)| (position, lease(entry))).collect();
        (bookmark.hold, bookmark.last_grant_ns) = (self.hold, self.clock_ns);
    }

    pub fn entries(&self) -> &BTreeMap<u64, Entry> {
        &self.entries
    }

    pub fn rules(&self) -> Rules {
        self.rules
    }

    pub fn clock_ns(&self) -> Option<i64> {
        self.clock_ns
    }

    pub fn backlog(&self) -> Backlog {
        let (records, Sums { record_bytes, queued, dead, .. }) = (self.entries.len() as u64, &self.sums);
        let floor = self.entries.keys().next().copied().unwrap_or(self.position);
        Backlog { floor, records, bytes: *record_bytes, pending: records - queued - dead, dead: *dead }
    }

    pub fn has_queued(&self) -> bool {
        self.sums.queued > 0
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= self.limit
    }

    /// At most what a snapshot takes after each of `changes`.
    pub fn stored_bytes_with(&self, changes: &[Change]) -> u64 {
        let growth = |change: &Change| {
            let Change::Put(position, entry) = change else { return 0 };
            entry.stored_bytes().saturating_sub(self.entries.get(position).map_or(0, Entry::stored_bytes))
        };
        self.sums.stored_bytes + changes.iter().map(growth).sum::<u64>()
    }

    /// Whether this entry has had all its deliveries.
    pub fn is_exhausted(&self, entry: &Entry) -> bool {
        (1..=entry.deliveries).contains(&self.rules.max_deliveries)
    }

    /// An entry dies as its last lease ends, though only the next claim stores that.
    pub fn is_dead(&self, entry: &Entry, now_ns: i64) -> bool {
        entry.state == State::Dead || self.is_exhausted(entry) && entry.due_ns <= now_ns
    }

    /// Whether a new record with this key has to wait.
    pub fn blocks(&self, key: u64) -> bool {
        self.first_with(key).is_some()
    }

    pub fn is_clock_set_back(&self, now_ns: i64) -> bool {
        self.clock_ns.is_some_and(|clock_ns| clock_ns > now_ns)
    }

    /// Finds the entries that are due at this time.
    pub fn sweep(&mut self, now_ns: i64) {
        if now_ns < std::mem::replace(&mut self.swept_ns, now_ns) {
            std::mem::take(&mut self.due).into_iter().for_each(|position| self.schedule(position));
        }
        while let Some(&(_, position)) = self.timers.first().filter(|(due_ns, _)| *due_ns <= now_ns) {
            self.timers.pop_first();
            self.due.insert(position);
        }
    }

    /// What the last sweep found before `end`, oldest first.
    pub fn due(&self, end: u64) -> impl Iterator<Item = (u64, &Entry)> {
        self.due.range(..end).map(|&position| (position, &self.entries[&position]))
    }

    /// When the next entry falls due that no sweep has found.
    pub fn next_due_ns(&self) -> Option<i64> {
        self.timers.first().map(|(due_ns, _)| *due_ns)
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Put(position, entry) => self.put(position, entry),
            Change::Remove(position) => {
                self.remove(position);
                self.moved_back_from = None;
                self.clock_ns.take_if(|_| self.entries.is_empty());
            }
            Change::Advance(position) => self.position = self.position.max(position),
            Change::Clock(now_ns) => {
                let back_ns =
                    self.clock_ns.replace(now_ns).map_or(0, |last_ns| last_ns.saturating_sub(now_ns));
                if back_ns > 0 {
                    self.rebuild(|_, entry| entry.due_ns = entry.due_ns.saturating_sub(back_ns));
                }
            }
        }
    }

    pub fn set_rules(&mut self, rules: Rules) {
        self.rules = rules;
        self.rebuild(|_, _| {});
    }

    /// Forgets the entries from `first` on, and goes on at `position`.
    pub fn move_to(&mut self, position: u64, first: u64) {
        self.entries.split_off(&first);
        self.clock_ns.take_if(|_| self.entries.is_empty());
        self.position = position;
        self.rebuild(|_, _| {});
    }

    /// Changes every entry, and indexes them all again.
    pub fn rebuild(&mut self, mut change: impl FnMut(u64, &mut Entry)) {
        (self.by_key, self.timers, self.due, self.sums) = Default::default();
        for (position, mut entry) in std::mem::take(&mut self.entries) {
            change(position, &mut entry);
            self.put(position, entry);
        }
    }

    fn put(&mut self, position: u64, entry: Entry) {
        if position < self.position {
            self.remove(position);
        }
        self.position = self.position.max(position + 1);
        self.sums.update(&entry, |sum, part| sum + part);
        let (is_dead, key) = (entry.state == State::Dead, entry.key);
        self.entries.insert(position, entry);
        if is_dead {
            return;
        }
        if self.rules.ordered && key != 0 {
            let first = self.first_with(key);
            self.by_key.insert((key, position));
            match first {
                Some(first) if first < position => return,
                Some(first) => self.unschedule(first, self.entries[&first].due_ns),
                None => {}
            }
        }
        self.schedule(position);
    }

    fn remove(&mut self, position: u64) {
        let Some(entry) = self.entries.remove(&position) else { return };
        self.sums.update(&entry, |sum, part| sum - part);
        self.unschedule(position, entry.due_ns);
        if self.by_key.remove(&(entry.key, position))
            && let Some(next) = self.first_with(entry.key).filter(|&first| first > position)
        {
            self.schedule(next);
        }
    }

    fn first_with(&self, key: u64) -> Option<u64> {
        self.by_key.range((key, 0)..=(key, u64::MAX)).next().map(|(_, position)| *position)
    }

    fn schedule(&mut self, position: u64) {
        self.timers.insert((self.entries[&position].due_ns, position));
    }

    fn unschedule(&mut self, position: u64, due_ns: i64) {
        if !self.timers.remove(&(due_ns, position)) {
            self.due.remove(&position);
        }
    }
}

impl Sums {
    fn update(&mut self, entry: &Entry, combine: fn(u64, u64) -> u64) {
        self.record_bytes = combine(self.record_bytes, entry.bytes.into());
        self.stored_bytes = combine(self.stored_bytes, entry.stored_bytes());
        self.queued = combine(self.queued, (entry.state == State::Queued).into());
        self.dead = combine(self.dead, (entry.state == State::Dead).into());
    }
}
