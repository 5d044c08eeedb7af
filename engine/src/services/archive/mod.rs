//! The archive: folding records into it before any trim, and getting them back.

mod alone;
pub mod apart;
pub mod archiver;
mod carry;
pub mod chain;
pub mod cursor;
pub mod fold;
pub mod heal;
pub mod link;
mod pack;
pub mod past;
pub mod prune;
pub mod restore;
pub mod set;
mod sign;
pub mod standalone;
mod start;
pub mod survey;
pub mod target;
mod turn;
pub mod verify;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::core::store::control::Update;
use crate::format::archiving::StoredArchive;
use crate::format::object::Object;
use crate::format::settings::Settings;
use crate::services::archive::chain::Chain;
use crate::services::archive::link::Link;
use crate::{Error, Reader, Result};

fn no_archive() -> Error {
    Error::InvalidArgument("the log has no archive; set one first".to_owned())
}

/// The archive that the log may still fold into.
fn stored(settings: &Settings) -> Result<&StoredArchive> {
    settings.check_not_fenced()?;
    settings.archiving.current.as_ref().ok_or_else(no_archive)
}

/// Changes what is stored about the archive, unless that is no longer the one at `url`.
fn change_stored(link: &Link, url: &str, change: impl FnOnce(&mut StoredArchive)) -> Result<()> {
    let mut update = Update::of_settings(&link.folder)?;
    let Some(stored) = update.settings.archiving.current.as_mut().filter(|stored| stored.url == url) else {
        return Ok(());
    };
    let before = stored.clone();
    change(stored);
    if *stored == before { Ok(()) } else { update.store() }
}

/// Two copies of a folder would write two histories under one id.
fn check_home(link: &Link, stored: &StoredArchive) -> Result<()> {
    if link.folder.has_identity(stored.home)? {
        return Ok(());
    }
    let cause = "this folder is a copy of the log that archives there; give it another archive, or, if the \
                 original is gone for good, unset this one and set it again";
    Err(Error::Archive { url: stored.url.clone(), cause: cause.to_owned() })
}

/// An object under the log's id may still be from a copy or a snapshot that has gone its own way.
fn check_same_records(link: &Arc<Link>, chain: &Chain, object: &Object) -> Result<()> {
    let differs = |position| chain.other_history(&format!("from position {position} on"));
    let view = link.views.view()?;
    let mut reader = None;
    for frame in object.frames() {
        for archived in frame.records() {
            let position = archived.position;
            if position >= view.next_position {
                return Err(differs(view.next_position));
            }
            let is_gap = view.settings().gaps.covers(&(position..position + 1));
            if position < link.views.earliest_position.load(Relaxed) || is_gap {
                reader = None;
                continue;
            }
            let mut compare = || {
                let reader = match &mut reader {
                    Some(reader) => reader,
                    none => none.insert(Reader::new(link.views.clone(), Some(position))?),
                };
                Ok(reader.next_record()? == Some(archived))
            };
            match compare() {
                Ok(true) | Err(Error::Trimmed { .. }) => {}
                Ok(false) => return Err(differs(position)),
                Err(error) => return Err(error),
            }
        }
    }
    if object.extent.end.position > view.next_position { Err(differs(view.next_position)) } else { Ok(()) }
}
