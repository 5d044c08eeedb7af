//! Finding records by time or by bytes: bisect the segments, ask one index, read one stride.

use super::view::View;
use crate::core::segment::cursor::Cursor;
use crate::core::segment::search::Goal;
use crate::core::segment::window::Window;
use crate::format::LogPoint;
use crate::{Error, Result};

impl View {
    /// The first record from `from` on that meets `goal`, or else the view's next position.
    /// Where that record may have been in a gap, it is the gap's start, so that a reader learns of it.
    pub fn find(&self, from: u64, goal: Goal) -> Result<u64> {
        self.find_up_to(from, u64::MAX, goal)
    }

    /// Like `find`, but it gives up at the first end of a segment after `limit`, and returns that end.
    pub fn find_up_to(&self, from: u64, limit: u64, goal: Goal) -> Result<u64> {
        if goal.lies_after(&self.end()) {
            return Ok(self.next_position);
        }
        let mut from = self.skip_segments(from, goal)?;
        let mut gap = 0..0;
        while from < self.next_position {
            let found = self.segment_at(from).and_then(|segment| {
                let mut cursor = Cursor::new(segment, Window::new(false));
                Ok((find_in(&mut cursor, from, goal)?, cursor.segment.commit.end.position))
            });
            match found {
                Ok((Some(found), _)) => {
                    return Ok(if found == gap.end { gap.start } else { found.min(self.next_position) });
                }
                Ok((None, segment_end)) if segment_end > limit => {
                    return Ok(segment_end.min(self.next_position));
                }
                Ok((None, segment_end)) => from = segment_end,
                Err(ref error @ Error::Corrupt { ref positions, .. }) if self.accepts(error) => {
                    // The lengths went with the records. Stopping early keeps too much rather than too little.
                    if matches!(goal, Goal::BytesBefore(_)) {
                        return Ok(from.max(positions.end).min(self.next_position));
                    }
                    let start = if positions.start <= gap.end && !gap.is_empty() {
                        gap.start
                    } else {
                        positions.start.max(from)
                    };
                    from = positions.end.max(from + 1);
                    gap = start..from;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(self.next_position)
    }

    /// The bytes before the record at `position`, and its arrival. At the end, the last record's.
    pub fn point_at(&self, position: u64) -> Result<LogPoint> {
        if position >= self.end().position {
            return Ok(self.end());
        }
        let mut cursor = Cursor::new(self.segment_at(position)?, Window::new(false));
        let stride = cursor.seek(position, Goal::Any)?;
        let mut point = stride.map_or(cursor.segment.commit.segment.start, |stride| stride.entry.start);
        cursor.rewind();
        while cursor.position <= position && cursor.advance()? {
            let record = cursor.take()?;
            point.arrival_ns = record.arrival_ns;
            point.record_bytes += if record.position < position { record.data.len() as u64 } else { 0 };
        }
        Ok(LogPoint { position, ..point })
    }

    /// A time after which no trimmed record arrived.
    pub fn last_trimmed_arrival_ns(&self) -> Result<i64> {
        let earliest_position = self.earliest_position();
        if earliest_position >= self.end().position {
            return Ok(self.end().arrival_ns);
        }
        let found =
            self.segment_at(earliest_position).and_then(|segment| match segment.commit.segment.start {
                start if start.position == earliest_position => Ok(start),
                // An exact trim leaves the records' bytes in the segment.
                _ => self.point_at(earliest_position - 1),
            });
        match found {
            Err(Error::Corrupt { .. }) => Ok(self.end().arrival_ns),
            found => Ok(found?.arrival_ns),
        }
    }

    /// Like `point_at`, but where a gap hides the figures it takes them from just before that.
    pub fn point_near(&self, position: u64) -> Result<LogPoint> {
        let error = match self.point_at(position) {
            Err(error) if self.accepts(&error) => error,
            result => return result,
        };
        let before = match (self.segment_at(position), error) {
            (Ok(segment), _) => {
                let stride = segment.find_stride(&mut Window::new(false), position, Goal::Any)?;
                stride.map_or(segment.commit.segment.start, |stride| stride.entry.start)
            }
            (Err(_), Error::Corrupt { positions, .. }) => {
                let neighbour = |position| self.segment_at(position).ok().map(|segment| segment.commit);
                let earlier = positions.start.checked_sub(1).and_then(neighbour).map(|commit| commit.end);
                earlier
                    .or_else(|| neighbour(positions.end).map(|commit| commit.segment.start))
                    .unwrap_or(self.end())
            }
            (Err(error), _) => return Err(error),
        };
        Ok(LogPoint { position, ..before })
    }

    /// The latest time at which the record at `point` can have arrived, going by the clock as it is now.
    ///
    /// Arrivals never decrease, so after one append under a clock that was far ahead, all later records
    /// carry that time. Such a record counts as having arrived when its segment was last written to.
    pub fn believable_arrival_ns(&self, point: &LogPoint) -> Result<i64> {
        if point.arrival_ns <= self.folder.disk.now_ns() || point.position >= self.next_position {
            return Ok(point.arrival_ns);
        }
        match self.segment_at(point.position) {
            Err(Error::Corrupt { .. }) => Ok(point.arrival_ns),
            segment => {
                let segment = segment?;
                let original_ns = segment.commit.compressed.map(|compressed| compressed.modified_ns);
                Ok(point
                    .arrival_ns
                    .min(original_ns.or(segment.file.metadata()?.modified_ns).unwrap_or(i64::MAX)))
            }
        }
    }

    /// The writer's timestamp of the record at `position`, if it has one and is not in a gap.
    pub fn timestamp_at(&self, position: u64) -> Result<Option<i64>> {
        let read = self.segment_at(position).and_then(|segment| {
            let mut cursor = Cursor::new(segment, Window::new(false));
            cursor.seek(position, Goal::Any)?;
            Ok(if cursor.advance()? { cursor.take()?.timestamp_ns } else { None })
        });
        read.or_else(|error| if self.accepts(&error) { Ok(None) } else { Err(error) })
    }

    /// The start of the last segment before which nothing meets `goal`, but no less than `from`.
    /// A damaged segment is in the way only if the answer may lie in it.
    fn skip_segments(&self, from: u64, goal: Goal) -> Result<u64> {
        if let Some(active) = self.active.filter(|active| goal.lies_after(&active.segment.start)) {
            return Ok(from.max(active.segment.start.position));
        }
        let sealed = self.sealed()?;
        let (mut from, mut candidates) = (from, &sealed[sealed.partition_point(|&first| first <= from)..]);
        while !candidates.is_empty() {
            let (before, after) = candidates.split_at(candidates.len() / 2);
            candidates = before;
            for (skipped, &first) in after.iter().enumerate() {
                match self.segment_at(first) {
                    Err(Error::Corrupt { .. }) => continue,
                    Ok(segment) if goal.lies_after(&segment.commit.segment.start) => {
                        (from, candidates) = (first, &after[skipped + 1..]);
                    }
                    result => drop(result?),
                }
                break;
            }
        }
        Ok(from)
    }
}

fn find_in(cursor: &mut Cursor, mut from: u64, goal: Goal) -> Result<Option<u64>> {
    while let Some(stride) = cursor.seek(from, goal)? {
        // Bytes are counted from the stride's start. Other goals need not meet damage before `from`.
        let mut bytes_before = stride.entry.start.record_bytes;
        if matches!(goal, Goal::BytesBefore(_)) {
            cursor.rewind();
        }
        while cursor.position < stride.end.position && cursor.advance()? {
            let record = cursor.take()?;
            if record.position >= from && goal.is_met(&record, bytes_before) {
                return Ok(Some(record.position));
            }
            bytes_before += record.data.len() as u64;
        }
        from = stride.end.position;
    }
    Ok(None)
}
