//! Writing one table from entries that come in the order of their hashes, in a fixed amount of memory.

use super::pages::{PageWriter, offset_of};
use crate::Result;
use crate::core::store::file::LogFile;
use crate::format::ids::table::{FilterBits, TableInfo};
use crate::format::ids::{ENTRY_BYTES, IdEntry, PAGE_ENTRIES};
use crate::format::{names, page};
use crate::io::disk::{Access, Caching, Disk};

/// Writes the entries that `next` gives, which are at most `planned_entries`, and syncs the file but not its name.
/// Of two with one hash, the later in the log comes first and stays. Without entries, or after an error, no file is left.
pub fn write_table(
    disk: &dyn Disk,
    planned_entries: u64,
    mut next: impl FnMut() -> Result<Option<IdEntry>>,
) -> Result<Option<TableInfo>> {
    let Some(first) = next()? else { return Ok(None) };
    let info = TableInfo {
        salt: disk.random(),
        planned_entries,
        entries: 0,
        positions: first.positions(),
        times: first.time.into(),
    };
    let name = names::id_table(info.salt);
    let write = || {
        let (mut writer, mut last) = (TableWriter::create(disk, &name, info)?, first.hash);
        writer.push(first)?;
        while let Some(entry) = next()? {
            if std::mem::replace(&mut last, entry.hash) != entry.hash {
                writer.push(entry)?;
            }
        }
        writer.finish()
    };
    write().map(Some).inspect_err(|_| drop(disk.remove(&name)))
}

struct TableWriter {
    file: LogFile,
    info: TableInfo,
    /// For the filter and for the entries: where its pages go, and the contents of the next.
    filter: (PageWriter, Vec<u8>),
    entries: (PageWriter, Vec<u8>),
}

impl TableWriter {
    fn create(disk: &dyn Disk, name: &str, info: TableInfo) -> Result<Self> {
        let file = LogFile::open(disk, name, Access::Create, Caching::Direct)?;
        file.allocate(offset_of(info.buckets().end))?;
        let pages = |numbers| PageWriter::new(disk, file.clone(), info.salt, numbers);
        let filter = (pages(0..info.filter_pages())?, vec![0; page::CONTENTS_BYTES]);
        Ok(Self { entries: (pages(info.buckets())?, Vec::new()), filter, file, info })
    }

    #[inline]
    fn push(&mut self, entry: IdEntry) -> Result<()> {
        let block = self.info.filter_block(entry.hash);
        self.fill_filter_up_to(block.page)?;
        FilterBits::of(entry.hash).set_in(&mut self.filter.1, block);
        self.fill_entries_up_to(self.info.bucket_of(entry.hash))?;
        entry.encode(&mut self.entries.1);

        let (info, positions) = (&mut self.info, entry.positions());
        info.entries += 1;
        info.positions = info.positions.start.min(positions.start)..info.positions.end.max(positions.end);
        info.times = info.times.and(entry.time.into());
        Ok(())
    }

    fn finish(mut self) -> Result<TableInfo> {
        assert!(self.info.entries <= self.info.planned_entries);
        self.fill_filter_up_to(self.info.filter_pages())?;
        // The last page is never full, which tells a reader that it is the last.
        self.fill_entries_up_to(self.info.buckets().end - 1)?;
        self.entries.0.push(&self.entries.1)?;
        self.filter.0.flush().and_then(|()| self.entries.0.flush())?;
        self.file.sync().map(|()| self.info)
    }

    #[inline]
    fn fill_filter_up_to(&mut self, number: u32) -> Result<()> {
        let (pages, contents) = &mut self.filter;
        while pages.number < number {
            pages.push(contents)?;
            contents.fill(0);
        }
        Ok(())
    }

    /// Moves on to a page that has room, and is not before `number`.
    #[inline]
    fn fill_entries_up_to(&mut self, number: u32) -> Result<()> {
        let (pages, contents) = &mut self.entries;
        while pages.number < number || contents.len() == PAGE_ENTRIES * ENTRY_BYTES {
            pages.push(contents)?;
            contents.clear();
        }
        Ok(())
    }
}
