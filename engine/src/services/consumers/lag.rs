//! How far behind a bookmark is, and how long it can afford to be.

use std::time::Duration;

use crate::core::read::view::View;
use crate::format::bookmark::Bookmark;
use crate::policy::{between, nanoseconds};
use crate::services::retention::eligible::retention_time_ns;
use crate::{Lag, Result, Retention};

pub(crate) fn measure(view: &View, bookmark: &Bookmark) -> Result<Lag> {
    let (earliest_position, next_position) = (view.earliest_position(), view.next_position);
    let unclaimed = bookmark.position.clamp(earliest_position, next_position.max(earliest_position));
    let pending: Vec<u64> =
        bookmark.pending.range(earliest_position..).map(|(&position, _)| position).collect();
    let lost_pending = (bookmark.pending.len() - pending.len()) as u64;
    let mut lag = Lag {
        records: next_position.saturating_sub(unclaimed) + pending.len() as u64,
        lost_records: earliest_position.saturating_sub(bookmark.position) + lost_pending,
        ..Lag::default()
    };
    lag.until_loss = (lag.lost_records > 0).then_some(Duration::ZERO);
    if lag.records == 0 {
        return Ok(lag);
    }

    let oldest = view.point_near(pending.first().copied().unwrap_or(unclaimed))?;
    let bytes_before = |position| match position == oldest.position {
        true => Ok(oldest.record_bytes),
        false => view.point_near(position).map(|point| point.record_bytes),
    };
    let runs = pending.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u64);
    for run in runs.chain(std::iter::once(unclaimed..next_position)) {
        lag.bytes += bytes_before(run.end)?.saturating_sub(bytes_before(run.start)?);
    }
    let now_ns = view.folder.disk.now_ns();
    lag.age = between(view.believable_arrival_ns(&oldest)?, now_ns);

    let policy = view.settings().retention.as_ref().map(|stored| stored.policy);
    if let Some(Retention { max_age, max_bytes, max_records, clock, .. }) =
        policy.filter(|_| !bookmark.hold && lag.lost_records == 0)
    {
        let past_size = max_records
            .is_some_and(|records| next_position.saturating_sub(oldest.position) > records)
            || max_bytes
                .is_some_and(|bytes| view.end().record_bytes.saturating_sub(oldest.record_bytes) > bytes);
        lag.until_loss = match max_age {
            _ if past_size => Some(Duration::ZERO),
            Some(age) => Some(between(
                now_ns,
                retention_time_ns(view, &oldest, clock)?.saturating_add(nanoseconds(age)),
            )),
            None => None,
        };
    }
    Ok(lag)
}
