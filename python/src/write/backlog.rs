//! Appends from event loops, which may not wait for room in the engine's queue. They wait here, in
//! the order of their calls, whether or not their tasks and loops still exist.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use firmlog::{Error, Log};
use pyo3::prelude::*;

use super::request::Request;
use crate::waiting::lock;

/// How often a blocking call that finds requests waiting offers them to the engine.
const RETRY_TIME: Duration = Duration::from_micros(500);

type Positions = firmlog::Result<Range<u64>>;

/// Holds the engine's answer to a request, once it has taken or refused it.
#[pyclass(frozen, module = "firmlog._firmlog")]
#[derive(Clone, Default)]
pub struct Ticket(Arc<OnceLock<Positions>>);

#[pymethods]
impl Ticket {
    /// Whether the engine has taken it, so that only a failure of the whole log can still end it badly.
    fn is_accepted(&self) -> bool {
        matches!(self.0.get(), Some(Ok(_)))
    }
}

impl Ticket {
    pub fn refusal(&self) -> Option<&Error> {
        self.0.get()?.as_ref().err()
    }
}

enum Append {
    Records(Py<Request>),
    /// A batch without records has no position to wait for, so it keeps its turn until it is durable.
    Conditions(Pin<Box<dyn Future<Output = Positions> + Send>>),
}

pub struct Backlog {
    log: Arc<Log>,
    /// Locked only under the GIL and never across Python code, so nobody waits for it, even after a fork.
    waiting: Mutex<VecDeque<(Append, Ticket)>>,
    closing: AtomicBool,
    closed: OnceLock<()>,
}

impl Backlog {
    pub fn new(log: Arc<Log>) -> Self {
        Self { log, waiting: Mutex::default(), closing: AtomicBool::new(false), closed: OnceLock::new() }
    }

    pub fn push(&self, py: Python<'_>, request: Py<Request>) -> Ticket {
        let append = match request.get().without_records().cloned() {
            None => Append::Records(request),
            Some(conditions) => {
                let log = self.log.clone();
                Append::Conditions(Box::pin(async move { log.append_batch_async(conditions.on(&[])).await }))
            }
        };
        let ticket = Ticket::default();
        let is_first = {
            let mut waiting = lock(&self.waiting);
            waiting.push_back((append, ticket.clone()));
            waiting.len() == 1
        };
        if is_first {
            self.admit(py);
        }
        ticket
    }

    /// True if nothing waits any more. Otherwise the log's descriptor says when to try again.
    pub fn admit(&self, _py: Python<'_>) -> bool {
        loop {
            let mut waiting = lock(&self.waiting);
            let Some((append, ticket)) = waiting.front_mut() else { return true };
            let Poll::Ready(answer) = self.offer(append) else { return false };
            ticket.0.get_or_init(|| answer);
            let admitted = waiting.pop_front();
            // Freeing the records can run Python code.
            drop(waiting);
            drop(admitted);
        }
    }

    /// Comes before every blocking write, so that none overtakes an earlier call.
    pub fn drain(&self, py: Python<'_>) -> PyResult<()> {
        self.drain_with(py, || py.check_signals())
    }

    /// For the end of a handle, when giving up would withdraw appends. Signals wait until afterwards.
    pub fn drain_to_the_end(&self, py: Python<'_>) {
        let Ok(()) = self.drain_with::<Infallible>(py, || Ok(()));
    }

    fn drain_with<E>(&self, py: Python<'_>, go_on: impl Fn() -> Result<(), E>) -> Result<(), E> {
        let Some(last) = lock(&self.waiting).back().map(|(_, ticket)| ticket.clone()) else { return Ok(()) };
        while !self.admit(py) && last.0.get().is_none() {
            py.detach(|| std::thread::sleep(RETRY_TIME));
            go_on()?;
        }
        Ok(())
    }

    fn offer(&self, append: &mut Append) -> Poll<Positions> {
        match append {
            Append::Conditions(future) => future.as_mut().poll(&mut Context::from_waker(Waker::noop())),
            Append::Records(request) => {
                match request.get().with_batch(|batch| self.log.try_submit_batch(batch)) {
                    Err(Error::Again) => Poll::Pending,
                    answer => Poll::Ready(answer),
                }
            }
        }
    }

    /// How the ticket's append ended, once it has.
    pub fn outcome(&self, ticket: &Ticket) -> Option<Positions> {
        let positions = match ticket.0.get()?.clone() {
            Ok(positions) if !positions.is_empty() => positions,
            settled => return Some(settled),
        };
        match self.log.wait(positions.end - 1, Some(Duration::ZERO)) {
            Err(Error::Timeout) => None,
            Err(Error::OutcomeUnknown { cause, .. }) => Some(Err(Error::OutcomeUnknown { positions, cause })),
            waited => Some(waited.map(|()| positions)),
        }
    }

    /// The engine tells only the first closer of a failure, so later ones wait for that one.
    pub fn close_log(&self) -> firmlog::Result<()> {
        if !self.closing.swap(true, SeqCst) {
            let closed = self.log.close();
            self.closed.get_or_init(|| ());
            return closed;
        }
        if let Err(Error::Forked) = self.log.fd() {
            return Err(Error::Forked);
        }
        self.closed.wait();
        Ok(())
    }

    pub fn is_closed(&self) -> bool {
        self.closed.get().is_some()
    }
}
