//! Turning a log of format 1 into one of format 2, in place. No segment is rewritten, and no space is needed.

use std::time::Duration;

use super::Upkeep;
use super::create::write_root;
use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::core::store::locks::{self, PATIENCE};
use crate::format::envelope::Format;
use crate::format::root::{Root, StoredMarks};
use crate::format::{control, names};
use crate::io::disk::{Access, Lock};
use crate::{Error, Result};

/// Upgrades a log whose segments are all sealed. The caller has the writer's lock too.
///
/// The root and the marks go to places that format 1 does not use at rest. The upgrade takes effect when the
/// settings are stored in format 2, and from their first copy on firmlog 0.1 refuses the log.
pub fn upgrade(upkeep: Upkeep) -> Result<()> {
    let mut state = upkeep.state;
    let folder = state.folder.clone();
    assert!(state.root.active.is_none() && state.root.patch.is_none());
    let StoredMarks::Inline(table) = &state.root.marks else { panic!("format 1 keeps its marks inline") };
    // The scratch areas of format 1 may hold old records.
    let scratch = control::scratch(Format::One);
    let zeros = folder.buffer(2 * scratch.bytes)?;
    let mut root = Root { marks: StoredMarks::default(), ..state.root.clone() };
    let write = |root| {
        state.file.write(&zeros, scratch.offsets[0])?;
        write_root(&*folder.disk, &state.file, state.settings.log_id, root, table)?;
        state.file.sync()
    };
    folder.vital(write(&mut root))?;
    (state.format, state.root) = (Format::Two, root);
    state.store()
}

/// Keeps firmlog 0.1's repairs and archivers out while the returned file lives.
pub fn exclude_0_1(folder: &Folder, patience: Option<Duration>) -> Result<LogFile> {
    let control = folder.open_file(names::CONTROL, Access::Write)?;
    locks::acquire(&control, Lock::Repair, PATIENCE)?;
    // An archiver of this version goes on through the upgrade. It shows its sign in both places.
    if folder.live.holder(&*folder.disk, Lock::Archiver)?.is_none() {
        locks::acquire(&control, Lock::Archiver, patience.unwrap_or(PATIENCE)).map_err(
            |error| match error {
                Error::Locked { path, holder, pid } => {
                    let holder = format!(
                        "{holder} that runs firmlog 0.1, which could not go on once the log is upgraded"
                    );
                    Error::Locked { path, holder, pid }
                }
                error => error,
            },
        )?;
    }
    Ok(control)
}
