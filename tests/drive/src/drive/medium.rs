//! What the drive remembers: a volatile write cache in front of a medium.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use fastrand::Rng;

use super::Spec;
use super::image::{BLOCK_BYTES, Image};

/// How the drive answers a flush.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flushes {
    /// Every write that had completed becomes durable.
    #[default]
    Honest,
    /// The same, after this long.
    Slow(Duration),
    /// Success, and nothing becomes durable. A cut then keeps at most the older half of the cached
    /// writes, whole and in order, so that the file system still mounts.
    Ignored,
}

/// What a test has asked the drive to do. None of it applies while a file system is made or mounted.
#[derive(Clone, Copy, Default)]
pub struct Behaviour {
    pub flushes: Flushes,
    pub max_write_delay: Duration,
    pub requests_until_cut: Option<u32>,
    pub flushes_until_failure: Option<u32>,
    /// Every flush after the one that fails is to fail too.
    pub keeps_failing: bool,
}

/// The drive's answer to a request that it did not carry out.
pub struct Failed;

/// Stops one write: it reports its arrival, and goes on when the other side hangs up.
pub struct Gate {
    pub arrived: Sender<()>,
    pub released: Receiver<()>,
}

pub struct Medium {
    spec: Spec,
    rng: Rng,
    pub behaviour: Behaviour,
    pub gate: Option<Gate>,
    /// Counts the cuts. A request from before the last one fails.
    pub life: u64,
    pub powered: bool,
    readable: Image,
    durable: Image,
    /// The blocks that `mkfs` filled. A file system reads them before it can replay its journal, so
    /// cuts neither tear nor garble them.
    formatted: Image,
    /// Completed writes that no flush has covered, oldest first.
    cache: VecDeque<CachedWrite>,
    pub completed_writes: u64,
}

struct CachedWrite {
    number: u64,
    offset: usize,
    bytes: Vec<u8>,
}

impl Medium {
    pub fn new(spec: Spec) -> Self {
        Self {
            spec,
            rng: Rng::with_seed(spec.seed),
            behaviour: Behaviour::default(),
            gate: None,
            life: 0,
            powered: false,
            readable: Image::default(),
            durable: Image::default(),
            formatted: Image::default(),
            cache: VecDeque::new(),
            completed_writes: 0,
        }
    }

    pub fn read(&self, life: u64, offset: usize, len: usize) -> Result<Vec<u8>, Failed> {
        self.check_power(life)?;
        Ok(self.readable.read(offset, len))
    }

    pub fn next_write_delay(&mut self) -> Duration {
        self.behaviour.max_write_delay.mul_f64(self.rng.f64())
    }

    pub fn write(&mut self, life: u64, offset: usize, bytes: &[u8]) -> Result<(), Failed> {
        self.check_power(life)?;
        self.readable.write(offset, bytes);
        self.cache.push_back(CachedWrite { number: self.completed_writes, offset, bytes: bytes.to_vec() });
        self.completed_writes += 1;
        self.count_request(life)
    }

    /// Finishes a flush that arrived when `completed_writes` writes had completed.
    pub fn flush(&mut self, life: u64, completed_writes: u64) -> Result<(), Failed> {
        self.check_power(life)?;
        self.count_request(life)?;
        let covered = self.cache.partition_point(|write| write.number < completed_writes);
        let is_failing = self.behaviour.keeps_failing && self.behaviour.flushes_until_failure.is_none();
        if is_due(&mut self.behaviour.flushes_until_failure) || is_failing {
            if self.drops_writes_of_failed_flush() {
                self.cache.drain(..covered);
            }
            return Err(Failed);
        }
        if self.behaviour.flushes != Flushes::Ignored {
            self.persist(covered);
        }
        Ok(())
    }

    pub fn drops_writes_of_failed_flush(&self) -> bool {
        self.spec.file_system.has_journal()
    }

    pub fn cut(&mut self) {
        if !std::mem::take(&mut self.powered) {
            return;
        }
        if self.behaviour.flushes == Flushes::Ignored {
            let kept = self.rng.usize(..=self.cache.len() / 2);
            self.persist(kept);
        } else {
            self.tear_cache();
        }
        self.cache.clear();
        self.readable = self.durable.clone();
        self.life += 1;
        (self.behaviour.requests_until_cut, self.behaviour.flushes_until_failure) = (None, None);
        self.behaviour.keeps_failing = false;
    }

    pub fn note_format(&mut self) {
        self.formatted = self.readable.clone();
    }

    /// Mounting may replay a journal and leave the flush for later. If that one failed, the file system
    /// would lose metadata without being told.
    pub fn settle(&mut self) {
        self.persist(self.cache.len());
    }

    fn persist(&mut self, writes: usize) {
        for write in self.cache.drain(..writes) {
            self.durable.write(write.offset, &write.bytes);
        }
    }

    /// Each cut has its own odds and grain, so that "nothing", "nearly all" and "this write but not
    /// that one" are all common.
    fn tear_cache(&mut self) {
        let odds_kept = [0.0, 0.5, 0.5, 0.9, 1.0][self.rng.usize(..5)];
        let grain_bytes = [self.spec.sector_bytes, BLOCK_BYTES, usize::MAX][self.rng.usize(..3)];
        let noisy = self.spec.file_system.survives_noise() && self.rng.bool();
        for write in std::mem::take(&mut self.cache) {
            let spared = self.formatted.touches(write.offset, write.bytes.len());
            let grain_bytes = if spared { grain_bytes.max(BLOCK_BYTES) } else { grain_bytes };
            for (index, piece) in write.bytes.chunks(grain_bytes).enumerate() {
                if self.rng.f64() < odds_kept {
                    self.durable.write(write.offset + index * grain_bytes, piece);
                }
            }
            if noisy && !spared && self.rng.bool() {
                let mut noise = vec![0; self.spec.sector_bytes];
                self.rng.fill(&mut noise);
                let sector = self.rng.usize(..write.bytes.len() / noise.len());
                self.durable.write(write.offset + sector * noise.len(), &noise);
            }
        }
    }

    fn count_request(&mut self, life: u64) -> Result<(), Failed> {
        if is_due(&mut self.behaviour.requests_until_cut) {
            self.cut();
        }
        self.check_power(life)
    }

    fn check_power(&self, life: u64) -> Result<(), Failed> {
        if life == self.life { Ok(()) } else { Err(Failed) }
    }
}

/// Counts down, and is true once.
fn is_due(countdown: &mut Option<u32>) -> bool {
    let due = *countdown == Some(0);
    *countdown = countdown.and_then(|left| left.checked_sub(1));
    due
}
