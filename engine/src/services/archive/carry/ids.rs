//! The ids of records before the chain's start.
//!
//! An id travels in its batch's frames. Whoever makes a chain start within the id window first stores a *set* with the
//! ids before that start: the log when it gets an archive after a trim, and a prune. A restore goes back from set to
//! set until it has left the window.

use std::ops::Range;
use std::sync::Arc;

use super::unless_damaged;
use crate::core::ids::list;
use crate::core::ids::table::Entries;
use crate::core::read::view::View;
use crate::core::read::walk::Step;
use crate::format::LogPoint;
use crate::format::carried::{IdHead, IdOrigin, IdPart, PART_ENTRIES};
use crate::format::ids::window::IdWindow;
use crate::format::ids::{IdEntry, Missing, StoredIds};
use crate::format::names::{self, IdSet};
use crate::io::wait::check_interrupt;
use crate::services::archive::chain::Chain;
use crate::services::archive::chain::fetch::Fetcher;
use crate::services::archive::link::Link;
use crate::{Error, Result};

const REMEDY: &str = "it has ids of records before the archive's start, so put it back, or accept their loss by \
                      deleting all objects whose names differ from it only in their last number";

/// Stores the ids of the records that the log has trimmed. Where damage hides some, it stores no set, and a restore
/// says that they are lost.
pub fn save_trimmed(link: &Link, chain: &Chain) -> Result<()> {
    let save = |view: &View| {
        let (disk, end) = (&*view.folder.disk, view.earliest_position());
        let Some(ids) = view.root().ids.as_ref().filter(|_| end > 0) else { return Ok(()) };
        let (end, window) = (view.point_near(end)?, view.settings().id_window_at(disk.now_ns()));
        let is_incomplete = view.missing_ids().is_some_and(|lost| lost.positions.start < end.position);
        if end.arrival_ns < window.start_ns() || is_incomplete {
            return Ok(());
        }
        let head = IdHead { secret: ids.secret, start: 0, start_ns: i64::MIN, earlier_parts: 0 };
        let mut writer = SetWriter::new(chain, head, end, disk.random(), window);
        copy_index(view, ids, &mut writer).and_then(|()| writer.store(0))
    };
    unless_damaged(link.views.with_view(save)).map(drop)
}

fn copy_index(view: &View, ids: &StoredIds, writer: &mut SetWriter) -> Result<()> {
    let (folder, end, mut listed) = (&*view.folder, writer.set.end, Vec::new());
    for info in ids.tables.iter().filter(|info| info.positions.start < end) {
        let mut entries = Entries::open(&*folder.disk, info, &check_interrupt)?;
        while let Some(entry) = entries.next()? {
            writer.push(entry)?;
        }
        if !entries.is_whole {
            return Err(view.damaged_ids(&names::id_table(info.salt)));
        }
    }
    if !list::read(folder, &ids.list, 0, |entry| listed.push(entry))? {
        return Err(view.damaged_ids(names::ID_LIST));
    }
    listed.into_iter().try_for_each(|entry| writer.push(entry))?;
    // An exact trim can pass ids that only the frames have.
    let unstored = ids.stored_before.max(view.root().sealed_end()).min(end)..end;
    view.walk(unstored, &mut |step| match step {
        Step::Frame(frame) => {
            ids.secret.entry_in(&frame, writer.window.now_ns).map_or(Ok(()), |entry| writer.push(entry))
        }
        Step::Damage(lost, _) if lost.is_empty() => Ok(()),
        Step::Damage(_, error) => Err(error),
    })
}

/// Stores the ids of the objects `going`, behind which the chain goes on at `end`. Where one of them is damaged, it
/// stores no set, so that a prune can get past that.
pub fn save_pruned(
    chain: &Arc<Chain>,
    origin: IdOrigin,
    going: Range<u64>,
    end: LogPoint,
    window: IdWindow,
) -> Result<()> {
    if end.position <= origin.position || end.arrival_ns < window.start_ns() {
        return Ok(());
    }
    let first = chain.old_end(going.clone(), window.start_ns(), window.now_ns)?;
    let head = IdHead { secret: origin.secret, start: 0, start_ns: i64::MIN, earlier_parts: 0 };
    let mut writer = SetWriter::new(chain, head, end, window.now_ns.cast_unsigned() ^ first, window);
    // Behind objects that have left the window, no earlier set is needed.
    let (mut fetcher, mut has_start) = (Fetcher::new(chain.clone(), first..going.end), first > going.start);
    loop {
        let fetched = match fetcher.next() {
            Err(Error::Corrupt { .. }) if chain.list()?.sequences.start <= going.start => return Ok(()),
            // If another prune has removed the object, this one starts again.
            fetched => fetched?,
        };
        let Some(object) = fetched else { return if has_start { writer.store(0) } else { Ok(()) } };
        let start = object.extent.start;
        if !has_start && start.position < object.extent.end.position {
            (writer.part.head.start, writer.part.head.start_ns, has_start) =
                (start.position, start.arrival_ns, true);
        }
        let mut entries = object.frames().filter_map(|frame| origin.secret.entry_in(&frame, window.now_ns));
        entries.try_for_each(|entry| writer.push(entry))?;
    }
}

/// Hands `visit` the ids within `window` that lie before `start`, and returns what the archive lacks of those.
pub fn before(
    chain: &Chain,
    origin: IdOrigin,
    start: LogPoint,
    window: IdWindow,
    visit: &mut dyn FnMut(IdEntry) -> Result<()>,
) -> Result<Option<Missing>> {
    let is_needed =
        |lack: &Missing| lack.positions.end > origin.position && lack.newest_ns >= window.start_ns();
    let mut lack = Missing { positions: 0..start.position, newest_ns: start.arrival_ns };
    let mut sets = if is_needed(&lack) { whole_sets(chain)? } else { Vec::new() };
    while is_needed(&lack) {
        let Some(at) = sets.iter().position(|set| set.end >= lack.positions.end) else {
            return Ok(Some(lack));
        };
        let mut take = |part: IdPart| {
            let is_wanted = |entry: &IdEntry| {
                part.head.secret == origin.secret && entry.positions().end <= start.position
            };
            part.entries.iter().copied().filter(is_wanted).try_for_each(&mut *visit)
        };
        if let Ok(head) = read_set(chain, sets.remove(at), &mut take)?
            && head.secret == origin.secret
            && head.start < lack.positions.end
        {
            lack = Missing { positions: 0..head.start, newest_ns: head.start_ns };
        }
    }
    Ok(None)
}

/// What is wrong with the archive's sets.
pub fn verify(chain: &Chain) -> Result<Vec<Error>> {
    let mut findings = Vec::new();
    for set in whole_sets(chain)? {
        // A prune may just have removed it.
        if let Err(finding) = read_set(chain, set, &mut |_| Ok(()))?
            && chain.wait(&chain.peek(&set.name(0)))?.is_some()
        {
            findings.push(finding);
        }
    }
    Ok(findings)
}

/// In the order of their ends.
fn whole_sets(chain: &Chain) -> Result<Vec<IdSet>> {
    let mut sets =
        super::list(chain, |name| IdSet::parse(name).filter(|(_, part)| *part == 0).map(|(set, _)| set))?;
    sets.sort_unstable();
    Ok(sets)
}

/// The inner error is damage to the set.
fn read_set(
    chain: &Chain,
    set: IdSet,
    visit: &mut dyn FnMut(IdPart) -> Result<()>,
) -> Result<Result<IdHead, Error>> {
    let (mut number, mut first) = (0, None);
    loop {
        let name = set.name(number);
        let part = match super::download(chain, &name, REMEDY, |bytes| IdPart::decode(bytes, &name)) {
            Err(damage @ Error::Corrupt { .. }) => return Ok(Err(damage)),
            part => part?,
        };
        let head = *first.get_or_insert(part.head);
        visit(part)?;
        if number == head.earlier_parts {
            return Ok(Ok(head));
        }
        number += 1;
    }
}

struct SetWriter<'a> {
    chain: &'a Chain,
    set: IdSet,
    window: IdWindow,
    part: IdPart,
}

impl<'a> SetWriter<'a> {
    fn new(chain: &'a Chain, head: IdHead, end: LogPoint, nonce: u64, window: IdWindow) -> Self {
        let set = IdSet { end: end.position, newest_ns: end.arrival_ns, nonce };
        Self { chain, set, window, part: IdPart { head, entries: Vec::new() } }
    }

    fn push(&mut self, entry: IdEntry) -> Result<()> {
        if self.part.entries.len() == PART_ENTRIES {
            self.store(self.part.head.earlier_parts + 1)?;
        }
        let is_wanted = entry.positions().end <= self.set.end && self.window.holds(entry.time);
        self.part.entries.extend(is_wanted.then_some(entry));
        Ok(())
    }

    /// Stores the entries so far as the part with this number. Number 0 ends the set.
    fn store(&mut self, number: u32) -> Result<()> {
        let name = self.set.name(number);
        self.chain.ensure(&name, &self.part.encode(&name))?;
        self.part.entries.clear();
        self.part.head.earlier_parts += 1;
        Ok(())
    }
}
