//! Recovery after an unclean stop: find the head's last whole commit, make it durable again, and
//! seal the segment there. It needs no free space, and a crash at any step only makes it start over.

pub mod examine;
pub mod rewrite;
mod verdict;

use std::sync::Arc;

use self::examine::examine;
use crate::Result;
use crate::core::segment::{Segment, slots};
use crate::core::store::locks;
use crate::core::store::maintenance::Maintenance;
use crate::format::commit::Commit;
use crate::format::control::Head;
use crate::format::names;
use crate::io::disk::{Access, Lock};

/// Recovers the log if a writer left it open and is gone.
pub fn recover_if_abandoned(maintenance: &mut Maintenance<'_>) -> Result<()> {
    match maintenance.control.head {
        Some(head) if head.open && maintenance.folder.live_writer()?.is_none() => recover(maintenance, head),
        _ => Ok(()),
    }
}

/// Seals the head, which no writer has.
pub fn recover(maintenance: &mut Maintenance<'_>, head: Head) -> Result<()> {
    let folder = maintenance.folder;
    let name = names::segment(head.segment.start.position);
    let file = folder.find_file(&name, Access::Write)?;
    if let Some(file) = &file {
        // A killed writer's queued writes can still land. They hold this lock until they have.
        locks::acquire(file, Lock::InFlight)?;
        rewrite::finish_patch(maintenance, file)?;
    }
    let findings = examine(&maintenance.control, head, file.as_ref())?;
    let mut marks_complete = findings.is_certain || !head.open;
    let last = match file {
        Some(file) => {
            rewrite::unproven_blocks(maintenance, &file, &findings.last)?;
            let segment = Segment { file: file.clone(), commit: Arc::new(findings.last.clone()) };
            marks_complete &= segment.merge_marks(head.marks_from, &mut maintenance.control.marks)?;
            slots::seal(folder, &file, findings.last)?
        }
        None => findings.last,
    };
    maintenance.control.marks_lost |= !marks_complete;
    let has_used_scratch = maintenance.control.patch.is_some();
    retire(maintenance, &last)?;
    if has_used_scratch {
        rewrite::wipe_scratch(maintenance)?;
    }
    // Followers may have records to read that the writer did not live to announce.
    folder.vital(maintenance.live.publish(&[]))
}

/// Makes the control file move past the head, whose seal `last` is durable.
pub fn retire(maintenance: &mut Maintenance<'_>, last: &Commit) -> Result<()> {
    maintenance.control.retire_head(last);
    maintenance.store()?;
    // It may have been trimmed already, or be empty, and then the next segment wants its name.
    if !last.has_records() || maintenance.control.first_segment >= last.end.position {
        maintenance.folder.remove(&names::segment(last.segment.start.position))?;
    }
    Ok(())
}
