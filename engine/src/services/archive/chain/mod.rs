//! An archive as a chain of write-once objects, numbered from 0.

mod fence;
pub mod fetch;
pub mod listing;
pub mod times;

use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use crate::core::store::folder::Folder;
use crate::format::envelope::Unreadable;
use crate::format::names;
use crate::format::object::{self, Label, Object, Unusable};
use crate::io::fork::Process;
use crate::io::wait::{SLICE, check_interrupt};
use crate::objects::{Reply, Store};
use crate::{Error, LogId, Result};

/// S3 can refuse a PUT because of another one that then fails (status 409), but not this often.
const REFUSALS: u32 = 8;
/// The pause before the third try. It doubles with each further one.
const REFUSAL_PAUSE: Duration = Duration::from_millis(10);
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
                Ok(Err(error)) if error.kind() == ErrorKind::OutOfMemory => {
                    return Err(Error::out_of_memory(Path::new(self.url())));
                }
                Ok(answer) => return answer.map_err(|error| self.failed(error.to_string())),
                Err(RecvTimeoutError::Timeout) => check_interrupt()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(self.failed("a request was never answered"));
                }
            }
        }
    }

    /// False if the store refuses. That does not prove that the number is taken, so look before relying on it.
    pub fn create(&self, sequence: u64, bytes: Vec<u8>) -> Reply<bool> {
        self.store.create(&names::object(sequence), bytes)
    }

    /// Returns once an object of that name exists, whoever has stored it.
    pub fn ensure(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut refusals = 0;
        while !self.wait(&self.store.create(name, bytes.to_vec()))? && self.wait(&self.peek(name))?.is_none()
        {
            refusals += 1;
            self.pause_after(refusals)?;
        }
        Ok(())
    }

    /// Waits for the next try, after so many refusals of a name that stayed free. It fails after too many.
    pub fn pause_after(&self, refusals: u32) -> Result<()> {
        if refusals >= REFUSALS {
            return Err(self.failed("it keeps refusing a new object, yet has none of that name; try again"));
        }
        if let Some(doublings) = refusals.checked_sub(2) {
            std::thread::sleep(REFUSAL_PAUSE * (1 << doublings));
        }
        check_interrupt()
    }

    /// Asks for enough of an object to hold its label.
    pub fn peek(&self, name: &str) -> Reply<Option<Vec<u8>>> {
        self.store.get(name, LABEL_READ_BYTES)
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
        let bytes = self.wait(&self.peek(&names::object(sequence)))?;
        bytes.map(|bytes| self.decode_label(sequence, &bytes)).transpose()
    }

    pub fn label(&self, sequence: u64) -> Result<Label> {
        self.find_label(sequence)?.ok_or_else(|| self.missing(sequence))
    }

    pub fn decode(&self, sequence: u64, bytes: Vec<u8>) -> Result<Entry> {
        let label = self.decode_label(sequence, &bytes)?;
        let Some(extent) = label.extent else { return Ok(Entry::Fence(label.log_id)) };
        let cause = match Object::decode(label, bytes) {
            Ok(object) => return Ok(Entry::Object(Box::new(object))),
            Err(Unusable::OutOfMemory) => return Err(Error::out_of_memory(Path::new(self.url()))),
            Err(Unusable::Damaged) => "the object fails its checksums".to_owned(),
            Err(Unusable::BadBlock(at, fault)) => format!("the compressed block at byte {at} {fault}"),
            Err(Unusable::TooLarge) => {
                format!("the object claims more than the {} MiB that one may hold", object::MAX_BYTES >> 20)
            }
        };
        Err(self.corrupt(sequence, extent.from..extent.end.position, cause))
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

    /// For an archive into which a copy of the log has folded. `place` says where the two part.
    pub fn other_history(&self, place: &str) -> Error {
        self.failed(format!(
            "it has another history of this log {place}, so a copy has folded into it: a clone of the log's \
             volume, or this log before it was rolled back. This log is unharmed. To keep its history, stop \
             the copy and give this log a new archive; to keep the other history, restore from this archive"
        ))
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

    /// For a chain that should start at `sequence`, and lacks all objects up to some later one.
    pub fn expired(&self, sequence: u64, positions: Range<u64>) -> Error {
        let cause = "the archive's oldest objects are missing, although no prune has removed them. If a lifecycle \
                     rule of the bucket has expired them, turn that rule off. Then put them back, or accept \
                     their loss with a prune whose max age they are past (with force, if the log still has them)";
        self.corrupt(sequence, positions, cause)
    }

    pub fn foreign(&self, sequence: u64, log_id: LogId) -> Error {
        self.corrupt(sequence, 0..0, format!("the object belongs to another log, {log_id}"))
    }
}
