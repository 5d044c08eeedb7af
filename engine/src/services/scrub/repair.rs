//! Turning damage into an explicit gap, so that readers and trims can get past it.

use std::ops::Range;
use std::path::PathBuf;

use super::inspect::{Finding, Inspection};
use crate::core::read::views::Views;
use crate::core::recovery;
use crate::core::segment::blocks::Blocks;
use crate::core::segment::slots;
use crate::core::store::control::Update;
use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::format::commit::{FRAMES_START, SEAL_SLOTS};
use crate::format::envelope::{self, Format, Magic};
use crate::format::ranges::Ranges;
use crate::format::{Offset, names};
use crate::io::disk::{Access, Caching};
use crate::{Error, Result, limits};

const MAGIC: &Magic = b"firmlogD";
const COPY_BYTES: usize = 1 << 20;

/// What [`Log::accept_loss`](crate::Log::accept_loss) did, or would do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepairReport {
    /// The new gaps: those of the given positions that cannot be read.
    pub gaps: Vec<Range<u64>>,
    /// The files in the log's folder that keep the damaged bytes. firmlog never removes them.
    pub kept: Vec<PathBuf>,
    /// Changes to marks had been lost too, and the older values now count.
    pub accepted_older_marks: bool,
    /// Ids had been lost too, and a retry under one of those now counts as new.
    pub accepted_lost_ids: bool,
}

pub(crate) fn accept_loss(views: &Views, positions: Range<u64>, dry_run: bool) -> Result<RepairReport> {
    // A closed segment that has lost its commit slots gets sound seals, as it would from the next writer.
    if !dry_run {
        recovery::seal_closed(&views.folder, |found| !found.is_certain)?;
    }
    let view = views.view()?;
    if positions.end > view.next_position {
        return Err(Error::beyond_end(positions.end, view.next_position));
    }
    let Inspection { findings, places, mut damaged, .. } =
        Inspection::run(views, positions.clone(), &mut |_| Ok(()))?;
    damaged.remove(&(0..positions.start));
    damaged.remove(&(positions.end..u64::MAX));
    let gaps = damaged.as_slice().to_vec();
    let mut report = RepairReport {
        gaps,
        kept: Vec::new(),
        accepted_older_marks: view.state().has_lost_marks(),
        accepted_lost_ids: view.missing_ids().is_some(),
    };
    if report.gaps.is_empty() && !report.accepted_older_marks && !report.accepted_lost_ids {
        // Marks that a live writer still has are not lost, and this error says how to get them back.
        views.with_view(|view| view.marks().map(drop))?;
        return Err(Error::InvalidArgument(format!(
            "there is no loss to accept in positions {positions:?}; a scrub lists the damaged ones"
        )));
    }
    with_gaps(view.settings().gaps.clone(), &report.gaps)?;
    // Beyond this there would be no finding, and so no bytes kept aside.
    Error::check_limit("the number of damaged places in one repair", places, limits::GAPS)?;
    if dry_run {
        return Ok(report);
    }

    let folder = &*views.folder;
    for finding in findings.iter().filter(|finding| finding.overlaps(&damaged)) {
        report.kept.extend(keep_aside(folder, finding)?);
    }
    folder.sync()?;
    let mut update = Update::of_settings(&views.folder)?;
    let mark_losses = update.root.mark_losses;
    let settings = &mut update.settings;
    settings.gaps = with_gaps(settings.gaps.clone(), &report.gaps)?;
    if report.accepted_older_marks {
        settings.resolved_mark_losses = mark_losses;
    }
    if let Some(ids) = view.root().ids.as_ref().filter(|_| report.accepted_lost_ids) {
        settings.id_repairs.accepted_losses = ids.losses;
    }
    settings.tidy_ranges();
    update.store()?;
    Ok(report)
}

fn with_gaps(mut gaps: Ranges, new: &[Range<u64>]) -> Result<Ranges> {
    new.iter().for_each(|gap| gaps.insert(gap.clone()));
    Error::check_limit("the number of gaps", gaps.as_slice().len(), limits::GAPS)?;
    Ok(gaps)
}

/// Copies the slots and the blocks of a finding to a file that no trim removes. `None` if its file is missing.
pub(crate) fn keep_aside(folder: &Folder, finding: &Finding) -> Result<Option<PathBuf>> {
    let Some(first_position) = finding.segment else { return Ok(None) };
    let state = folder.read_state()?;
    let nonce = state.root.unnamed_nonce(first_position);
    let Some(source) = folder.find_segment(first_position, nonce, Access::Read)? else {
        return Ok(None);
    };
    let file_bytes = source.metadata()?.bytes;
    let mut bytes = Offset(finding.bytes.start).max(FRAMES_START)..Offset(finding.bytes.end);
    let seals = slots::read_commits(&source, SEAL_SLOTS, state.settings.log_id, first_position)?;
    if let Some(blocks) = seals.first().and_then(|seal| Blocks::of(&source, seal)) {
        bytes = blocks.stored_range(bytes)?;
    }
    let start = bytes.start.block_start().max(FRAMES_START);
    let end = bytes.end.min(Offset(file_bytes)).block_end().max(start);

    let mut header = Vec::new();
    let fields = [first_position, start.0, finding.positions.start, finding.positions.end];
    envelope::wrap(MAGIC, Format::One, &mut header, |body| {
        body.extend(fields.into_iter().flat_map(u64::to_le_bytes))
    });
    let aside = LogFile::open(
        &*folder.disk,
        &names::kept_aside(&finding.positions),
        Access::Create,
        Caching::Cached,
    )?;
    aside.allocate((header.len() + (end - start)) as u64 + FRAMES_START.0)?;
    aside.write_new(&header, 0)?;
    let (mut buffer, mut written) = (folder.buffer(COPY_BYTES)?, header.len());
    // The slots have the segment's last partial block, and the salt of its checksums.
    for part in [0..FRAMES_START.0, start.0..end.0] {
        for at in part.clone().step_by(COPY_BYTES) {
            let blocks = &mut buffer[..COPY_BYTES.min((part.end - at) as usize)];
            source.read_what_remains(blocks, at)?;
            aside.write_new(blocks, written as u64)?;
            written += blocks.len();
        }
    }
    folder.vital(aside.sync())?;
    Ok(Some(aside.path))
}
