//! Which tables to merge, as a pure function.
//!
//! Fewer tables make a lookup cheaper, and each merge writes its entries once more. Merging four of about one size
//! keeps both costs logarithmic. A table is removed only when all its ids have left the window, so merges also
//! keep to a quarter of the window.

use std::ops::Range;
use std::time::Duration;

use crate::format::ids::MAX_TABLES;
use crate::format::ids::table::TableInfo;
use crate::policy::between;

const MERGED_TABLES: usize = 4;
/// Tables that have no more entries than this together are merged whatever their sizes and ages.
const FEW_ENTRIES: u64 = 4096;
/// A larger merge would keep the small ones waiting for many seconds.
const MANY_ENTRIES: u64 = 16 << 20;
/// From this many tables on, those of about one size are merged however large and old they are.
const MANY_TABLES: usize = 22;
/// From this many on, the cheapest merge is made in any case.
const TOO_MANY_TABLES: usize = 28;
/// From this many on, a batch with a new id waits for a merge. What was admitted before can still add a few.
pub const CROWDED_TABLES: usize = MAX_TABLES - 4;

/// The neighbours among `tables` that should become one.
pub fn next_merge(tables: &[&TableInfo], window: Duration) -> Option<Range<usize>> {
    let entries = |group: &[&TableInfo]| group.iter().map(|table| table.entries).sum::<u64>();
    let is_due = |group: &[&TableInfo]| {
        let times = group.iter().fold(group[0].times, |times, table| times.and(table.times));
        let are_alike = group.iter().all(|table| 2 * table.entries <= entries(group));
        let is_narrow = between(times.oldest_arrival_ns, times.newest_arrival_ns) <= window / 4;
        let is_wanted = tables.len() >= MANY_TABLES || is_narrow && entries(group) <= MANY_ENTRIES;
        are_alike && is_wanted || entries(group) <= FEW_ENTRIES || tables.len() >= TOO_MANY_TABLES
    };
    let due = tables.windows(MERGED_TABLES).enumerate().filter(|(_, group)| is_due(group));
    due.min_by_key(|(_, group)| entries(group)).map(|(first, _)| first..first + MERGED_TABLES)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::ids::window::IdTime;

    /// Adds a table of each size, a second apart. Returns the most tables at any time, and how often an entry was written.
    fn run(sizes: impl Iterator<Item = u64>, window: Duration) -> (usize, f64) {
        let (mut tables, mut most, mut added, mut written) = (Vec::<TableInfo>::new(), 0, 0, 0);
        for (entries, time_ns) in sizes.zip((0..).step_by(1_000_000_000)) {
            let times = IdTime::new(time_ns, time_ns).into();
            tables.retain(|table| between(table.times.newest_arrival_ns, time_ns) <= window);
            tables.push(TableInfo { salt: 0, planned_entries: entries, entries, positions: 0..0, times });
            (most, added, written) = (most.max(tables.len()), added + entries, written + entries);
            while let Some(group) = next_merge(&tables.iter().collect::<Vec<_>>(), window) {
                let (entries, times) = (
                    tables[group.clone()].iter().map(|table| table.entries).sum(),
                    tables[group.start].times.and(tables[group.end - 1].times),
                );
                tables.splice(group.clone(), [TableInfo { entries, times, ..tables[group.start].clone() }]);
                written += entries;
            }
        }
        (most, written as f64 / added as f64)
    }

    #[test]
    fn tables_stay_few_and_entries_are_written_few_times_whatever_their_sizes() {
        let patterns: [&[u64]; 4] = [&[50_000], &[1], &[100_000, 1], &[7, 90_000, 5000, 1, 30_000]];
        for (pattern, seconds) in
            patterns.into_iter().flat_map(|pattern| [10, 1000, 86_400].map(|seconds| (pattern, seconds)))
        {
            let (most, writes) =
                run(pattern.iter().copied().cycle().take(20_000), Duration::from_secs(seconds));
            // Rewriting a table of a few pages costs nothing worth counting.
            assert!(
                most <= TOO_MANY_TABLES && (writes < 12.0 || pattern == [1]),
                "{pattern:?} in {seconds} s: {most} tables, {writes} writes"
            );
        }
    }
}
