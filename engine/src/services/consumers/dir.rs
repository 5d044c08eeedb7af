//! The `consumers` folder. It has locks and permissions of its own, so a reader that may write
//! nothing else can keep a bookmark.

use std::sync::Arc;

use super::ConsumerOptions;
use super::group::file::GroupFile;
use super::group::survey;
use super::stored::{Contents, Opened};
use crate::core::store::file::{LogFile, unless_missing};
use crate::core::store::folder::Folder;
use crate::core::store::locks::{self, PATIENCE};
use crate::core::store::two_copies::TwoCopyValue;
use crate::format::BLOCK_BYTES;
use crate::format::advance::{self, Advance, PROOF_BLOCK};
use crate::format::bookmark::{self, Bookmark, Kind};
use crate::format::envelope::Format;
use crate::format::journal::live::{HEAD_AT, Head, PROOF_AT, Proof};
use crate::format::journal::{Checkpoint, Rules};
use crate::format::names;
use crate::io::disk::{Access, Caching, Disk, Lock};
use crate::{Error, LogId, Result, error, limits};

/// Each further one takes a rival that has made the same bookmark and deleted it again.
const CREATION_ATTEMPTS: usize = 8;

pub struct BookmarkDir<'a> {
    folder: &'a Arc<Folder>,
    disk: Box<dyn Disk>,
    log_id: LogId,
}

pub struct Survey {
    pub shown: Bookmark,
    /// The floor and the hold of both copies.
    pub floors: [(u64, bool); 2],
}

type WithJournal = ([Bookmark; 2], Option<Arc<GroupFile>>);

impl<'a> BookmarkDir<'a> {
    /// `None` if the folder is missing, unless `create` makes it.
    pub fn open(folder: &'a Arc<Folder>, log_id: LogId, create: bool) -> Result<Option<Self>> {
        let disk = folder.disk.subfolder(names::CONSUMERS, create);
        let disk =
            disk.map_err(|error| Error::allocating("open the folder", &folder.path(names::CONSUMERS), error));
        Ok(unless_missing(disk)?.map(|disk| Self { folder, disk, log_id }))
    }

    /// Every bookmark's name and kind, in order.
    pub fn list(&self) -> Result<Vec<(String, Kind)>> {
        let files = self.disk.list().map_err(|error| Error::io("list", self.disk.path(), error))?;
        let parsed = files.iter().filter_map(|file| names::parse_bookmark(file));
        let mut bookmarks: Vec<_> = parsed.map(|(name, kind)| (name.to_owned(), kind)).collect();
        bookmarks.sort_unstable();
        Ok(bookmarks)
    }

    /// A bookmark without its lock, and the value that a power cut could still bring back. Of a group with a
    /// journal, these are only the root.
    pub fn read(&self, name: &str, kind: Kind) -> Result<Option<[Bookmark; 2]>> {
        let Some(file) = self.find(name, kind, Access::Read)? else { return Ok(None) };
        Ok(Some(Contents::read(&file, self.log_id, name, kind)?.values))
    }

    /// Like [`BookmarkDir::read`], with the changes to a group that are known to be durable.
    pub fn read_proven(&self, name: &str, kind: Kind) -> Result<Option<[Bookmark; 2]>> {
        Ok(self.read_with_journal(name, kind)?.map(|(copies, _)| copies))
    }

    /// Like [`BookmarkDir::read_proven`], with the value for a report.
    pub fn survey(&self, name: &str, kind: Kind) -> Result<Option<Survey>> {
        let Some((copies, journal)) = self.read_with_journal(name, kind)? else { return Ok(None) };
        let shown = journal.map_or_else(|| Ok(copies[0].clone()), |file| survey::shown(&file, &copies))?;
        Ok(Some(Survey { shown, floors: copies.map(|copy| (copy.floor(), copy.hold)) }))
    }

    /// A group's file through the page cache, which is for a group that has a journal or is getting one.
    pub fn open_journal(&self, name: &str, access: Access) -> Result<Option<Arc<GroupFile>>> {
        let file = LogFile::open(&*self.disk, &names::bookmark(name, Kind::Group), access, Caching::Cached);
        Ok(unless_missing(file)?.map(|file| GroupFile::new(file, self.folder.clone(), self.log_id, name)))
    }

    /// `None` unless it is a group with a journal.
    pub fn find_journal(&self, name: &str, kind: Kind, access: Access) -> Result<Option<Arc<GroupFile>>> {
        let has_journal =
            kind == Kind::Group && self.read(name, kind)?.is_some_and(|[root, _]| root.checkpoint.is_some());
        if has_journal { self.open_journal(name, access) } else { Ok(None) }
    }

    fn read_with_journal(&self, name: &str, kind: Kind) -> Result<Option<WithJournal>> {
        match self.read(name, kind)? {
            Some([root, _]) if root.checkpoint.is_some() => {
                let Some(file) = self.open_journal(name, Access::Read)? else { return Ok(None) };
                Ok(Some((survey::proven(&file)?, Some(file))))
            }
            copies => Ok(copies.map(|copies| (copies, None))),
        }
    }

    /// Whether both copies of a bookmark are readable, or it is gone.
    pub fn has_both_copies(&self, name: &str, kind: Kind) -> Result<bool> {
        let Some(file) = self.find(name, kind, Access::Read)? else { return Ok(true) };
        Ok(Contents::read(&file, self.log_id, name, kind)?.copies.has_both_copies())
    }

    pub fn lock(&self, name: &'a str, kind: Kind) -> Result<Option<Opened<'a>>> {
        let Some(file) = self.find(name, kind, Access::Write)? else { return Ok(None) };
        locks::acquire(&file, Lock::Change, PATIENCE)?;
        self.folder.check_running()?;
        let contents = Contents::read(&file, self.log_id, name, kind)?;
        contents.copies.check_writable(&file)?;
        let mut bookmark = contents.values[0].clone();
        // This handle may not have seen the upgrade yet, and a bookmark never goes back to format 1.
        if bookmark.format == Format::One {
            bookmark.format = self.format_of_log()?;
        }
        Ok(Some(Opened { bookmark, folder: self.folder, name, kind, file, contents }))
    }

    /// Fails if the log has as many bookmarks as it may.
    pub fn check_room(&self) -> Result<()> {
        let files = self.disk.list().map_err(|error| Error::io("list", self.disk.path(), error))?;
        let bookmarks = files.iter().filter_map(|file| names::parse_bookmark(file)).count();
        Error::check_limit(error::CONSUMERS, bookmarks + 1, limits::CONSUMERS)
    }

    /// Makes a bookmark, unless someone else just has. The caller syncs the folder.
    pub fn create(&self, name: &str, kind: Kind, position: u64, options: ConsumerOptions) -> Result<()> {
        let Some(new) = self.lock_new(name)? else { return Ok(()) };
        let mut bookmark =
            Bookmark::new(self.format_of_log()?, self.log_id, position, options.hold == Some(true));
        let (nonce, rules) = (self.folder.disk.random(), options.rules(Rules::default()));
        match (bookmark.format, kind) {
            (Format::One, _) => {}
            (Format::Two, Kind::Consumer) => bookmark.nonce = Some(nonce),
            (Format::Two, Kind::Group) => {
                bookmark.checkpoint = Some(Checkpoint::first(nonce, position, rules))
            }
        }
        let made = self.fill_and_name(&new, name, kind, &bookmark);
        if let Err(Error::NoSpace { .. }) = made {
            // Whatever it got of the space is needed elsewhere.
            new.shrink(0)?;
        }
        made
    }

    /// Works on a damaged bookmark too. False if there was none.
    pub fn delete(&self, name: &str) -> Result<bool> {
        // Whoever removed it may not have lived to sync that.
        let Some(kind) = self.kind_of(name)? else { return self.sync().map(|()| false) };
        let file_name = names::bookmark(name, kind);
        // One that is damaged, or not ours to write, goes without news for its workers.
        let journal = self.find_journal(name, kind, Access::Write).ok().flatten();
        let removed = self
            .disk
            .remove(&file_name)
            .map_err(|error| Error::io("remove", &self.disk.path().join(file_name), error));
        let removed = unless_missing(removed)?.is_some();
        journal.iter().try_for_each(|journal| journal.tell_waiters())?;
        self.sync().map(|()| removed)
    }

    pub fn kind_of(&self, name: &str) -> Result<Option<Kind>> {
        for kind in [Kind::Consumer, Kind::Group] {
            if self.find(name, kind, Access::Read)?.is_some() {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    /// Makes the bookmarks' names durable, and the folder's own.
    pub fn sync(&self) -> Result<()> {
        self.folder
            .vital(self.disk.sync_folder().map_err(|error| Error::io("sync", self.disk.path(), error)))?;
        self.folder.sync()
    }

    /// An upgrade counts only once it is durable. Before that, a power cut could give the log back to firmlog 0.1.
    fn format_of_log(&self) -> Result<Format> {
        match self.folder.format() {
            Format::One => Ok(Format::One),
            Format::Two => Ok(self.folder.read_state()?.format),
        }
    }

    /// The file in which a bookmark is made, for this thread alone. `None` if the bookmark exists by then.
    fn lock_new(&self, name: &str) -> Result<Option<LogFile>> {
        let new_name = names::new_bookmark(name);
        // Until it is locked, another maker may rename or remove it.
        for _ in 0..CREATION_ATTEMPTS {
            let new = unless_missing(LogFile::open(&*self.disk, &new_name, Access::Create, Caching::Direct))?;
            new.iter().try_for_each(|new| locks::acquire(new, Lock::Change, PATIENCE))?;
            if self.kind_of(name)?.is_some() {
                let _ = self.disk.remove(&new_name);
                break;
            }
            if let Some(new) = new
                && new.metadata()?.links > 0
            {
                return Ok(Some(new));
            }
        }
        Ok(None)
    }

    fn fill_and_name(&self, new: &LogFile, name: &str, kind: Kind, bookmark: &Bookmark) -> Result<()> {
        // Every block is written now, so that a bookmark can move on a full disk.
        let bytes = if bookmark.nonce.is_some() { advance::FILE_BYTES } else { 2 * kind.copy_bytes() };
        let mut blank = self.folder.buffer(bytes)?;
        for (offset, bytes) in first_proofs(bookmark) {
            blank[offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        new.allocate(blank.len() as u64)?;
        match new.write_new(&blank, 0) {
            Err(error @ Error::NoSpace { .. }) => return Err(error),
            written => self.folder.vital(written)?,
        }
        let written = TwoCopyValue::write_first(
            new,
            bookmark::MAGIC,
            kind.areas(),
            bookmark.format,
            &bookmark.encode(name),
        );
        self.folder.vital(written.and_then(|()| new.sync()))?;
        self.disk
            .rename(&names::new_bookmark(name), &names::bookmark(name, kind))
            .map_err(|error| Error::allocating("rename", &new.path, error))
    }

    fn find(&self, name: &str, kind: Kind, access: Access) -> Result<Option<LogFile>> {
        unless_missing(LogFile::open(&*self.disk, &names::bookmark(name, kind), access, Caching::Direct))
    }
}

/// What a new bookmark's file has besides its copies, each part with its offset.
fn first_proofs(&Bookmark { position, checkpoint, nonce, .. }: &Bookmark) -> Vec<(usize, Vec<u8>)> {
    match (checkpoint, nonce) {
        (Some(checkpoint), _) => vec![
            (HEAD_AT as usize, Head::at(&checkpoint, position, 0).encode()),
            (PROOF_AT as usize, Proof::at(&checkpoint, position, false).encode()),
        ],
        (_, Some(nonce)) => {
            vec![(PROOF_BLOCK * BLOCK_BYTES, Advance { nonce, number: 0, position }.encode(PROOF_BLOCK))]
        }
        _ => Vec::new(),
    }
}
