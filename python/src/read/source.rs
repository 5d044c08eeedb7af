//! Where a feed's records come from: the log, and on request the archive for those that were trimmed.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use firmlog::{Error, Log, Reader, Result};

use super::chunk::Chunk;
use super::download::Download;
use super::feed::{Demand, Extent};

pub struct Source {
    state: State,
    /// This also keeps the log open for an Arrow stream.
    log: Arc<Log>,
    extent: Extent,
}

enum State {
    /// This reader never goes to the archive, so no trim can make it wait for the network.
    Local(Reader),
    Downloading {
        download: Download,
        position: u64,
        end: u64,
    },
    /// Between the two, or released, at this position.
    Unopened(u64),
}

impl Source {
    /// `opened` is the log's answer to a request for a reader.
    pub fn new(log: &Arc<Log>, opened: Result<Reader>, extent: Extent) -> Result<Self> {
        let state = match opened {
            Err(Error::Trimmed { position, .. }) if extent.archive => State::Unopened(position),
            opened => State::Local(opened?.until(extent.end)),
        };
        Ok(Self { state, log: log.clone(), extent })
    }

    pub fn position(&self) -> u64 {
        match &self.state {
            State::Local(reader) => reader.position(),
            State::Downloading { position, .. } | State::Unopened(position) => *position,
        }
    }

    /// Frees the reader and its files. The next read starts again at `position`.
    pub fn release(&mut self, position: u64) {
        self.state = State::Unopened(position);
    }

    /// Whether the next record exists, and is only on its way.
    pub fn is_downloading(&self) -> bool {
        matches!(self.state, State::Downloading { .. })
    }

    /// Adds what is at hand to `chunk`, until that meets the demand.
    pub fn read(&mut self, demand: Demand, chunk: &mut Chunk) -> Result<()> {
        while !demand.is_met_by(chunk) && self.position() < self.extent.end {
            match &mut self.state {
                State::Local(reader) => match demand.read(reader, chunk) {
                    Err(Error::Trimmed { .. }) if self.extent.archive => {
                        self.state = State::Unopened(reader.position());
                    }
                    outcome => return outcome,
                },
                State::Unopened(_) => self.state = self.open()?,
                State::Downloading { download, position, end } => {
                    // After a close or a fork, no piece may ever come.
                    self.log.next_position()?;
                    let Poll::Ready(piece) = download.next_piece() else { break };
                    chunk.extend(&piece.records)?;
                    *position = piece.next_position;
                    if piece.outcome.is_err() || position >= end {
                        self.state = State::Unopened(piece.next_position);
                    }
                    piece.outcome?;
                }
            }
        }
        Ok(())
    }

    /// Sleeps until records may have come.
    pub fn sleep(&mut self, longest: Duration) -> Result<()> {
        match &mut self.state {
            State::Local(reader) => match reader.wait(Some(longest)) {
                Err(Error::Trimmed { .. }) if self.extent.archive => {}
                waited => return waited.map(drop),
            },
            State::Downloading { download, .. } => download.sleep(longest),
            State::Unopened(_) => {}
        }
        Ok(())
    }

    /// Readable when records may have come, until the next read. `None` if that is due now.
    pub fn fd(&mut self) -> Result<Option<BorrowedFd<'_>>> {
        match &mut self.state {
            State::Local(reader) => reader.fd().map(Some),
            State::Downloading { download, .. } => Ok(Some(download.fd())),
            State::Unopened(_) => Ok(None),
        }
    }

    fn open(&self) -> Result<State> {
        match self.log.read(Some(self.position())) {
            Err(Error::Trimmed { position, earliest_position }) if self.extent.archive => {
                let end = earliest_position.min(self.extent.end);
                let download = Download::start(self.log.clone(), position..end).map_err(no_download)?;
                Ok(State::Downloading { download, position, end })
            }
            opened => Ok(State::Local(opened?.until(self.extent.end))),
        }
    }
}

fn no_download(error: io::Error) -> Error {
    Error::Io { action: "start reading", path: "the archive".into(), error: error.into() }
}
