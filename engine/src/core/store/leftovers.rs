//! Disposing of trimmed segments, and of what a compression has left.

use super::folder::Folder;
use super::locks::Held;
use crate::Result;
use crate::format::names;
use crate::format::root::Root;
use crate::io::disk::{Access, Lock};

/// Removes the segments before `first_segment`, which the control file durably disowns. `segments` are the
/// first positions of the files in the folder, in order. With `keep_spare`, one file stays to be used again.
pub fn remove_leftovers(
    folder: &Folder,
    root: &Root,
    segments: &[u64],
    first_segment: u64,
    mut keep_spare: bool,
) -> Result<()> {
    keep_spare &= folder.find_file(names::SPARE, Access::Read)?.is_none();
    for &first in segments.iter().take_while(|&&first| first < first_segment) {
        let name = names::segment(first);
        root.unnamed_nonce(first).into_iter().try_for_each(|nonce| folder.remove(&names::prepared(nonce)))?;
        if keep_spare && is_reusable(folder, &name)? && folder.rename(&name, names::SPARE).unwrap_or(false) {
            keep_spare = false;
        } else {
            folder.remove(&name)?;
        }
    }
    Ok(())
}

/// A file with a second name is somebody's backup.
fn is_reusable(folder: &Folder, name: &str) -> Result<bool> {
    folder.find_file(name, Access::Read)?.map_or(Ok(false), |file| Ok(file.metadata()?.links == 1))
}

/// Removes the files that a compression works with. The caller has the right to compress.
pub fn clear_compression(folder: &Folder) -> Result<()> {
    if folder.length(names::REPLACED)?.is_some() {
        // Until this sync, a power cut can give the segment's name back to that file.
        folder.sync().and_then(|()| folder.remove(names::REPLACED))?;
    }
    folder.length(names::COMPRESSING)?.map_or(Ok(()), |_| folder.remove(names::COMPRESSING))
}

/// Like [`clear_compression`], if `names` has such a file and no compression is running.
pub fn clear_abandoned_compression(folder: &Folder, names: &[String]) -> Result<()> {
    if names.iter().any(|name| name == names::COMPRESSING || name == names::REPLACED)
        && let Ok(_lock) = Held::try_take(folder, Lock::Compress)?
    {
        clear_compression(folder)?;
    }
    Ok(())
}
