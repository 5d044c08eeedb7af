//! A bookmark that workers share, with a list of the records they have claimed and not finished.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use super::BookmarkHandle;
use crate::core::store::live::Word;
use crate::format::bookmark::{Bookmark, Lease};
use crate::io::wait::{Deadline, check_interrupt};
use crate::policy::{between, check_duration, nanoseconds};
use crate::{Error, Lag, OwnedRecord, Reader, Result, error, limits};

/// Whoever changes a group may lack the right to change the word that its workers sleep on, so its
/// wake-up misses one that is just falling asleep. That one looks again after this long.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A claim with a shorter timeout still waits this long for the group's lock.
const LEAST_LOCK_WAIT: Duration = Duration::from_secs(1);

/// A consumer shared by workers in any process. Each record goes to one of them at a time, and to
/// another if its lease runs out: at least once, across crashes. Leases go by the system clock.
#[derive(Clone)]
pub struct Group(pub(crate) BookmarkHandle);

/// A record that a worker has claimed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// Its number in the log.
    pub position: u64,
    /// The bytes that were appended.
    pub data: Vec<u8>,
    /// When the log took it.
    pub arrival_ns: i64,
    /// The writer's own timestamp, if it gave one.
    pub timestamp_ns: Option<i64>,
    /// The key that it was appended with, if any.
    pub key: Option<Vec<u8>>,
    /// Whether it is the last record of its atomic batch.
    pub ends_batch: bool,
    /// How often it has been handed out, this time included.
    pub deliveries: u32,
}

/// A record that was claimed and is not yet acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pending {
    /// Its number in the log.
    pub position: u64,
    /// Who claimed it last.
    pub worker: String,
    /// When that lease ends, or ended.
    pub expires_ns: i64,
    /// How often it has been handed out.
    pub deliveries: u32,
    /// A trim has removed it. Acknowledging it accepts that.
    pub lost: bool,
}

/// How one attempt to claim ended.
enum Attempt {
    Claimed(Vec<Claim>),
    /// The group has moved past these positions.
    Gap(Range<u64>),
    /// Nothing is there before a new record comes, or this time, when a lease ends.
    Nothing(Option<i64>),
}

impl Group {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The first position that has never been handed out.
    pub fn position(&self) -> Result<u64> {
        Ok(self.0.read()?.position)
    }

    /// Whether no trim may pass its pending and unclaimed records.
    pub fn hold(&self) -> Result<bool> {
        Ok(self.0.read()?.hold)
    }

    /// Leases up to `count` records to `worker`: those whose lease has ended first, oldest first,
    /// and then new ones. Waits up to `timeout` for one, and else returns none.
    ///
    /// If a trim has removed the record that is due, this is [`Error::Trimmed`] until that loss is
    /// accepted: by [`Group::ack`] for a pending record, by [`Group::seek`] for unclaimed ones.
    pub fn claim(
        &self,
        worker: &str,
        count: usize,
        lease: Duration,
        timeout: Option<Duration>,
    ) -> Result<Vec<Claim>> {
        check_lease(worker, lease)?;
        if count == 0 {
            return Err(Error::InvalidArgument("a claim needs a count of at least 1".to_owned()));
        }
        let deadline = Deadline::after(timeout);
        // Even a claim that only asks waits its turn behind a worker that is in the middle of a sync.
        let lock_deadline = Deadline::after(timeout.map(|timeout| timeout.max(LEAST_LOCK_WAIT)));
        match lock_deadline.limit(|| self.claim_by(worker, count, lease, deadline)) {
            Err(Error::Timeout) => Ok(Vec::new()),
            claimed => claimed,
        }
    }

    fn claim_by(
        &self,
        worker: &str,
        count: usize,
        lease: Duration,
        deadline: Deadline,
    ) -> Result<Vec<Claim>> {
        let folder = &self.0.views.folder;
        loop {
            let glance = self.0.durable_view()?.glance;
            // Leases that have followed the clock are stored even if the attempt fails, or they would never end.
            let attempt = self.0.update(|bookmark| Ok(self.attempt(bookmark, worker, count, lease)))?;
            let lease_end_ns = match attempt? {
                Attempt::Claimed(claims) => return Ok(claims),
                Attempt::Gap(positions) => return Err(Error::Gap { positions }),
                Attempt::Nothing(_) if deadline.has_passed() => return Ok(Vec::new()),
                Attempt::Nothing(lease_end_ns) => lease_end_ns,
            };
            let until_lease_end = lease_end_ns.map(|end_ns| between(folder.disk.now_ns(), end_ns));
            let limits = [deadline.slice(), until_lease_end, Some(LONGEST_SLEEP)];
            folder.sleep(Word::Pulse, glance, limits.into_iter().flatten().min())?;
            check_interrupt()?;
        }
    }

    /// Says that these records are finished, whoever has their lease now. Returns how many were pending.
    pub fn ack(&self, positions: &[u64]) -> Result<usize> {
        self.0.update(|bookmark| {
            if let Some(position) = positions.iter().find(|&&position| position >= bookmark.position) {
                return Err(Error::InvalidArgument(format!(
                    "position {position} has not been claimed, so nothing was acknowledged"
                )));
            }
            let finished = positions.iter().filter_map(|position| bookmark.pending.remove(position)).count();
            if finished > 0 {
                bookmark.moved_back_from = None;
            }
            Ok(finished)
        })
    }

    /// Makes `worker`'s leases on these records end `lease` from now. Returns those that it still has.
    pub fn extend(&self, worker: &str, positions: &[u64], lease: Duration) -> Result<Vec<u64>> {
        check_lease(worker, lease)?;
        let (mut kept, mut ends_sooner) = (Vec::new(), false);
        let folder = &self.0.views.folder;
        kept.try_reserve_exact(positions.len()).map_err(|_| Error::out_of_memory(folder.disk.path()))?;
        self.0.update(|bookmark| {
            let now_ns = folder.disk.now_ns();
            follow_clock(bookmark, now_ns);
            let expires_ns = now_ns.saturating_add(nanoseconds(lease));
            let mut renew = |position: &u64| {
                let held = bookmark.pending.get_mut(position).filter(|held| held.worker == worker);
                held.map(|held| {
                    ends_sooner |= std::mem::replace(&mut held.expires_ns, expires_ns) > expires_ns
                })
                .is_some()
            };
            kept.extend(positions.iter().copied().filter(&mut renew));
            if !kept.is_empty() {
                bookmark.last_grant_ns = Some(now_ns);
            }
            Ok(())
        })?;
        if ends_sooner {
            self.0.wake_claimers();
        }
        Ok(kept)
    }

    /// The claimed records that are not yet acknowledged, oldest first.
    pub fn pending(&self) -> Result<Vec<Pending>> {
        let (earliest_position, bookmark) = (self.0.views.view()?.earliest_position(), self.0.read()?);
        let describe = |(position, Lease { worker, expires_ns, deliveries })| Pending {
            position,
            worker,
            expires_ns,
            deliveries,
            lost: position < earliest_position,
        };
        Ok(bookmark.pending.into_iter().map(describe).collect())
    }

    /// Hands records out from `position` on, and forgets all that are pending.
    pub fn seek(&self, position: u64) -> Result<()> {
        self.0.seek(position)
    }

    /// How far behind it is. Pending records count as unread.
    pub fn lag(&self) -> Result<Lag> {
        self.0.lag()
    }

    /// Removes the group, and its hold.
    pub fn delete(&self) -> Result<()> {
        self.0.delete()
    }

    fn attempt(
        &self,
        bookmark: &mut Bookmark,
        worker: &str,
        count: usize,
        lease: Duration,
    ) -> Result<Attempt> {
        let now_ns = self.0.views.folder.disk.now_ns();
        follow_clock(bookmark, now_ns);
        // A handle that cannot recover a crashed writer's log may not see every pending record.
        let next_position = self.0.views.view()?.next_position;
        let expired = bookmark.pending.range(..next_position).filter(|(_, lease)| lease.expires_ns <= now_ns);
        let expired: Vec<u64> = expired.map(|(&position, _)| position).take(count).collect();
        let room = (limits::PENDING_RECORDS - bookmark.pending.len()) as u64;
        if room == 0 && expired.is_empty() {
            Error::check_limit(error::PENDING_RECORDS, bookmark.pending.len() + 1, limits::PENDING_RECORDS)?;
        }
        let end = next_position.min(bookmark.position + room);

        let (mut claims, mut bytes, mut reader) = (Vec::new(), 0, None);
        for position in expired.into_iter().chain(bookmark.position..end).take(count) {
            let deliveries =
                bookmark.pending.get(&position).map_or(1, |lease| lease.deliveries.saturating_add(1));
            match self.fetch(&mut reader, position, deliveries) {
                Ok(claim) => claims.push(claim),
                // The next claim meets it, and can report it without withholding these.
                Err(_) if !claims.is_empty() => break,
                Err(Error::Gap { positions }) => return Ok(Attempt::Gap(pass_gap(bookmark, positions))),
                Err(error) => return Err(error),
            }
            let expires_ns = now_ns.saturating_add(nanoseconds(lease));
            bookmark.pending.insert(position, Lease { worker: worker.to_owned(), expires_ns, deliveries });
            bookmark.last_grant_ns = Some(now_ns);
            bookmark.position = bookmark.position.max(position + 1);
            bytes +=
                claims.last().map_or(0, |claim| claim.data.len() + claim.key.as_ref().map_or(0, Vec::len));
            if bytes >= limits::CLAIM_BYTES {
                break;
            }
        }
        let next_lease_end_ns =
            bookmark.pending.range(..next_position).map(|(_, lease)| lease.expires_ns).min();
        Ok(if claims.is_empty() { Attempt::Nothing(next_lease_end_ns) } else { Attempt::Claimed(claims) })
    }

    fn fetch(&self, reader: &mut Option<Reader>, position: u64, deliveries: u32) -> Result<Claim> {
        let reader = match reader {
            Some(reader) if reader.position() == position => reader,
            _ => reader.insert(Reader::new(self.0.views.clone(), Some(position))?),
        };
        let record = reader.next_record()?.ok_or_else(|| Error::beyond_end(position, position))?;
        let OwnedRecord { data, arrival_ns, timestamp_ns, key, ends_batch, .. } =
            OwnedRecord::copy_of(record)
                .ok_or_else(|| Error::out_of_memory(self.0.views.folder.disk.path()))?;
        Ok(Claim { position, data, arrival_ns, timestamp_ns, key, ends_batch, deliveries })
    }
}

/// If the last grant lies in the future, the clock was set back. Each lease then gets, from now on, the time
/// that it had left at that grant.
fn follow_clock(bookmark: &mut Bookmark, now_ns: i64) {
    if let Some(grant_ns) = bookmark.last_grant_ns.filter(|&grant_ns| grant_ns > now_ns) {
        for lease in bookmark.pending.values_mut() {
            lease.expires_ns = lease.expires_ns.saturating_sub(grant_ns).saturating_add(now_ns);
        }
        bookmark.last_grant_ns = Some(now_ns);
    }
}

fn pass_gap(bookmark: &mut Bookmark, gap: Range<u64>) -> Range<u64> {
    bookmark.pending.retain(|position, _| !gap.contains(position));
    bookmark.position = bookmark.position.max(gap.end);
    gap
}

fn check_lease(worker: &str, lease: Duration) -> Result<()> {
    if worker.is_empty() {
        return Err(Error::InvalidArgument("a worker needs a name".to_owned()));
    }
    Error::check_limit(error::WORKER_NAME, worker.len(), limits::WORKER_NAME_BYTES)?;
    check_duration("the lease", Some(lease), limits::MIN_PERIOD)
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Group").field(&self.name()).finish()
    }
}
