//! Disposing of trimmed segments.

use super::folder::Folder;
use crate::Result;
use crate::format::names;
use crate::io::disk::Access;

/// Removes the segments before `first_segment`, which the control file durably disowns.
pub fn remove_leftovers(folder: &Folder, first_segment: u64, mut keep_spare: bool) -> Result<()> {
    keep_spare &= folder.find_file(names::SPARE, Access::Read)?.is_none();
    for first in folder.list_segments()?.into_iter().take_while(|&first| first < first_segment) {
        let name = names::segment(first);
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
