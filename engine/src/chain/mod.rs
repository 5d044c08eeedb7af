//! An archive as a chain of write-once objects, numbered from 0.

mod fence;
pub mod fetch;
pub mod link;
pub mod listing;
pub mod store;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;

use self::store::{Reply, Store};
use crate::format::envelope::Unreadable;
use crate::format::names;
use crate::format::object::{self, Label, Object};
use crate::store::folder::Folder;
use crate::sys::fork::Process;
use crate::sys::wait::{SLICE, check_interrupt};
use crate::{Error, LogId, Result};

/// S3 can refuse a PUT because of another one that then fails, but not this often.
pub const REFUSALS: usize = 5;
/// More than a label, so that a later format's is refused by name and not taken for damage.
const LABEL_READ_BYTES: usize = 4096;

/// What has one number in the chain.
pub enum Entry {
    Object(Box<Object>),
    /// From here on the chain is this log's.
    Fence(LogId),
}

pub struct Chain {
    pub store: Box<dyn Store>,
    pub owner: Process,
    /// Closing this handle ends every wait.
    handle: Option<Arc<Folder>>,
}

impl Chain {
    pub fn new(store: Box<dyn Store>, handle: Option<Arc<Folder>>) -> Self {
        Self { store, owner: Process::current(), handle }
    }

    pub fn url(&self) -> &str {
        self.store.url()
    }

    pub fn wait<T>(&self, reply: &Reply<T>) -> Result<T> {
        loop {
            self.handle.iter().try_for_each(|handle| handle.check_open())?;
            match reply.recv_timeout(SLICE) {
                Ok(answer) => return answer.map_err(|error| self.failed(error.to_string())),
                Err(RecvTimeoutError::Timeout) => check_interrupt()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(self.failed("a request was never answered"));
                }
            }
        }
    }

    /// False if the number is taken.
    pub fn create(&self, sequence: u64, bytes: Vec<u8>) -> Reply<bool> {
        self.store.create(&names::object(sequence), bytes)
    }

    pub fn request(&self, sequence: u64) -> Reply<Option<Vec<u8>>> {
        self.store.get(&names::object(sequence), object::MAX_BYTES)
    }

    /// Reads and verifies all of it. `None` if the number is free.
    pub fn find_entry(&self, sequence: u64) -> Result<Option<Entry>> {
        self.wait(&self.request(sequence))?.map(|bytes| self.decode(sequence, bytes)).transpose()
    }

    pub fn entry(&self, sequence: u64) -> Result<Entry> {
        self.find_entry(sequence)?.ok_or_else(|| self.missing(sequence))
    }

    /// Reads only the label. `None` if the number is free.
    pub fn find_label(&self, sequence: u64) -> Result<Option<Label>> {
        let bytes = self.wait(&self.store.get(&names::object(sequence), LABEL_READ_BYTES))?;
        bytes.map(|bytes| self.decode_label(sequence, &bytes)).transpose()
    }

    pub fn label(&self, sequence: u64) -> Result<Label> {
        self.find_label(sequence)?.ok_or_else(|| self.missing(sequence))
    }

    pub fn decode(&self, sequence: u64, bytes: Vec<u8>) -> Result<Entry> {
        let label = self.decode_label(sequence, &bytes)?;
        let Some(span) = label.span else { return Ok(Entry::Fence(label.log_id)) };
        let damaged =
            || self.corrupt(sequence, span.from..span.end.position, "the object fails its checksums");
        Ok(Entry::Object(Box::new(Object::decode(label, bytes).ok_or_else(damaged)?)))
    }

    fn decode_label(&self, sequence: u64, bytes: &[u8]) -> Result<Label> {
        Label::decode(bytes, sequence).map_err(|unreadable| match unreadable {
            Unreadable::Later(format) if format.verified => {
                Error::Unsupported(format!("archive {:?} {format}; use a later firmlog", self.url()))
            }
            _ => self.corrupt(sequence, 0..0, "the object's label is unreadable"),
        })
    }

    pub fn failed(&self, cause: impl Into<String>) -> Error {
        Error::Archive { url: self.url().to_owned(), cause: cause.into() }
    }

    pub fn refuses(&self) -> Error {
        self.failed("it refuses the next object, yet has none of that name")
    }

    pub fn corrupt(&self, sequence: u64, positions: Range<u64>, cause: impl Into<String>) -> Error {
        Error::Corrupt {
            path: Path::new(self.url()).join(names::object(sequence)),
            positions,
            cause: cause.into(),
        }
    }

    pub fn missing(&self, sequence: u64) -> Error {
        self.corrupt(sequence, 0..0, "the object is missing from the archive")
    }

    pub fn foreign(&self, sequence: u64, log_id: LogId) -> Error {
        self.corrupt(sequence, 0..0, format!("the object belongs to another log, {log_id}"))
    }
}

/// Whether `error` is damage in an archive, and not in the log.
pub fn is_damage(error: &Error) -> bool {
    let Error::Corrupt { path, .. } = error else { return false };
    path.file_name().and_then(|name| names::parse_object(name.to_str()?)).is_some()
}
