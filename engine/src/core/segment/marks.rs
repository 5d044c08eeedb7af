//! Collecting the changes to marks that a segment has and the control file may not.

use std::ops::Range;

use super::Segment;
use super::window::Window;
use crate::Result;
use crate::format::Offset;
use crate::format::frame::Kind;
use crate::format::marks::{self, Marks};

impl Segment {
    /// Raises `table` along the chain of marks frames from offset `from` on. False if damage has broken the chain.
    ///
    /// A block that the drive cannot read counts as damage, in recovery too. Unlike a commit taken for
    /// torn, lost marks are never silent, and failing instead would keep the log from ever opening.
    pub fn merge_marks(&self, from: Offset, table: &mut Marks) -> Result<bool> {
        let mut window = Window::new(false);
        let mut next = self.commit.marks_offset;
        for _ in 0..marks::MAX_CHAIN {
            let Some(at) = next.filter(|&at| at >= from) else { return Ok(true) };
            let Some((link, entries)) = self.body(&mut window, at, Kind::Marks)?.and_then(marks::split_link)
            else {
                return Ok(false);
            };
            if table.merge_encoded(entries).is_none() {
                return Ok(false);
            }
            next = link;
        }
        Ok(next.is_none())
    }

    /// Like `merge_marks`, for the frames in `bytes`. The chain leads back only from the commit's end, so
    /// this goes through them all.
    pub fn scan_marks(&self, bytes: Range<Offset>, table: &mut Marks) -> Result<bool> {
        let (mut window, mut at) = (Window::new(false), bytes.start);
        while at < bytes.end {
            let Some((header, _)) = self.header(&mut window, at)? else { return Ok(false) };
            if header.kind == Kind::Marks {
                let body = self.body(&mut window, at, Kind::Marks)?.and_then(marks::split_link);
                if body.and_then(|(_, entries)| table.merge_encoded(entries)).is_none() {
                    return Ok(false);
                }
            }
            at += header.frame_bytes();
        }
        Ok(true)
    }
}
