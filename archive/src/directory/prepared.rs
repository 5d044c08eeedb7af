//! An upload whose file is written ahead of time, and gets its name only when the engine says so.

use std::io;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use firmlog::objects::Reply;

use super::Directory;
use super::files::{Files, Staged};

/// The file and the decision come in either order. Whichever comes second finishes the upload, so that no
/// thread of the store waits for the engine.
enum Half {
    Written(io::Result<Staged>),
    /// Where the answer goes. `None` if the upload was given up.
    Decided(Option<Sender<io::Result<bool>>>),
}

#[derive(Default)]
struct Meeting(Mutex<Option<Half>>);

impl Meeting {
    fn arrive(&self, half: Half, files: &Files) {
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(other) = waiting.take() else { return *waiting = Some(half) };
        match (half, other) {
            (Half::Written(staged), Half::Decided(answer))
            | (Half::Decided(answer), Half::Written(staged)) => {
                answer.map(|answer| answer.send(staged.and_then(|staged| files.publish(staged))));
            }
            _ => unreachable!("each half arrives once"),
        }
    }
}

pub struct Prepared<'a> {
    directory: &'a Directory,
    meeting: Arc<Meeting>,
    answer: Option<Sender<io::Result<bool>>>,
}

impl<'a> Prepared<'a> {
    pub fn start(directory: &'a Directory, name: String, bytes: Vec<u8>) -> Self {
        let meeting = Arc::<Meeting>::default();
        let prepared = Self { directory, meeting: meeting.clone(), answer: None };
        directory.queue(move |files| {
            let staged = files.check_ready().and_then(|()| files.stage(name, bytes));
            meeting.arrive(Half::Written(staged), files);
        });
        prepared
    }

    pub fn finish(mut self) -> Reply<bool> {
        let (sender, reply) = channel();
        self.answer = Some(sender);
        reply
    }
}

impl Drop for Prepared<'_> {
    /// Passes the decision on, whichever it is.
    fn drop(&mut self) {
        let (meeting, decided) = (self.meeting.clone(), Half::Decided(self.answer.take()));
        self.directory.queue(move |files| meeting.arrive(decided, files));
    }
}
