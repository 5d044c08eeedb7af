//! Gathers the evidence about a head that no writer has. It only reads: two slots and one commit.

use std::sync::Arc;

use super::verdict::{Evidence, Verdict, judge};
use crate::Result;
use crate::core::segment::window::Window;
use crate::core::segment::{Segment, slots};
use crate::core::store::file::LogFile;
use crate::format::LogPoint;
use crate::format::commit::{COMMIT_SLOTS, Commit, FRAMES_START};
use crate::format::control::{Control, Head};

pub struct Findings {
    /// The commit that stands.
    pub last: Commit,
    /// The commit that `last` vouches for, where `last` is unproven and that one is readable.
    pub before_last: Option<Commit>,
    /// False if damage hides the segment's real end, and `last` only bounds it.
    pub is_certain: bool,
}

/// The head's readable commits, newest first.
pub fn last_commits(head: Head, file: &LogFile) -> Result<Vec<Commit>> {
    let segment = head.segment;
    let mut commits = match head.open {
        true => slots::read_abandoned(file, segment.log_id, segment.start.position)?,
        false => slots::read_pair(file, COMMIT_SLOTS, segment.log_id, segment.start.position)?,
    };
    commits.retain(|commit| commit.segment == segment);
    Ok(commits)
}

pub fn examine(control: &Control, head: Head, file: Option<&LogFile>) -> Result<Findings> {
    let Some(file) = file else { return Ok(salvage(control, head, 0)) };
    let file_bytes = file.metadata()?.bytes;
    if file_bytes < FRAMES_START.0 {
        // No crash cuts into the slots, and the one that is left may be the older.
        return Ok(salvage(control, head, file_bytes));
    }
    let mut commits = last_commits(head, file)?.into_iter();
    // A commit from before what the control file knows to be durable is not the last, whatever became of that one.
    let reaches = |commit: &Commit| commit.end.position >= control.known_end();
    let newest = commits.next().filter(reaches);
    let predecessor = commits
        .next()
        .filter(|older| reaches(older) && newest.as_ref().is_some_and(|newest| newest.follows(older)));
    let evidence = Evidence {
        newest: newest.is_some(),
        predecessor: predecessor.is_some(),
        newest_is_whole: newest
            .as_ref()
            .map_or(Ok(false), |newest| is_whole(file, newest, predecessor.as_ref()))?,
        shortened: newest.as_ref().is_some_and(|newest| file_bytes < newest.proven_offset.block_start().0),
    };
    let (last, before_last) = match judge(evidence) {
        Verdict::Newest => (newest, predecessor),
        Verdict::Predecessor => (predecessor.map(Commit::proven), None),
        Verdict::Unknown => (None, None),
    };
    Ok(match last {
        Some(last) => {
            Findings { before_last: before_last.filter(|_| !last.is_proven()), last, is_certain: true }
        }
        None => salvage(control, head, file_bytes),
    })
}

fn is_whole(file: &LogFile, newest: &Commit, predecessor: Option<&Commit>) -> Result<bool> {
    let segment = Segment { file: file.clone(), commit: Arc::new(newest.clone()) };
    let mut window = Window::strict();
    // The first home block starts with the predecessor's tail, and can be torn just there.
    if let Some(Commit { tail, end_offset, .. }) = predecessor.filter(|older| !older.tail.is_empty())
        && window.get(&segment, end_offset.block_start(), tail.len())? != tail
    {
        return Ok(false);
    }
    segment.verifies_from(&mut window, newest.proven_offset, newest.proven_position)
}

fn salvage(control: &Control, head: Head, file_bytes: u64) -> Findings {
    let start = head.segment.start;
    let end = match head.open {
        false => control.end,
        // A record takes at least a byte.
        true => LogPoint {
            position: control.known_end().max(start.position + head.capacity_bytes),
            ..control.end
        },
    };
    Findings { last: Commit::salvaged(head.segment, file_bytes, end), before_last: None, is_certain: false }
}
