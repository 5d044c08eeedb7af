//! The `pwrite` back end.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::{Buffer, File, Queue, Write};
use crate::Io;

/// Does each write as it is pushed, and keeps the result for later.
#[derive(Default)]
pub struct PlainQueue {
    done: VecDeque<(Buffer, io::Result<()>)>,
}

impl Queue for PlainQueue {
    fn backend(&self) -> Io {
        Io::Sync
    }

    fn push(&mut self, file: &Arc<dyn File>, write: Write) {
        let result = file.write_all_at(&write.buffer[..write.len], write.offset);
        self.done.push_back((write.buffer, result));
    }

    fn start(&mut self) {}

    fn pop(&mut self) -> Option<(Buffer, io::Result<()>)> {
        self.done.pop_front()
    }
}
