//! Reading all of a log's bookmarks for a fold.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use siphasher::sip::SipHasher13;

use crate::format::bookmark::Kind;
use crate::format::carried::{self, CarriedBookmark};
use crate::format::envelope::Format;
use crate::io::thread::Width;
use crate::io::wait::check_interrupt;
use crate::services::archive::link::Link;
use crate::services::archive::stored;
use crate::services::consumers::carried::{Glance, Stamp, glance, load};
use crate::services::consumers::dir::BookmarkDir;
use crate::services::spread::spread;
use crate::{Error, LogId, Result, limits};

pub struct Survey {
    log_id: LogId,
    /// The number of the chain's next object, and the log's earliest position, before any bookmark was read.
    pub next_sequence: u64,
    pub retained_from: u64,
    /// The log's end after all were read.
    pub end: u64,
    /// In the order of their names.
    bookmarks: Vec<CarriedBookmark>,
    /// For each group with a journal: its stamp, and its place in `bookmarks`.
    stamps: BTreeMap<String, (Stamp, usize)>,
    /// The places of those that could not be read.
    unreadable: Vec<usize>,
    run_bytes: usize,
    pub attachment: Vec<u8>,
    pub digest: u64,
}

pub fn finds_any(link: &Link) -> bool {
    let list = || {
        BookmarkDir::open(&link.folder, link.views.view()?.settings().log_id, false)?
            .map(|dir| dir.list())
            .transpose()
    };
    list().is_ok_and(|names| names.is_some_and(|names| !names.is_empty()))
}

impl Survey {
    /// `None` for a log of format 1, whose objects cannot point to bookmarks.
    pub fn take(link: &Link, mut last: Option<Self>) -> Result<Option<Self>> {
        let view = link.views.view()?;
        if view.state().format == Format::One {
            return Ok(None);
        }
        let mut survey = Self {
            log_id: view.settings().log_id,
            next_sequence: stored(view.settings())?.sequence,
            retained_from: view.earliest_position(),
            end: 0,
            bookmarks: Vec::new(),
            stamps: BTreeMap::new(),
            unreadable: Vec::new(),
            run_bytes: 0,
            attachment: Vec::new(),
            digest: 0,
        };
        if let Some(dir) = BookmarkDir::open(&link.folder, survey.log_id, false)? {
            let mut names = dir.list()?;
            names.dedup_by(|second, first| second.0 == first.0);
            let glances = spread(&view, &names, Width::Full, |(name, kind)| glance(&dir, name, *kind))?;
            for ((name, kind), glance) in names.iter().zip(glances) {
                let read = glance.and_then(|glance| match glance {
                    None => Ok(None),
                    Some(Glance::Whole(bookmark)) => Ok(Some(bookmark)),
                    Some(Glance::Journal(stamp)) => {
                        link.folder.check_open().and_then(|()| check_interrupt())?;
                        survey.read_group(&dir, name, stamp, &mut last)
                    }
                });
                survey.add(name, *kind, read)?;
            }
        }
        survey.end = link.views.view()?.stored_end;
        survey.encode(link).map(|()| Some(survey))
    }

    pub fn is_empty(&self) -> bool {
        self.bookmarks.is_empty()
    }

    pub fn has_unreadable(&self) -> bool {
        !self.unreadable.is_empty()
    }

    /// Lets each bookmark that could not be read stay as the archive has it.
    pub fn fill_in(&mut self, link: &Link, archived: Vec<CarriedBookmark>) -> Result<()> {
        for at in std::mem::take(&mut self.unreadable) {
            if let Ok(found) = archived.binary_search_by(|other| other.name.cmp(&self.bookmarks[at].name)) {
                self.bookmarks[at] = self.within_limit(archived[found].clone());
            }
        }
        self.encode(link)
    }

    fn read_group(
        &mut self,
        dir: &BookmarkDir,
        name: &str,
        stamp: Stamp,
        last: &mut Option<Self>,
    ) -> Result<Option<CarriedBookmark>> {
        let unchanged = last.as_mut().and_then(|last| {
            let (_, at) = last.stamps.remove(name).filter(|(seen, _)| *seen == stamp)?;
            let runs = std::mem::take(&mut last.bookmarks[at].runs);
            Some(CarriedBookmark { runs, ..last.bookmarks[at].clone() })
        });
        let group = unchanged.map_or_else(|| load(dir, name), |group| Ok(Some(group)))?;
        self.stamps.extend(group.is_some().then(|| (name.to_owned(), (stamp, self.bookmarks.len()))));
        Ok(group)
    }

    fn add(&mut self, name: &str, kind: Kind, read: Result<Option<CarriedBookmark>>) -> Result<()> {
        let bookmark = match read {
            Ok(None) => return Ok(()),
            Ok(Some(bookmark)) => self.within_limit(bookmark),
            Err(error) if !is_lasting(&error) => return Err(error),
            // Until more is known, it counts as it does for a trim: it holds everything.
            Err(_) => {
                self.unreadable.push(self.bookmarks.len());
                CarriedBookmark::new(name, kind, self.retained_from, true)
            }
        };
        self.bookmarks.push(bookmark);
        Ok(())
    }

    /// A group for whose unfinished records there is no room starts again at the first of them.
    fn within_limit(&mut self, bookmark: CarriedBookmark) -> CarriedBookmark {
        let run_bytes = self.run_bytes + bookmark.run_bytes();
        if run_bytes > limits::CARRIED_PENDING_BYTES {
            return CarriedBookmark {
                position: bookmark.floor(),
                clock_ns: None,
                runs: Vec::new(),
                ..bookmark
            };
        }
        self.run_bytes = run_bytes;
        bookmark
    }

    fn encode(&mut self, link: &Link) -> Result<()> {
        let digest_of = |bytes: &[u8]| SipHasher13::new_with_key(&self.log_id.0).hash(bytes);
        let encoded = carried::encode_bookmarks(&self.bookmarks, digest_of);
        (self.attachment, self.digest) =
            encoded.map_err(|_| Error::out_of_memory(link.folder.disk.path()))?;
        Ok(())
    }
}

/// Such an error would keep the other bookmarks out of the archive for as long as this one exists.
fn is_lasting(error: &Error) -> bool {
    match error {
        Error::Io { error, .. } => error.kind() == ErrorKind::PermissionDenied,
        error => matches!(error, Error::Corrupt { .. } | Error::Unsupported(_)),
    }
}
