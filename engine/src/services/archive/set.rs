//! Giving a log an archive, and taking it away.

use std::sync::Arc;

use super::apart::{check_apart, directory};
use super::carry::ids;
use super::pack::{Packed, Packer, Tip};
use super::{check_home, check_same_records, start};
use crate::core::store::control::Update;
use crate::format::archiving::StoredArchive;
use crate::format::names;
use crate::format::settings::Settings;
use crate::services::archive::chain::Chain;
use crate::services::archive::link::Link;
use crate::{FormerArchive, Result};

/// A passing conflict looks like the refusal that the probe hopes for, so one refusal is not enough.
const PROBES: u32 = 3;

pub fn set(link: &Arc<Link>, url: &str) -> Result<()> {
    let view = link.views.view()?;
    view.settings().check_not_fenced()?;
    let is_current =
        |url: &str| view.settings().archiving.current.as_ref().filter(|stored| stored.url == url);
    // A service that declares its archive at every start must also start during an outage.
    if let Some(stored) = is_current(url) {
        return check_home(link, stored);
    }
    // Connecting makes a missing directory, which a refusal should not leave behind.
    if directory(url).is_some_and(|path| !path.exists()) {
        check_apart(url, link.folder.disk.path())?;
    }
    let chain = link.connect(url, true)?;
    if let Some(stored) = is_current(chain.url()) {
        return check_home(link, stored);
    }
    check_apart(chain.url(), link.folder.disk.path())?;

    let mut sequences = chain.list()?.present();
    if sequences.is_empty() {
        claim(link, &chain)?;
        sequences = 0..1;
    }
    let owner = chain.label(sequences.end - 1)?.log_id;
    if owner != view.settings().log_id {
        return Err(
            chain.failed(format!("it belongs to another log, {owner}; give each log a prefix of its own"))
        );
    }
    let last = chain.last_object(sequences.end)?;
    let end = last.extent.end.position;
    // The last object may hold nothing but marks.
    let newest_records = chain.bisect(sequences.clone(), |extent| extent.end.position < end)?.label;
    match newest_records.filter(|&(sequence, _)| sequence < last.sequence) {
        Some((sequence, _)) => check_same_records(link, &chain, &*chain.last_object(sequence + 1)?)?,
        None => check_same_records(link, &chain, &last)?,
    }
    probe_conditional_put(&chain, last.sequence)?;
    let first = chain.first_extent(sequences.clone())?.map_or(end, |(_, extent)| extent.from);
    let is_pruned_early = first > view.earliest_position() && first > start::first_wanted(link, &view);
    if first == end {
        ids::save_trimmed(link, &chain)?;
    }

    let mut update = Update::of_settings(&link.folder)?;
    let settings = &mut update.settings;
    settings.check_not_fenced()?;
    let earliest = settings.earliest_position;
    if earliest > end && first < end {
        return Err(chain.failed(format!(
            "it ends at {end}, and the log has been trimmed to {earliest} since; start another prefix"
        )));
    }
    let positions = if earliest > end { earliest..earliest } else { first..end };
    if settings.archiving.current.as_ref().is_some_and(|stored| stored.url == chain.url()) {
        return Ok(());
    }
    let mut stored = StoredArchive::new(chain.url(), link.folder.identity()?, positions, sequences.end);
    stored.set_pruned_early(is_pruned_early);
    replace(link, settings, Some(stored));
    update.store()?;
    drop(update);
    // A trim has come between, and was the last that could pass the archive.
    if first == end && earliest > view.earliest_position() { ids::save_trimmed(link, &chain) } else { Ok(()) }
}

pub fn unset(link: &Link) -> Result<()> {
    let mut update = Update::of_settings(&link.folder)?;
    update.settings.check_not_fenced()?;
    replace(link, &mut update.settings, None);
    update.store()
}

fn replace(link: &Link, settings: &mut Settings, new: Option<StoredArchive>) {
    if let Some(old) = std::mem::replace(&mut settings.archiving.current, new) {
        let unset_ns = link.folder.disk.now_ns();
        settings.archiving.former =
            Some(FormerArchive { url: old.url, archived_position: old.position, unset_ns });
    }
}

/// Puts an object that exists. A store that ignores the condition only gets the same bytes again.
fn probe_conditional_put(chain: &Chain, sequence: u64) -> Result<()> {
    for _ in 0..PROBES {
        // A server may drop the connection after a refusal. A GET survives that, and a PUT does not.
        let bytes = chain.wait(&chain.request(sequence))?.ok_or_else(|| chain.missing(sequence))?;
        if chain.wait(&chain.create(sequence, bytes))? {
            let cause = "it lacks conditional PUT (If-None-Match), so a take-over could not fence this log";
            return Err(chain.failed(cause));
        }
    }
    Ok(())
}

/// Whoever gets number 0 owns the archive.
fn claim(link: &Link, chain: &Chain) -> Result<()> {
    link.views.with_view(|view| {
        let tip = Tip::first(view.point_near(view.earliest_position())?);
        let mut ship = |packed: Packed| chain.ensure(&names::object(packed.sequence), &packed.bytes);
        Packer::new(link, view, tip, &mut ship)?.claim()
    })
}
