//! What became of one queued batch.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::core::commit::{self, Writer};
use crate::io::fork::Process;
use crate::{Error, Result};

/// Tells what became of a batch that was given to [`AppendQueue::push`](crate::AppendQueue::push).
///
/// No call on a ticket blocks. A ticket also works for a batch without records, and it still answers
/// after the log is closed. Dropping it does not withdraw the batch.
#[derive(Clone)]
pub struct Ticket(Arc<Shared>);

struct Shared {
    writer: Arc<Writer>,
    owner: Process,
    /// The writer's answer to the batch. Empty while the batch waits for room.
    admission: OnceLock<Result<commit::Ticket>>,
}

impl Ticket {
    pub(super) fn new(writer: Arc<Writer>, owner: Process) -> Self {
        Self(Arc::new(Shared { writer, owner, admission: OnceLock::new() }))
    }

    pub(super) fn answer(&self, admission: Result<commit::Ticket>) {
        self.0.admission.get_or_init(|| admission);
    }

    /// Whether the log has taken the batch: its provisional positions, or the reason for the refusal.
    /// `None` while the batch waits for room. Once it is taken, only a stop of the whole log can fail it.
    pub fn admission(&self) -> Option<Result<Range<u64>>> {
        let admission = self.0.admission.get()?.as_ref();
        Some(admission.map(|admitted| admitted.positions.clone()).map_err(Error::clone))
    }

    /// The batch's positions once it is durable, or the error that [`Log::append_batch`](crate::Log::append_batch)
    /// would have given. `None` until then: ask again when [`Log::fd`](crate::Log::fd) is readable.
    pub fn outcome(&self) -> Option<Result<Range<u64>>> {
        if let Err(forked) = self.0.owner.check() {
            return Some(Err(forked));
        }
        Some(match self.0.admission.get()? {
            Ok(admitted) => self.0.writer.outcome(admitted)?.map(|()| admitted.positions.clone()),
            Err(refusal) => Err(refusal.clone()),
        })
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").field("admission", &self.admission()).finish_non_exhaustive()
    }
}
