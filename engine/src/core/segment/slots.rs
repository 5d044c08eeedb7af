//! Reading and writing the slots at a segment's start.

use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::format::commit::{COMMIT_SLOTS, Commit, FRAMES_START, SEAL_SLOTS, SLOT_BYTES};
use crate::format::envelope::{LaterFormat, Unreadable};
use crate::format::{LogPoint, Offset};
use crate::{LogId, Result};

/// On the stack, because mapping memory would cost a cold read a quarter as much again.
#[repr(align(4096))]
struct SlotPair([u8; 2 * SLOT_BYTES]);

/// The readable commits in the two slots from `first`, newest first, that belong to this segment.
pub fn read_pair(file: &LogFile, first: Offset, log_id: LogId, position: u64) -> Result<Vec<Commit>> {
    let SlotPair(buffer) = &mut SlotPair([0; 2 * SLOT_BYTES]);
    file.read_what_remains(buffer, first.0)?;
    decode_pair(file, buffer, first, log_id, position)
}

/// Like [`read_pair`], for the commit slots of an abandoned head. There a read error is passed on:
/// if it were a passing one, taking the other slot would drop an acknowledged commit.
pub fn read_abandoned(file: &LogFile, log_id: LogId, position: u64) -> Result<Vec<Commit>> {
    let SlotPair(buffer) = &mut SlotPair([0; 2 * SLOT_BYTES]);
    file.read(buffer, COMMIT_SLOTS.0)?;
    decode_pair(file, buffer, COMMIT_SLOTS, log_id, position)
}

fn decode_pair(
    file: &LogFile,
    buffer: &[u8],
    first: Offset,
    log_id: LogId,
    position: u64,
) -> Result<Vec<Commit>> {
    let slots = [0, SLOT_BYTES].map(|at| {
        let commit = Commit::decode(&buffer[at..at + SLOT_BYTES])?;
        let ours = commit.segment.log_id == log_id && commit.segment.start.position == position;
        let in_place = first == SEAL_SLOTS || commit.slot_offset() == first + at;
        if ours && in_place { Ok(commit) } else { Err(Unreadable::Damaged) }
    });
    if let Some(format) = LaterFormat::among(&slots) {
        return Err(file.too_new(format));
    }
    let mut commits: Vec<Commit> = slots.into_iter().flatten().collect();
    commits.sort_by_key(|commit| std::cmp::Reverse(commit.sequence));
    Ok(commits)
}

/// The last commit of a segment that no writer has open. The next segment starts at `bound`.
pub fn read_final(file: &LogFile, log_id: LogId, position: u64, bound: u64) -> Result<Commit> {
    let mut commits = read_pair(file, SEAL_SLOTS, log_id, position)?;
    if let Some(at) = commits.iter().position(|commit| commit.sealed && commit.end.position <= bound) {
        let seal = commits.swap_remove(at);
        if !seal.is_salvaged() {
            return Ok(seal);
        }
        // The commit slots that it stands in for may have been unreadable only for a while.
        let is_last = |commit: &Commit| commit.end.position == bound && commit.segment == seal.segment;
        return Ok(read_pair(file, COMMIT_SLOTS, log_id, position)?
            .into_iter()
            .find(is_last)
            .unwrap_or(seal));
    }
    commits.extend(read_pair(file, COMMIT_SLOTS, log_id, position)?);
    if let Some(at) = commits.iter().position(|commit| commit.end.position == bound) {
        return Ok(commits.swap_remove(at));
    }
    let Some(any) = commits.first().filter(|_| bound - position <= u32::MAX.into()) else {
        return Err(
            file.corrupt(position..bound, "none of its commit records is readable, or it is another log's")
        );
    };
    let end = LogPoint { position: bound, ..any.end };
    Ok(Commit::salvaged(any.segment, file.metadata()?.bytes, end))
}

/// Fills all four slots of a new segment, so that nothing from the file's last life is left in them.
/// Returns the newest commit. The caller syncs.
pub fn write_first(folder: &Folder, file: &LogFile, empty: Commit) -> Result<Commit> {
    let newest = Commit { sequence: 1, ..empty.clone() };
    let mut buffer = folder.buffer(FRAMES_START.0 as usize)?;
    fill(&mut buffer, &[&empty, &empty, &empty, &newest]);
    file.write_new(&buffer, 0)?;
    Ok(newest)
}

/// Fills all four slots of a segment that was written in one go. The caller syncs.
pub fn write_only_seal(file: &LogFile, last: Commit) -> Result<()> {
    let seal = Commit { sealed: true, ..last.proven() };
    let SlotPair(buffer) = &mut SlotPair([0; 2 * SLOT_BYTES]);
    fill(buffer, &[&seal, &seal]);
    [SEAL_SLOTS, COMMIT_SLOTS].into_iter().try_for_each(|pair| file.write_new(buffer, pair.0))
}

/// Closes a segment for good, and gives back its unused space.
///
/// The seal is believed only once the control file has moved on, and the commit slots are not
/// touched. So both copies can go in one write, and a crash here costs nothing.
pub fn seal(folder: &Folder, file: &LogFile, last: Commit) -> Result<Commit> {
    let seal = Commit { sealed: true, ..last.proven() };
    let mut buffer = folder.buffer(2 * SLOT_BYTES)?;
    fill(&mut buffer, &[&seal, &seal]);
    folder.vital(file.write(&buffer, SEAL_SLOTS.0))?;
    folder.vital(file.shrink(seal.end_offset.block_start().0))?;
    folder.vital(file.sync())?;
    Ok(seal)
}

fn fill(buffer: &mut [u8], commits: &[&Commit]) {
    for (slot, commit) in buffer.chunks_mut(SLOT_BYTES).zip(commits) {
        let mut image = Vec::new();
        commit.encode(&mut image);
        slot[..image.len()].copy_from_slice(&image);
    }
}
