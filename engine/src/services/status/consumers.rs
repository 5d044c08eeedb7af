//! Where every consumer and group is, and how far behind.

use std::collections::BTreeMap;

use super::lengths::Lengths;
use super::note_damage;
use super::trims::despite_trims;
use crate::core::read::view::View;
use crate::core::read::views::Views;
use crate::format::bookmark::{Bookmark, Kind};
use crate::format::journal::Backlog;
use crate::io::thread::Width;
use crate::services::consumers::dir::{BookmarkDir, Survey};
use crate::services::consumers::{lag, opening};
use crate::services::retention::eligible::Floors;
use crate::services::spread::spread;
use crate::{ConsumerStatus, Lag, Result};

/// What is kept of one bookmark. A group's pending records can take a megabyte, so they are not.
struct Surveyed {
    /// All but its lag.
    status: ConsumerStatus,
    /// The floor and the hold of both copies.
    floors: [(u64, bool); 2],
    /// A line for the report, if a writer has had to move the bookmark back.
    moved_back: Option<String>,
    lag: Measure,
}

enum Measure {
    Done(Result<Lag>),
    /// Nothing is pending, so all bookmarks with this position and hold have the same lag.
    Shared(Box<Bookmark>),
}

/// All that was read about the bookmarks.
#[derive(Default)]
pub struct Readings {
    names: Vec<(String, Kind)>,
    /// For each name. `None` if the bookmark was deleted meanwhile.
    found: Vec<Result<Option<Surveyed>>>,
    shared_lags: BTreeMap<(u64, bool), Result<Lag>>,
}

/// Reads every bookmark and measures its lag. It finds some of the `lengths` on the way.
pub fn read(views: &Views, view: &View, lengths: &Lengths<'_>) -> Result<Readings> {
    let Some(dir) = BookmarkDir::open(&view.folder, view.settings().log_id, false)? else {
        return Ok(Readings::default());
    };
    let names = dir.list()?;
    let found = spread(view, &names, Width::Full, |(name, kind)| {
        lengths.find_some();
        Ok(dir.survey(name, *kind)?.map(|survey| examine(views, view, name, *kind, survey)))
    })?;
    let shared_lags = measure_shared(views, view, lengths, found.iter().flatten().flatten())?;
    Ok(Readings { names, found, shared_lags })
}

pub fn survey(
    views: &Views,
    view: &View,
    Readings { names, found, shared_lags }: Readings,
    damage: &mut Vec<String>,
) -> Result<(Vec<ConsumerStatus>, Floors)> {
    let (mut consumers, mut floors) = (Vec::new(), Floors::of_archive(view));
    for ((name, kind), found) in names.into_iter().zip(found) {
        let Some(found) = note_damage(found, view, damage)? else {
            // No trim gets past a bookmark that it cannot read.
            floors.add(&name, 0, true);
            continue;
        };
        let Some(Surveyed { status, floors: own_floors, moved_back, lag }) = found else {
            continue;
        };
        let ConsumerStatus { position, hold, .. } = status;
        own_floors.into_iter().for_each(|(floor, hold)| floors.add(&name, floor, hold));
        // The bookmark may have moved on since the view was taken.
        let end = |view: &View| view.durable_end + view.unproven_records;
        if position > end(view) && position > end(&*views.view()?) {
            damage.push(format!(
                "{} {name} is at position {position}, past the log's end, as in a copy of a log that was in use; \
                 the next writer moves it back to {}",
                kind.word(),
                end(view)
            ));
        }
        damage.extend(moved_back);
        let lag = match lag {
            Measure::Done(lag) => lag,
            Measure::Shared(_) => shared_lags[&(position, hold)].clone(),
        };
        let lag = note_damage(lag, view, damage)?;
        consumers.push(ConsumerStatus { lag, ..status });
    }
    Ok((consumers, floors))
}

fn examine(views: &Views, view: &View, name: &str, kind: Kind, Survey { shown, floors }: Survey) -> Surveyed {
    let in_root = Backlog {
        records: shown.pending.len() as u64,
        pending: shown.pending.len() as u64,
        ..Backlog::default()
    };
    let (backlog, rules) = (shown.checkpoint.map_or(in_root, |checkpoint| checkpoint.backlog), shown.rules());
    let status = ConsumerStatus {
        name: name.to_owned(),
        is_group: kind == Kind::Group,
        position: shown.position,
        hold: shown.hold,
        pending: backlog.pending,
        dead: backlog.dead,
        ordered: rules.ordered,
        max_deliveries: Some(rules.max_deliveries).filter(|&limit| limit > 0),
        lag: None,
    };
    let moved_back = opening::describe_move_back(name, kind, &shown);
    let lag = match backlog.records {
        0 => Measure::Shared(Box::new(shown)),
        _ => Measure::Done(measure(views, view, name, &shown)),
    };
    Surveyed { status, floors, moved_back, lag }
}

fn measure(views: &Views, view: &View, name: &str, bookmark: &Bookmark) -> Result<Lag> {
    despite_trims(views, view, |view| lag::measure(view, name, bookmark))
}

/// Measures each shared lag once. It goes in the order of positions, so that neighbours find their
/// segment's seal in the cache.
fn measure_shared<'a>(
    views: &Views,
    view: &View,
    lengths: &Lengths<'_>,
    surveyed: impl Iterator<Item = &'a Surveyed>,
) -> Result<BTreeMap<(u64, bool), Result<Lag>>> {
    let shared = surveyed.filter_map(|surveyed| match &surveyed.lag {
        Measure::Shared(bookmark) => {
            Some(((bookmark.position, bookmark.hold), (&surveyed.status.name, bookmark)))
        }
        Measure::Done(_) => None,
    });
    let (keys, bookmarks): (Vec<_>, Vec<_>) = shared.collect::<BTreeMap<_, _>>().into_iter().unzip();
    let lags = spread(view, &bookmarks, Width::Full, |(name, bookmark)| {
        lengths.find_some();
        measure(views, view, name, bookmark)
    })?;
    Ok(keys.into_iter().zip(lags).collect())
}
