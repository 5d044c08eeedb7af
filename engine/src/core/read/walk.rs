//! Visiting the frames of a stretch of the log, as the archive and a repair need them.

use std::ops::Range;

use super::view::View;
use crate::core::segment::Segment;
use crate::core::segment::search::Goal;
use crate::core::segment::window::Window;
use crate::format::commit::FRAMES_START;
use crate::format::frame::{Frame, Kind};
use crate::services::archive::chain::no_memory;
use crate::{Error, Result};

pub enum Step<'a> {
    /// Records, cut to what was asked for, or a change to the marks.
    Frame(Frame<'a>),
    /// What cannot be read. Without positions it may have been a change to the marks.
    Damage(Range<u64>, Error),
}

type Visit<'a> = &'a mut dyn FnMut(Step<'_>) -> Result<()>;

impl View {
    /// Goes on past damage unless `visit` fails. It knows nothing of gaps.
    pub fn walk(&self, wanted: Range<u64>, visit: Visit<'_>) -> Result<()> {
        let mut window = self.window();
        // One early, because a batch that only sets a mark lies right behind the record before it.
        let mut next = wanted.start.saturating_sub(1).max(self.control().first_segment);
        while next < wanted.end {
            next = match self.segment_at(next) {
                Ok(segment) => {
                    walk_segment(&segment, &mut window, next, &wanted, visit)?;
                    segment.commit.end.position
                }
                Err(ref error @ Error::Corrupt { ref positions, .. }) => {
                    let end = positions.end.max(next + 1);
                    report(next..end, &wanted, error.clone(), visit)?;
                    end
                }
                Err(error) => return Err(error),
            };
        }
        Ok(())
    }
}

fn walk_segment(
    segment: &Segment,
    window: &mut Window,
    from: u64,
    wanted: &Range<u64>,
    visit: Visit<'_>,
) -> Result<()> {
    let (commit, mut part) = (&*segment.commit, Vec::new());
    window.clear();
    let (mut at, mut position) = (FRAMES_START, commit.segment.start.position);
    if from > position
        && let Some(stride) = segment.find_stride(window, from, Goal::Any)?
    {
        (at, position) = (stride.entry.offset, stride.entry.start.position);
    }
    while at < commit.end_offset && position <= wanted.end {
        let header = segment.header(window, at)?.filter(|(header, _)| header.position == position);
        let Some((header, binding)) = header else {
            let next = segment.next_header(window, at, position, &mut |_| Ok(()))?;
            report(position..next.1, wanted, segment.damage(window, at, position..next.1), visit)?;
            (at, position) = next;
            continue;
        };
        let is_wanted = match header.kind {
            Kind::Records => position.max(wanted.start) < header.next_position().min(wanted.end),
            Kind::Marks => position >= wanted.start && (position < wanted.end || !header.continues),
            Kind::Index => false,
        };
        if is_wanted {
            let body = binding.verify(window.get(segment, at, header.frame_bytes())?);
            match body.map(|body| Frame { header, body }).filter(Frame::lengths_add_up) {
                Some(frame) => {
                    let frame = frame.within(wanted.clone(), &mut part);
                    visit(Step::Frame(frame.map_err(|_| no_memory(&segment.file.path))?))?
                }
                None => {
                    let lost = position..header.next_position();
                    report(lost.clone(), wanted, segment.damage(window, at, lost), visit)?;
                }
            }
        }
        (at, position) = (at + header.frame_bytes(), header.next_position());
    }
    if position < commit.end.position {
        let lost = position..commit.end.position;
        report(lost.clone(), wanted, segment.damage(window, at, lost), visit)?;
    }
    Ok(())
}

fn report(lost: Range<u64>, wanted: &Range<u64>, error: Error, visit: Visit<'_>) -> Result<()> {
    let within = lost.start.max(wanted.start)..lost.end.min(wanted.end);
    if !within.is_empty() || lost.is_empty() && within.start == within.end {
        visit(Step::Damage(within, error))?;
    }
    Ok(())
}
