//! Folding: copying the log's new records to the archive, and only then moving the watermark.
//!
//! Any number of processes may fold at once. The conditional PUT picks one object for each number,
//! and whoever loses, or has crashed before storing its watermark, adopts that object.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pack::{Packed, Packer, Tip};
use super::{check_home, check_same_records, stored, update};
use crate::chain::store::Reply;
use crate::chain::{self, Chain, Entry, REFUSALS};
use crate::format::archiving::StoredArchive;
use crate::progress::{Pace, Progress};
use crate::read::catalog::Catalog;
use crate::store::maintenance::Maintenance;
use crate::{Error, LogId, Result};

/// For so long after the chain's end was seen in place, a waiter pays for one PUT and nothing else.
const TRUSTED_FOR: Duration = Duration::from_secs(10);

/// How far a fold believes what the last one has left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Care {
    /// It reads the last object again.
    Thorough,
    /// It checks that the last object is there, and looks for a fence.
    Routine,
    /// Someone is waiting.
    Hurried,
}

/// What a fold leaves for the next.
pub struct Memory {
    url: String,
    tip: Tip,
    checked: Instant,
}

/// Folds all that is durable now, and returns the watermark. A failure is put on record.
pub fn fold(catalog: &Arc<Catalog>, memory: &mut Option<Memory>, care: Care, pace: Pace<'_>) -> Result<u64> {
    let view = catalog.view()?;
    let before = stored(view.control())?;
    let mut progress =
        Progress { total_records: view.next_position.saturating_sub(before.position), ..Default::default() };
    // That this handle has no client is no failure of the archive, and does not go on record.
    catalog.link.connector()?;
    // The caller may have mended the client's settings. A background thread must not read those.
    if care == Care::Thorough && !before.last_error.is_empty() {
        catalog.link.disconnect();
    }
    let mut refusals = (before.sequence, 0);
    let folded = loop {
        let mut report = |bytes, end: u64| {
            progress.bytes += bytes;
            progress.records = end.saturating_sub(before.position).min(progress.total_records);
            pace(progress)
        };
        match attempt(catalog, memory, care, &mut report) {
            Err(Error::Again) => {}
            result => break result,
        }
        let now = stored(catalog.view()?.control())?.clone();
        refusals = (now.sequence, if now.sequence == refusals.0 { refusals.1 + 1 } else { 0 });
        if refusals.1 == REFUSALS {
            break catalog.link.chain(&now.url).and_then(|chain| Err(chain.refuses()));
        }
        // Under a steady load another archiver could stay ahead for ever.
        if now.url == before.url && now.sequence > before.sequence + 1 && now.position >= view.next_position {
            break Ok(());
        }
    };
    match &folded {
        Err(Error::Closed | Error::Interrupted | Error::Fenced { .. } | Error::Stopped { .. }) => {}
        Err(error) => {
            // If this fails too, the first error is the one to report.
            let _ = update(catalog, &before.url, |stored| {
                stored.note_failure(error.to_string(), chain::is_damage(error))
            });
        }
        Ok(()) if !before.last_error.is_empty() => {
            update(catalog, &before.url, StoredArchive::forget_failure)?
        }
        Ok(()) => {}
    }
    folded.and_then(|()| Ok(stored(catalog.view()?.control())?.position))
}

/// [`Error::Again`] if the chain has turned out longer than the control file said.
fn attempt(
    catalog: &Arc<Catalog>,
    memory: &mut Option<Memory>,
    care: Care,
    report: &mut dyn FnMut(u64, u64) -> Result<()>,
) -> Result<()> {
    let seen_ns = catalog.folder.disk.now_ns();
    let view = catalog.view()?;
    let stored = stored(view.control())?;
    check_home(catalog, stored)?;
    let chain = catalog.link.chain(&stored.url)?;
    let mut fold = Fold { catalog, chain: &chain, log_id: view.control().log_id, stored, upload: None };

    let fits = |last: &Memory| (&last.url, last.tip.sequence) == (&stored.url, stored.sequence);
    let (tip, checked) = match memory.take().filter(|last| care != Care::Thorough && fits(last)) {
        Some(last) if care == Care::Hurried && last.checked.elapsed() < TRUSTED_FOR => {
            (last.tip, last.checked)
        }
        last => (fold.find_tip(last.map(|last| last.tip))?, Instant::now()),
    };
    let mut ship = |packed: Packed| {
        let (bytes, end) = (packed.span.bytes, packed.span.end.position);
        fold.upload(packed).and_then(|()| report(bytes, end))
    };
    let packed = Packer::new(catalog, &view, tip, &mut ship)?.pack(stored.position, seen_ns);
    if !matches!(packed, Err(Error::Interrupted)) {
        fold.settle()?;
    }
    // Another archiver may have got further, and a trim behind it.
    if matches!(packed, Err(Error::Corrupt { .. })) && view.may_have_lost_files(&*catalog.view()?) {
        return Err(Error::Again);
    }
    *memory = Some(Memory { url: stored.url.clone(), tip: packed?, checked });
    Ok(())
}

struct Fold<'a> {
    catalog: &'a Arc<Catalog>,
    chain: &'a Chain,
    log_id: LogId,
    stored: &'a StoredArchive,
    /// The object on its way while the next is packed: its number, its end, and the answer.
    upload: Option<(u64, u64, Reply<bool>)>,
}

impl Fold<'_> {
    /// Makes sure that the chain ends where the control file says. A prune removes the object before
    /// a fence last, so a number that it has freed is never taken for the end.
    fn find_tip(&self, remembered: Option<Tip>) -> Result<Tip> {
        let StoredArchive { sequence, position, .. } = *self.stored;
        self.adopt_next()?;
        let last = self.chain.find_label(sequence - 1)?;
        if last.is_none_or(|last| last.span.is_none())
            && let Some(&fence) = self.chain.list()?.fences.iter().find(|&&fence| fence >= sequence)
        {
            return Err(self.stop_at_fence(self.chain.label(fence)?.log_id));
        }
        let last = last.ok_or_else(|| self.chain.missing(sequence - 1))?;
        if last.log_id != self.log_id {
            return Err(self.chain.foreign(last.sequence, last.log_id));
        }
        let tip = match remembered {
            Some(tip) => tip,
            None => Tip::after(&*self.chain.last_object(sequence)?, sequence),
        };
        // A trim can pass the claim before the archive is in force.
        if tip.end.position > position
            || tip.end.position < position && position != self.stored.first_position
        {
            let cause =
                format!("the archive ends at {}, but the log's watermark is {position}", tip.end.position);
            return Err(self.chain.corrupt(last.sequence, 0..0, cause));
        }
        Ok(tip)
    }

    /// Succeeds only if the next number is free.
    fn adopt_next(&self) -> Result<()> {
        let StoredArchive { sequence, position, .. } = *self.stored;
        let object = match self.chain.find_entry(sequence)? {
            None => return Ok(()),
            Some(Entry::Fence(by)) => return Err(self.stop_at_fence(by)),
            Some(Entry::Object(object)) => object,
        };
        if object.log_id != self.log_id {
            return Err(self.chain.foreign(sequence, object.log_id));
        }
        if !(object.span.from..=object.span.start.position).contains(&position) {
            return Err(self.chain.corrupt(
                sequence,
                0..0,
                format!("the object does not go on from {position}"),
            ));
        }
        check_same_records(self.catalog, self.chain, &object)?;
        // Being refused makes a directory sync the name, which its maker may not have lived to do.
        let end = object.span.end.position;
        self.chain.wait(&self.chain.create(sequence, object.bytes))?;
        self.move_watermark(sequence, end).and(Err(Error::Again))
    }

    /// The log stops durably, and a writer in another process follows as soon as it sees that.
    fn stop_at_fence(&self, by: LogId) -> Error {
        let stored = Maintenance::begin(&self.catalog.folder).and_then(|mut maintenance| {
            maintenance.control.archiving.fenced_by = Some(by);
            maintenance.store()
        });
        self.catalog.folder.stop(Error::Fenced { by });
        // Followers in every process look again, and learn of it.
        self.catalog.folder.board.wake_all();
        stored.err().unwrap_or(Error::Fenced { by })
    }

    /// One at a time, so that the chain has no holes and the watermark is at most one object behind.
    fn upload(&mut self, Packed { sequence, span, bytes }: Packed) -> Result<()> {
        self.settle()?;
        self.upload = Some((sequence, span.end.position, self.chain.create(sequence, bytes)));
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let Some((sequence, end, reply)) = self.upload.take() else { return Ok(()) };
        if self.chain.wait(&reply)? { self.move_watermark(sequence, end) } else { Err(Error::Again) }
    }

    fn move_watermark(&self, sequence: u64, position: u64) -> Result<()> {
        let (now_ns, mut is_next) = (self.catalog.folder.disk.now_ns(), false);
        update(self.catalog, &self.stored.url, |stored| {
            is_next = stored.sequence == sequence;
            if is_next {
                (stored.sequence, stored.position, stored.last_fold_ns) =
                    (sequence + 1, position, Some(now_ns));
                stored.forget_failure();
            }
        })?;
        if is_next { Ok(()) } else { Err(Error::Again) }
    }
}
