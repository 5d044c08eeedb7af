//! Makes the last commit's blocks durable without putting them at risk.
//!
//! After a failed sync they can be readable and not on the drive, and only writing them again
//! helps. They may also be acknowledged, and writing them again could turn them to noise. So each
//! piece first goes to a scratch area, and the control file says so until it is safely home.

use crc32c::crc32c;

use crate::Result;
use crate::core::store::file::{LogFile, Overlay};
use crate::core::store::folder::Folder;
use crate::core::store::maintenance::Maintenance;
use crate::format::Offset;
use crate::format::commit::Commit;
use crate::format::control::{Control, FILE_BYTES, Patch, SCRATCH_BYTES};
use crate::format::names;
use crate::io::disk::Access;

/// The blocks that an interrupted recovery may have torn, as they should be.
pub fn read_patch(folder: &Folder, control: &Control) -> Result<Option<Overlay>> {
    let Some(patch) = control.patch else { return Ok(None) };
    let mut bytes = folder.buffer(patch.bytes)?;
    folder.open_file(names::CONTROL, Access::Read)?.read(&mut bytes, patch.scratch_offset())?;
    // A rotten scratch area leaves the home blocks to speak for themselves.
    Ok((crc32c(&bytes) == patch.checksum).then_some(Overlay { offset: patch.target.0, bytes }))
}

/// Repeats the home write of a recovery that was interrupted.
pub fn finish_patch(maintenance: &Maintenance<'_>, segment: &LogFile) -> Result<()> {
    let Some(Overlay { offset, bytes }) = read_patch(maintenance.folder, &maintenance.control)? else {
        return Ok(());
    };
    // Blocks that the power cut took off the file's end were never acknowledged, and would need space.
    let room = Offset(segment.metadata()?.bytes).block_start().0.saturating_sub(offset);
    write_durably(maintenance, segment, &bytes[..bytes.len().min(room as usize)], offset)
}

pub fn unproven_blocks(maintenance: &mut Maintenance<'_>, segment: &LogFile, last: &Commit) -> Result<()> {
    let mut buffer = maintenance.folder.buffer(SCRATCH_BYTES)?;
    let (mut target, home_end) = (last.proven_offset.block_start(), last.end_offset.block_start());
    // Blocks that the file has lost stay lost, and filling them in would need space.
    let home_end = home_end.min(Offset(segment.metadata()?.bytes).block_start());
    while target < home_end {
        let blocks = &mut buffer[..SCRATCH_BYTES.min(home_end - target)];
        segment.read(blocks, target.0)?;
        // The areas take turns, since the control file still points at the last one.
        let second_area = maintenance.control.patch.is_some_and(|patch| !patch.second_area);
        let patch = Patch { second_area, target, bytes: blocks.len(), checksum: crc32c(blocks) };
        write_durably(maintenance, &maintenance.file, blocks, patch.scratch_offset())?;
        maintenance.control.patch = Some(patch);
        maintenance.store()?;
        write_durably(maintenance, segment, blocks, target.0)?;
        target += blocks.len();
    }
    Ok(())
}

/// Records must not outlast their segment in the scratch areas, which the control file no longer names.
pub fn wipe_scratch(maintenance: &Maintenance<'_>) -> Result<()> {
    let zeros = maintenance.folder.buffer(2 * SCRATCH_BYTES)?;
    maintenance.folder.vital(maintenance.file.write(&zeros, (FILE_BYTES - zeros.len()) as u64))
}

fn write_durably(maintenance: &Maintenance<'_>, file: &LogFile, blocks: &[u8], offset: u64) -> Result<()> {
    maintenance.folder.vital(file.write(blocks, offset).and_then(|()| file.sync()))
}
