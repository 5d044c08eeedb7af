//! Putting a compressed copy in its segment's place.

use crate::Result;
use crate::core::segment::Segment;
use crate::core::store::folder::Folder;
use crate::core::store::locks::{Held, PATIENCE, Waiting};
use crate::format::names;
use crate::io::disk::{Access, Lock};
use crate::io::wait::GoOn;

/// False if the segment has been trimmed or repaired since `original` was opened. The caller removes the old file.
pub fn replace(folder: &Folder, original: &Segment, go_on: GoOn<'_>) -> Result<bool> {
    let (seal, name) = (&*original.commit, names::segment(original.commit.segment.start.position));
    // A trim decides under this lock, and a repair renames under it. Nothing is synced while it is held here.
    let mut waiting = Waiting::new(Some(PATIENCE));
    let lock = loop {
        match Held::try_take(folder, Lock::Change)? {
            Ok(lock) => break lock,
            // Closing must not wait for maintenance that is stuck.
            Err(blocker) => go_on().and_then(|()| waiting.pause(&blocker.file, blocker.lock))?,
        }
    };
    folder.check_running()?;
    let settings = folder.read_newest_settings()?;
    let is_kept = settings.first_segment <= seal.segment.start.position
        && settings.earliest_position < seal.end.position;
    // The original is still open, so no other file can have its identity.
    let named = folder.find_file(&name, Access::Read)?.map(|file| file.metadata()).transpose()?;
    if !is_kept || named.map(|named| named.identity) != Some(original.file.metadata()?.identity) {
        return Ok(false);
    }
    // Without a journal, a power cut can keep the end of the old file and lose the change to the name. With a second
    // name, the old file stays whole until the change is durable. A file system without hard links has to do without.
    folder.link(&name, names::REPLACED)?;
    let is_replaced = folder.rename(names::COMPRESSING, &name)?;
    drop(lock);
    Ok(is_replaced)
}
