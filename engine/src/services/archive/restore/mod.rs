//! Making a new log from a chain, and taking the chain over.

mod consumers;
mod download;
mod end;
mod plan;
pub mod request;

use std::ops::Range;
use std::sync::Arc;

use self::download::Download;
use self::end::End;
use self::plan::Plan;
use self::request::{Restore, RestoreReport, RestoreTo};
use super::carry::ids;
use super::target::Target;
use crate::core::upkeep::create::NewLog;
use crate::format::archiving::StoredArchive;
use crate::format::carried::Carried;
use crate::io::wait::uninterrupted;
use crate::services::archive::chain::Chain;
use crate::services::pace::Pace;
use crate::{Error, LogId, Origin, Result};

pub fn restore(
    chain: &Arc<Chain>,
    target: &Target,
    request: Restore,
    pace: Pace<'_>,
) -> Result<RestoreReport> {
    with_plan(chain, request, target.disk().now_ns(), |mut plan, expected_end| {
        let log_id = NewLog::empty(target.disk()).settings.log_id;
        let mut download = Download::new(chain, target.disk(), log_id, plan.start()?, end_of(&plan));
        download.take_all(expected_end, pace)?;
        if request.to != RestoreTo::TakeOver {
            return finish(target, plan, download);
        }
        // The old owner is stopped only now, when all but its last few objects are known to restore.
        // An interrupt from here on would leave no owner at all.
        uninterrupted(|| {
            plan.sequences.end = chain.fence(plan.sequences.end, log_id, target.disk().now_ns())?;
            if chain.list()?.sequences.start > plan.sequences.end {
                return Err(overtaken(chain));
            }
            download.fetcher.sequences.end = plan.sequences.end;
            download.take_all(expected_end, &mut |_| Ok(()))?;
            plan.follow(download.origin.and_then(|(_, carried)| carried.bookmarks))?;
            // Those last objects can bring a hold on records that were left out.
            if plan.first_wanted().0 < download.start.position {
                download = Download::new(chain, target.disk(), log_id, plan.start()?, end_of(&plan));
                target.clear();
                download.take_all(expected_end, &mut |_| Ok(()))?;
            }
            finish(target, plan, download)
        })
    })
}

/// The report of [`restore`], from the objects in which it would start and end.
pub fn rehearse(chain: &Arc<Chain>, request: Restore, now_ns: i64) -> Result<RestoreReport> {
    with_plan(chain, request, now_ns, |mut plan, _| {
        let (start, mut end) = (plan.start()?, end_of(&plan));
        let oldest = plan.oldest()?;
        let from = start.position.max(oldest.map_or(0, |oldest| oldest.start.position));
        let first = plan.first_object(|extent| extent.end.position <= from)?;
        let earliest_position = start.position.max(first.extent.start.position);
        let last = plan.first_object(|extent| end.lies_after(extent))?;
        let next_position = end.within(&last, (last.sequence <= first.sequence).then_some(start.position))?;
        if !end.is_reached {
            end.check_reach(next_position, end.complete_ns.max(Some(last.extent.end.arrival_ns)))?;
        }
        let (settings, carried) = (last.preamble.settings, last.preamble.carried);
        let missing_ids = match carried.ids.zip(oldest).filter(|_| !start.skips_objects) {
            Some((origin, oldest)) => {
                ids::before(chain, origin, oldest.start, settings.id_window_at(now_ns), &mut |_| Ok(()))?
            }
            None => None,
        };
        Ok(RestoreReport {
            marks_lost: next_position < last.extent.marks_known_from,
            ids_lost: missing_ids.is_some(),
            retention_paused: settings.retention.is_some(),
            ..settle(&mut plan, (last.log_id, carried), earliest_position.min(next_position)..next_position)
        })
    })
}

/// Tells `work` where the chain ends, if its last label says so.
fn with_plan<'a>(
    chain: &'a Chain,
    request: Restore,
    now_ns: i64,
    work: impl FnOnce(Plan<'a>, u64) -> Result<RestoreReport>,
) -> Result<RestoreReport> {
    let listing = chain.list_existing()?;
    if listing.has_expired() {
        return Err(chain.expired(listing.sequences.start, 0..0));
    }
    let run = || {
        let sequences = listing.sequences.clone();
        let last = chain.first_extent(sequences.end - 1..sequences.end)?.map(|(_, extent)| extent);
        let plan = Plan::new(chain, sequences, request, now_ns)?;
        // A long download should not come before a refusal that the last label can give.
        if let Some(last) = last.filter(|last| last.complete_ns.is_some()) {
            end_of(&plan).check_reach(last.end.position, last.complete_ns.max(Some(last.end.arrival_ns)))?;
        }
        work(plan, last.map_or(0, |last| last.end.position))
    };
    match run() {
        Err(error) if chain.is_prunes_work(&error, &listing)? => Err(overtaken(chain)),
        result => result,
    }
}

fn overtaken(chain: &Chain) -> Error {
    chain.failed("a prune has overtaken this restore; run it again")
}

fn end_of<'a>(plan: &Plan<'a>) -> End<'a> {
    let (chain, to, now_ns) = (plan.chain, plan.request.to, plan.now_ns);
    End { chain, to, sequences_end: plan.sequences.end, now_ns, complete_ns: None, is_reached: false }
}

fn finish(target: &Target, mut plan: Plan<'_>, download: Download<'_>) -> Result<RestoreReport> {
    let origin = download.origin.ok_or_else(|| plan.chain.missing(plan.sequences.start))?;
    let leaves_out_records = download.start.position > 0;
    let mut built = download.finish()?;
    let NewLog { settings, root, .. } = &mut built.log;
    let mut positions = settings.earliest_position..root.end.position;
    let report = RestoreReport {
        id: settings.log_id,
        marks_lost: root.mark_losses > 0,
        ids_lost: root.ids.as_ref().is_some_and(|ids| ids.missing.is_some()),
        retention_paused: settings.retention.is_some(),
        ..settle(&mut plan, origin, positions.clone())
    };
    settings.archiving.origin =
        Some(Origin { id: report.origin_id, position: positions.end, restored_ns: target.disk().now_ns() });
    if leaves_out_records && let Some(oldest) = plan.oldest()? {
        positions.start = positions.start.min(oldest.start.position);
    }
    consumers::create_all(target.disk(), &built, &plan.bookmarks)?;
    let mut log = built.log;
    target.finish(&built.segments, |home| {
        let archive = || StoredArchive::new(plan.chain.url(), home, positions, plan.sequences.end + 1);
        log.settings.archiving.current = (plan.request.to == RestoreTo::TakeOver).then(archive);
        log
    })?;
    Ok(report)
}

/// Fits the bookmarks to a log with these positions, and reports on them.
fn settle(plan: &mut Plan<'_>, origin: (LogId, Carried), positions: Range<u64>) -> RestoreReport {
    let end = plan.pointer.map_or(0, |pointer| pointer.end).min(positions.end);
    let mut report = RestoreReport {
        id: LogId([0; 16]),
        origin_id: origin.0,
        earliest_position: positions.start,
        next_position: positions.end,
        marks_lost: false,
        ids_lost: false,
        retention_paused: false,
        retained_position: origin.1.retained_from,
        consumers: plan.bookmarks.len() as u64,
        moved_back: Vec::new(),
        left_behind: Vec::new(),
        held_by: plan.held_by(positions.start),
    };
    for bookmark in &mut plan.bookmarks {
        report.moved_back.extend(bookmark.move_back_to(end).then(|| bookmark.name.clone()));
        report.left_behind.extend((bookmark.floor() < positions.start).then(|| bookmark.name.clone()));
    }
    report
}
