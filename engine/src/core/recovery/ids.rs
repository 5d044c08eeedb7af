//! Collecting the ids that a segment has and the index does not.

use super::examine::Found;
use crate::Result;
use crate::core::segment::scanner::{Check, Content, Scanner};
use crate::core::segment::window::Window;
use crate::core::upkeep::Upkeep;
use crate::format::frame::Header;
use crate::format::ids::{IdEntry, Missing};

/// The entries for the batches in `found` that are not stored, oldest first. If damage hides some, that goes on record.
pub fn unstored_ids(upkeep: &mut Upkeep, found: &Found) -> Result<Vec<IdEntry>> {
    let Some(ids) = &upkeep.state.root.ids else { return Ok(Vec::new()) };
    let (secret, last) = (ids.secret, &found.last);
    let now_ns = upkeep.state.folder.disk.now_ns();
    let newest_ns = now_ns.max(last.end.arrival_ns);
    let from = ids.stored_before.max(last.segment.start.position);

    let (mut entries, mut unread, mut missing) = (Vec::new(), from..last.end.position, None);
    let mut note_loss = |positions| missing = Some(Missing { positions, newest_ns }.and(missing.take()));
    if let Some(segment) = found.segment().filter(|_| !unread.is_empty()) {
        let mut window = Window::new(upkeep.state.folder.disk.allows_threads());
        let mut scanner = Scanner::near(&segment, &mut window, from)?;
        let check = |header: &Header| {
            if header.has_id && header.next_position() > from { Check::Everything } else { Check::Skip }
        };
        while scanner.at < last.end_offset {
            let stretch = scanner.step_or_search(&segment, &mut window, check, &mut |_| Ok(()))?;
            entries.extend(stretch.frame(&window).and_then(|frame| secret.entry_in(&frame, now_ns)));
            let positions = stretch.positions.start.max(from)..stretch.positions.end;
            if matches!(stretch.content, Content::Damaged) && !positions.is_empty() {
                note_loss(positions);
            }
        }
        unread.start = scanner.position;
    }
    if !unread.is_empty() {
        note_loss(unread);
    }
    missing.into_iter().for_each(|missing| upkeep.note_lost_ids(missing));
    Ok(entries)
}
