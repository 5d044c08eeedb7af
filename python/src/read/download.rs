//! Trimmed records on their way from the archive. A thread waits for the network, so that a loop, a
//! signal handler or the reader's `close` never has to.

use std::cell::OnceCell;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use firmlog::{Log, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SigSet, SigmaskHow};

use super::chunk::Chunk;
use super::feed::Demand;
use crate::memory;

thread_local! {
    /// The bell of this thread's download. Once that is gone, nobody wants the records.
    static BELL: OnceCell<Weak<EventFd>> = const { OnceCell::new() };
}

/// Some records, where the next ones start, and what came between the two.
pub struct Piece {
    pub records: Chunk,
    pub next_position: u64,
    pub outcome: Result<()>,
}

pub struct Download {
    /// Absent only while this is dropped.
    pieces: Option<Receiver<Piece>>,
    /// Rung after each piece.
    bell: Arc<EventFd>,
    process: u32,
}

impl Download {
    /// The last piece is the one that fails, or that reaches the end of `positions`.
    pub fn start(log: Arc<Log>, positions: Range<u64>) -> io::Result<Self> {
        let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
        let ((sender, pieces), rope) = (sync_channel(1), Arc::downgrade(&bell));
        // The thread inherits this mask, which leaves the signals to Python's threads.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let thread = std::thread::Builder::new().name("firmlog-fetch".to_owned()).spawn(move || {
            BELL.with(|bell| bell.get_or_init(|| rope).strong_count());
            firmlog::interruptible(|| own_bell().is_none(), || fetch(log, positions, &sender));
        });
        mask.thread_set_mask()?;
        thread.map(|_| Self { pieces: Some(pieces), bell, process: std::process::id() })
    }

    pub fn next_piece(&self) -> Poll<Piece> {
        let _ = self.bell.read();
        match self.pieces.as_ref().expect("it is not being dropped").try_recv() {
            Ok(piece) => {
                // The ring that was just reset may have been for the next one.
                let _ = self.bell.write(1);
                Poll::Ready(piece)
            }
            Err(TryRecvError::Empty) => Poll::Pending,
            Err(TryRecvError::Disconnected) => panic!("the thread that reads the archive has panicked"),
        }
    }

    /// Readable when a piece may have come.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn sleep(&self, longest: Duration) {
        let timeout = PollTimeout::try_from(longest).unwrap_or(PollTimeout::MAX);
        // A signal only makes the caller look sooner.
        let _ = poll(&mut [PollFd::new(self.fd(), PollFlags::POLLIN)], timeout);
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            // In a forked child the thread is gone, and may have left the channel locked.
            std::mem::forget(self.pieces.take());
        } else {
            // A task that sleeps on a copy of the descriptor would otherwise never look again.
            let _ = self.bell.write(1);
        }
    }
}

fn own_bell() -> Option<Arc<EventFd>> {
    BELL.with(|bell| bell.get()?.upgrade())
}

fn fetch(log: Arc<Log>, positions: Range<u64>, sender: &SyncSender<Piece>) {
    let mut reader = log.read_archived(Some(positions.start)).map(|reader| reader.until(positions.end));
    // A forgotten handle closes when it is the log's last owner.
    drop(log);
    let mut next_position = positions.start;
    loop {
        let mut records = Chunk::new(next_position);
        let outcome = reader.as_mut().map_err(|error| error.clone()).and_then(|reader| {
            let outcome = Demand::READ_AHEAD.read(reader, &mut records);
            // A record for which there was no room has been read, but is still due.
            let is_short = outcome.as_ref().is_err_and(memory::is_exhausted);
            next_position = if is_short { records.positions().end } else { reader.position() };
            outcome
        });
        let is_last = outcome.is_err() || next_position >= positions.end;
        let is_wanted = sender.send(Piece { records, next_position, outcome }).is_ok();
        let _ = own_bell().map(|bell| bell.write(1));
        if is_last || !is_wanted {
            return;
        }
    }
}
