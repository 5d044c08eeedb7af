//! Makes the last commit's blocks durable without putting them at risk.
//!
//! After a failed sync they can be readable and not on the drive, and only writing them again
//! helps. They may also be acknowledged, and writing them again could turn them to noise. So each
//! piece first goes to a scratch area, and the root says so until it is safely home.

use crc32c::crc32c;

use super::examine::Files;
use crate::Result;
use crate::core::store::control::Update;
use crate::core::store::file::{LogFile, Overlay};
use crate::core::store::folder::Folder;
use crate::format::Offset;
use crate::format::commit::Commit;
use crate::format::control::{self, State};
use crate::format::root::Patch;

/// The blocks that an interrupted recovery may have torn, as they should be.
pub fn read_patch(folder: &Folder, state: &State) -> Result<Option<Overlay>> {
    let Some(patch) = state.root.patch else { return Ok(None) };
    let mut bytes = folder.buffer(patch.bytes)?;
    folder.control.read(&mut bytes, scratch_offset(state, patch))?;
    // A rotten scratch area leaves the home blocks to speak for themselves.
    Ok((crc32c(&bytes) == patch.checksum).then_some(Overlay { offset: patch.target.0, bytes }))
}

/// Repeats the home write of a recovery that was interrupted.
pub fn finish_patch(state: &Update, files: &Files) -> Result<()> {
    let file = if state.root.patch.is_some_and(|patch| patch.in_next) { &files.next } else { &files.active };
    let (Some(file), Some(Overlay { offset, bytes })) = (file, read_patch(&state.folder, state)?) else {
        return Ok(());
    };
    // Blocks that the power cut took off the file's end were never acknowledged, and would need space.
    let room = Offset(file.metadata()?.bytes).block_start().0.saturating_sub(offset);
    write_durably(&state.folder, file, &bytes[..bytes.len().min(room as usize)], offset)
}

pub fn unproven_blocks(state: &mut Update, file: &LogFile, last: &Commit, in_next: bool) -> Result<()> {
    let mut buffer = state.folder.buffer(control::scratch(state.format).bytes)?;
    // Blocks that the file has lost stay lost, and filling them in would need space.
    let home_end = last.end_offset.min(Offset(file.metadata()?.bytes)).block_start();
    let mut target = last.proven_offset.block_start();
    while target < home_end {
        let bytes = buffer.len().min(home_end - target);
        let blocks = &mut buffer[..bytes];
        file.read(blocks, target.0)?;
        // The areas take turns, since the root still points at the last one.
        let second_area = state.root.patch.is_some_and(|patch| !patch.second_area);
        let patch = Patch { second_area, target, bytes, checksum: crc32c(blocks), in_next };
        write_durably(&state.folder, &state.file, blocks, scratch_offset(state, patch))?;
        state.root.patch = Some(patch);
        state.store()?;
        write_durably(&state.folder, file, blocks, target.0)?;
        target += bytes;
    }
    Ok(())
}

/// Records must not outlast their segment in the scratch areas, which the root no longer names.
pub fn wipe_scratch(state: &Update) -> Result<()> {
    let scratch = control::scratch(state.format);
    let zeros = state.folder.buffer(scratch.bytes)?;
    state.folder.vital(scratch.offsets.into_iter().try_for_each(|offset| state.file.write(&zeros, offset)))
}

fn scratch_offset(state: &State, patch: Patch) -> u64 {
    control::scratch(state.format).offsets[usize::from(patch.second_area)]
}

fn write_durably(folder: &Folder, file: &LogFile, blocks: &[u8], offset: u64) -> Result<()> {
    folder.vital(file.write(blocks, offset).and_then(|()| file.sync()))
}
