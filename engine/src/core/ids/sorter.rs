//! Making tables: out of entries in memory, out of other tables, and out of any number of entries in any order.

use std::cmp::Reverse;

use super::table::Entries;
use super::table_writer::write_table;
use crate::format::ids::table::TableInfo;
use crate::format::ids::window::IdWindow;
use crate::format::ids::{IdEntry, IdHash};
use crate::format::names;
use crate::io::disk::Disk;
use crate::io::wait::GoOn;
use crate::{Error, Result};

/// How many entries a [`Sorter`] keeps in memory, and how many of its tables it merges at a time.
const SORTED_AT_ONCE: usize = 1 << 18;
const MERGED_AT_ONCE: usize = 16;

/// Writes tables that leave out the ids that have left `window`. Their names are not synced.
#[derive(Clone, Copy)]
pub struct TableMaker<'a> {
    pub disk: &'a dyn Disk,
    pub window: IdWindow,
    pub go_on: GoOn<'a>,
}

/// The outcome of a merge.
pub struct Merged {
    /// `None` if no entry was left.
    pub table: Option<TableInfo>,
    /// The salts of the tables that had damaged pages, whose entries it lacks.
    pub damaged: Vec<u64>,
}

impl TableMaker<'_> {
    /// It leaves `entries` in another order.
    pub fn sort(self, entries: &mut [IdEntry]) -> Result<Option<TableInfo>> {
        entries.sort_unstable_by_key(order);
        let mut kept = entries.iter().copied().filter(|entry| self.window.holds(entry.time));
        write_table(self.disk, kept.clone().count() as u64, || Ok(kept.next()))
    }

    pub fn merge(self, tables: &[TableInfo]) -> Result<Merged> {
        let open = |info| {
            let mut entries = Entries::open(self.disk, info, self.go_on)?;
            Ok((entries.next()?, entries))
        };
        let mut sources: Vec<(Option<IdEntry>, Entries<'_>)> =
            tables.iter().map(open).collect::<Result<_>>()?;
        // Only a forged table has more entries than the root says.
        let mut left = sources.iter().map(|(_, entries)| entries.at_most).sum();
        let table = write_table(self.disk, left, || {
            while left > 0 {
                let heads = sources.iter_mut().filter_map(|source| Some((order(source.0.as_ref()?), source)));
                let Some((_, (head, entries))) = heads.min_by_key(|(order, _)| *order) else { break };
                left -= 1;
                let entry = std::mem::replace(head, entries.next()?);
                if entry.is_some_and(|entry| self.window.holds(entry.time)) {
                    return Ok(entry);
                }
            }
            Ok(None)
        })?;
        let damaged = tables.iter().zip(&sources).filter(|(_, (_, entries))| !entries.is_whole);
        Ok(Merged { table, damaged: damaged.map(|(info, _)| info.salt).collect() })
    }

    /// The error for damage to a table that has just been written.
    pub fn readback_error(self, salt: u64) -> Error {
        let cause = "it did not read back as it was just written; check the drive".to_owned();
        Error::Corrupt { path: self.disk.path().join(names::id_table(salt)), positions: 0..0, cause }
    }

    /// A file that stays costs only its space, until the next writer removes it.
    pub fn discard(self, table: &TableInfo) {
        let _ = self.disk.remove(&names::id_table(table.salt));
    }
}

#[inline]
fn order(entry: &IdEntry) -> (IdHash, Reverse<u64>) {
    (entry.hash, Reverse(entry.first_position))
}

/// Collects any number of entries into one table, for a restore or a rebuild.
pub struct Sorter<'a> {
    pub maker: TableMaker<'a>,
    entries: Vec<IdEntry>,
    /// Its own tables so far, each with the number of merges that have led to it.
    tables: Vec<(TableInfo, u32)>,
}

impl<'a> Sorter<'a> {
    pub fn new(maker: TableMaker<'a>) -> Self {
        Self { maker, entries: Vec::new(), tables: Vec::new() }
    }

    pub fn push(&mut self, entry: IdEntry) -> Result<()> {
        if !self.maker.window.holds(entry.time) {
            return Ok(());
        }
        self.entries.try_reserve(1).map_err(|_| Error::out_of_memory(self.maker.disk.path()))?;
        self.entries.push(entry);
        if self.entries.len() < SORTED_AT_ONCE { Ok(()) } else { self.write_entries() }
    }

    /// The table with all entries, and with those that are left of `damaged`.
    pub fn finish(mut self, damaged: Option<&TableInfo>) -> Result<Option<TableInfo>> {
        self.write_entries()?;
        if self.tables.len() > 1 || damaged.is_some() {
            self.merge_from(0, damaged)?;
        }
        Ok(self.tables.pop().map(|(table, _)| table))
    }

    fn write_entries(&mut self) -> Result<()> {
        self.tables.extend(self.maker.sort(&mut self.entries)?.map(|table| (table, 0)));
        self.entries.clear();
        while let Some(first) = self.tables.len().checked_sub(MERGED_AT_ONCE)
            && self.tables[first].1 == self.tables[self.tables.len() - 1].1
        {
            self.merge_from(first, None)?;
        }
        Ok(())
    }

    fn merge_from(&mut self, first: usize, damaged: Option<&TableInfo>) -> Result<()> {
        let inputs: Vec<_> =
            self.tables[first..].iter().map(|(table, _)| table).chain(damaged).cloned().collect();
        let (merged, merges) =
            (self.maker.merge(&inputs)?, self.tables.get(first).map_or(0, |table| table.1));
        self.tables.drain(first..).for_each(|(table, _)| self.maker.discard(&table));
        self.tables.extend(merged.table.map(|table| (table, merges + 1)));
        let spoiled = merged.damaged.into_iter().find(|&salt| damaged.is_none_or(|known| known.salt != salt));
        spoiled.map_or(Ok(()), |salt| Err(self.maker.readback_error(salt)))
    }
}

impl Drop for Sorter<'_> {
    fn drop(&mut self) {
        self.tables.iter().for_each(|(table, _)| self.maker.discard(table));
    }
}
