//! Threads that read the next blocks of a long read in reverse, while the reader gives out the last one.
//!
//! They only save time. A thread gives up on a block at any obstacle, and the reader then reads that
//! stretch itself, and meets the gap, the damage or the trim in its turn.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use super::block::{Block, Filled};
use super::filter::Filter;
use super::source::{Fetch, Source};
use crate::io::thread;

/// Each thread waits for the drive and then checks what came, so this many keep both the drive and two cores busy.
const THREADS: usize = 3;

pub struct BlocksAhead {
    /// In the order in which their blocks are due.
    workers: VecDeque<Worker>,
    /// Everything from here on has been asked for.
    upper: u64,
    floor: u64,
}

struct Worker {
    requests: Sender<Block>,
    results: Receiver<Option<Block>>,
    thread: JoinHandle<()>,
    is_busy: bool,
}

impl BlocksAhead {
    /// Starts on the blocks below `last`, down to `floor`. `None` where there are no threads for it.
    pub fn start(source: &Source, filter: &Filter, last: &Block, floor: u64) -> Option<Self> {
        let floor = floor.max(source.home.view()?.earliest_position());
        if last.positions.start <= floor || !source.home.allows_threads() {
            return None;
        }
        let mut ahead = Self { workers: VecDeque::new(), upper: last.positions.start, floor };
        while ahead.workers.len() < THREADS && ahead.upper > floor {
            let worker = Worker::spawn(source.for_blocks(), filter.clone())?;
            ahead.request(worker, Block::new(), last.fitting_records());
        }
        Some(ahead)
    }

    /// Puts the next block in the place of `last`, whose memory is used again. False if there is none.
    pub fn next(&mut self, last: &mut Block) -> bool {
        let result = self.workers.front().filter(|worker| worker.is_busy).map(|worker| worker.results.recv());
        let Some(Ok(Some(block))) = result else { return false };
        let (worker, spare) =
            (self.workers.pop_front().expect("it answered"), std::mem::replace(last, block));
        self.request(worker, spare, last.fitting_records());
        true
    }

    fn request(&mut self, mut worker: Worker, mut block: Block, records: u64) {
        let start = self.upper.saturating_sub(records).max(self.floor);
        block.restart(start..std::mem::replace(&mut self.upper, start));
        worker.is_busy = !block.positions.is_empty() && worker.requests.send(block).is_ok();
        self.workers.push_back(worker);
    }
}

impl Worker {
    fn spawn(mut source: Source, filter: Filter) -> Option<Self> {
        let ((requests, inbox), (outbox, results)) = (mpsc::channel::<Block>(), mpsc::channel());
        let thread = thread::spawn("firmlog-read", move || {
            for mut block in inbox {
                source.seek(block.positions.start);
                let is_filled =
                    block.fill(&mut source, &filter, Fetch::Never).is_ok_and(|how| how == Filled::Wholly);
                if outbox.send(is_filled.then_some(block)).is_err() {
                    break;
                }
            }
        });
        Some(Self { requests, results, thread: thread.ok()?, is_busy: false })
    }
}

impl Drop for BlocksAhead {
    fn drop(&mut self) {
        for Worker { requests, results, thread, .. } in self.workers.drain(..) {
            drop((requests, results));
            thread::join(thread);
        }
    }
}
