//! Taking bookmarks from one log into a new one that is still being built.
//!
//! A bookmark travels as a [`Table`], which for a consumer has no entries.

use super::dir::BookmarkDir;
use super::group::survey;
use super::group::table::Table;
use crate::core::store::file::LogFile;
use crate::core::store::two_copies::TwoCopyValue;
use crate::format::bookmark::{self, Bookmark, Kind, ROOT_PENDING_RECORDS};
use crate::format::envelope::Format;
use crate::format::journal::change::Change;
use crate::format::journal::live::{HEAD_AT, Head, PROOF_AT, Proof};
use crate::format::journal::record::{Cursor, Record};
use crate::format::journal::{Area, Checkpoint};
use crate::format::{BLOCK_BYTES, names};
use crate::io::disk::{Access, Buffer, Caching, Disk};
use crate::{Error, LogId, Result};

const ENTRIES_IN_A_RECORD: usize = 1024;

/// All of a bookmark, without its lock. `None` if it is gone. A change that is not durable yet may be in it, which
/// skips nothing: a caller commits or acknowledges only what it has finished.
pub fn read(dir: &BookmarkDir, name: &str, kind: Kind) -> Result<Option<Table>> {
    match dir.read(name, kind)? {
        Some([root, _]) if root.checkpoint.is_none() => Ok(Some(Table::of(&root, ROOT_PENDING_RECORDS))),
        Some(_) => dir.open_journal(name, Access::Read)?.map(|file| survey::load(&file)).transpose(),
        None => Ok(None),
    }
}

/// Makes a bookmark for the log `log_id` on `disk`, which has no control file yet. Creating that syncs the name.
/// A bookmark that has passed `end` is moved back to it.
pub fn create(
    disk: &dyn Disk,
    log_id: LogId,
    name: &str,
    kind: Kind,
    mut table: Table,
    end: u64,
) -> Result<()> {
    if table.position > end {
        table.move_to(end, end);
    }
    let folder = disk.subfolder(names::CONSUMERS, true);
    let folder =
        folder.map_err(|error| Error::allocating("create", &disk.path().join(names::CONSUMERS), error))?;
    let file = LogFile::open(&*folder, &names::bookmark(name, kind), Access::Create, Caching::Direct)?;
    let mut root = Bookmark::new(Format::Two, log_id, table.position, table.hold);
    // A group that had no journal gets one at its first change, which also measures its records.
    if kind == Kind::Group && table.limit > ROOT_PENDING_RECORDS {
        root.checkpoint = Some(write_journal(&file, &table, disk.random())?);
        root.moved_back_from = table.moved_back_from;
    } else {
        reserve(&file, 2 * kind.copy_bytes() as u64)?;
        table.store_in(&mut root);
    }
    TwoCopyValue::write_first(&file, bookmark::MAGIC, kind.areas(), Format::Two, &root.encode(name))?;
    file.sync()
}

/// Removes what [`create`] has made, for a log that never came to be.
pub fn remove_all(disk: &dyn Disk) {
    let Ok(folder) = disk.subfolder(names::CONSUMERS, false) else { return };
    let files = folder.list().unwrap_or_default();
    files
        .iter()
        .filter(|file| names::parse_bookmark(file).is_some())
        .for_each(|file| drop(folder.remove(file)));
    let _ = folder.sync_folder();
}

/// Writes all of a group's file but its root.
fn write_journal(file: &LogFile, table: &Table, nonce: u64) -> Result<Checkpoint> {
    let table_bytes = table.stored_bytes_with(&[]);
    let area =
        Some(Area::default()).filter(|inner| inner.holds(table_bytes)).unwrap_or(Area::outer(table_bytes));
    reserve(file, area.file_bytes())?;
    let (snapshot, snapshot_end) = encode_snapshot(table, nonce, area);
    write_padded(file, &snapshot, area.range().start)?;

    let first = Checkpoint::first(nonce, table.position, table.rules());
    let checkpoint = Checkpoint { area, snapshot_end, backlog: table.backlog(), ..first };
    let head = Head::at(&checkpoint, table.position, 0);
    let proof = Proof::at(&checkpoint, table.position, table.moved_back_from.is_some());
    let mut live = [0; BLOCK_BYTES];
    for (offset, bytes) in [(HEAD_AT, head.encode()), (PROOF_AT, proof.encode())] {
        live[offset as usize - BLOCK_BYTES..][..bytes.len()].copy_from_slice(&bytes);
    }
    write_padded(file, &live, BLOCK_BYTES as u64).map(|()| checkpoint)
}

fn encode_snapshot(table: &Table, nonce: u64, area: Area) -> (Vec<u8>, Cursor) {
    let (mut snapshot, mut end, mut entries) = (Vec::new(), Cursor::start_of(area), table.entries().iter());
    let mut changes = Vec::new();
    table.clock_ns().into_iter().for_each(|now_ns| Change::Clock(now_ns).encode(&mut changes));
    while entries.len() > 0 {
        for (&position, entry) in entries.by_ref().take(ENTRIES_IN_A_RECORD) {
            entry.encode_put(position, &mut changes);
        }
        let record =
            Record { chain: end.chain, salt: 0, proven: 0, seals: entries.len() == 0, changes: &changes };
        end = record.encode(nonce, end.offset, &mut snapshot);
        changes.clear();
    }
    (snapshot, end)
}

/// Every block is written now, so that the bookmark can move on a full disk.
fn reserve(file: &LogFile, bytes: u64) -> Result<()> {
    file.allocate(bytes).and_then(|()| file.write_zeros(0..bytes))
}

fn write_padded(file: &LogFile, bytes: &[u8], offset: u64) -> Result<()> {
    const PIECE_BYTES: usize = 256 << 10;
    for (piece, offset) in bytes.chunks(PIECE_BYTES).zip((offset..).step_by(PIECE_BYTES)) {
        let blocks = Buffer::new(piece.len().next_multiple_of(BLOCK_BYTES));
        let mut blocks = blocks.map_err(|error| file.failed("get memory for", error))?;
        blocks[..piece.len()].copy_from_slice(piece);
        file.write_new(&blocks, offset)?;
    }
    Ok(())
}
