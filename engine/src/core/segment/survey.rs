//! Verifying every frame of a segment, and carrying on past the damaged ones.

use std::ops::Range;

use super::Segment;
use super::window::Window;
use crate::format::Offset;
use crate::format::frame::Frame;
use crate::{Error, Result};

/// One frame, or the stretch between a damaged header and the next good one.
pub struct Stretch {
    pub bytes: Range<Offset>,
    pub positions: Range<u64>,
    pub is_intact: bool,
}

/// Hears now and then how many bytes a search for the next header has passed, and may end it.
pub type Searching<'a> = &'a mut dyn FnMut(usize) -> Result<()>;

impl Segment {
    /// What lies at `at`, where a frame should start at `position`.
    pub fn survey(
        &self,
        window: &mut Window,
        at: Offset,
        position: u64,
        searching: Searching<'_>,
    ) -> Result<Stretch> {
        let (end, is_intact) = match self.header(window, at)? {
            Some((header, binding)) if header.position == position => {
                let body = binding.verify(window.get(self, at, header.frame_bytes())?);
                let is_intact = body.is_some_and(|body| Frame { header, body }.lengths_add_up());
                ((at + header.frame_bytes(), header.next_position()), is_intact)
            }
            _ => (self.next_header(window, at, position, searching)?, false),
        };
        Ok(Stretch { bytes: at..end.0, positions: position..end.1, is_intact })
    }

    /// Whether every frame from `at`, which is at `position`, to the commit's end is intact.
    pub fn verifies_from(&self, window: &mut Window, mut at: Offset, mut position: u64) -> Result<bool> {
        while at < self.commit.end_offset {
            // Looking for the next frame would be wasted here.
            if self.header(window, at)?.is_none() {
                return Ok(false);
            }
            let stretch = self.survey(window, at, position, &mut |_| Ok(()))?;
            if !stretch.is_intact {
                return Ok(false);
            }
            (at, position) = (stretch.bytes.end, stretch.positions.end);
        }
        Ok(position == self.commit.end.position)
    }

    /// The offset and position of the first good header after a bad one, or else of the commit's end.
    pub fn next_header(
        &self,
        window: &mut Window,
        damaged_at: Offset,
        position: u64,
        searching: Searching<'_>,
    ) -> Result<(Offset, u64)> {
        let commit = &*self.commit;
        let file_end = Offset(self.file.metadata()?.bytes);
        let mut at = damaged_at + 1;
        while at < commit.end_offset {
            if at >= file_end {
                at = at.max(commit.end_offset.block_start());
            }
            if at == at.block_start() {
                searching(at - damaged_at)?;
            }
            match self.header(window, at)? {
                Some((header, _)) if header.position >= position => return Ok((at, header.position)),
                _ => at += 1,
            }
        }
        Ok((commit.end_offset, commit.end.position))
    }

    /// The error for a damaged frame at `at` that `window` has just met.
    #[cold]
    pub fn damage(&self, window: &Window, at: Offset, positions: Range<u64>) -> Error {
        let home_end = self.commit.end_offset.block_start().0;
        let cause = match (window.unreadable, self.file.metadata()) {
            (Some(block), _) if block >= at.block_start() => {
                format!("the drive cannot read the block at byte {}", block.0)
            }
            (_, Ok(metadata)) if metadata.bytes < home_end => {
                format!(
                    "it has {} of its {home_end} bytes, and no intact frame at byte {}",
                    metadata.bytes, at.0
                )
            }
            _ => format!("the frame at byte {} fails its checksum", at.0),
        };
        self.file.corrupt(positions, cause)
    }
}
