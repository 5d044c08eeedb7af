//! A machine with one folder, on which all that docs/durability.md allows to go wrong does.

mod content;
mod drive;
mod file;
mod folder;
mod kernel;
mod process;
mod queue;
mod sockets;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::content::Content;
use self::kernel::{Kernel, Opening, Pid};
pub use self::process::Process;
use self::sockets::Network;

/// The unit of alignment, and the most that one torn write can turn to noise.
pub const BLOCK_BYTES: usize = 4096;
/// The unit in which writes tear.
pub const SECTOR_BYTES: usize = 512;

/// What a power cut does to all that was not synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The seed decides for each sector, length and name. Sectors and blocks may become noise.
    Random,
    Everything,
    Nothing,
    /// Every block that was being written becomes noise.
    Noise,
}

/// A call that changes the drive. A fault strikes just before one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A write joins a queue.
    Submit,
    /// A direct write completes.
    Write,
    CachedWrite,
    Sync,
    SyncFolder,
    Resize,
    /// A creation, rename or removal.
    Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    PowerCut(Loss),
    /// The process that takes the step dies. What it wrote stays readable, and stays unsynced.
    Kill,
    /// Some of the bytes are written, and the answer is `EIO`.
    FailedWrite,
    /// The answer is `EIO`. A file's bytes stay readable, and later syncs succeed without saving them.
    FailedSync,
    /// The write succeeds, in the wrong place.
    MisdirectedWrite,
}

impl Fault {
    fn can_strike(self, step: Step) -> bool {
        match self {
            Self::PowerCut(_) | Self::Kill => true,
            Self::FailedWrite => matches!(step, Step::Write | Step::CachedWrite),
            Self::FailedSync => matches!(step, Step::Sync | Step::SyncFolder),
            Self::MisdirectedWrite => step == Step::Write,
        }
    }
}

type Watcher = Arc<dyn Fn(Step) + Send + Sync>;
type Interlude = Box<dyn FnOnce() + Send>;

struct Shared {
    kernel: Mutex<Kernel>,
    watcher: Mutex<Option<Watcher>>,
    interlude: Mutex<Option<Interlude>>,
    /// It runs after this many more reads.
    read_interlude: Mutex<Option<(u64, Interlude)>>,
    /// A queue is handed a `dyn File`, and recognises it by its address.
    openings: Mutex<HashMap<usize, Opening>>,
    network: Network,
}

/// A handle to the machine. The same seed and the same calls give the same bytes.
#[derive(Clone)]
pub struct Machine(Arc<Shared>);

impl Machine {
    /// A machine whose folder is empty, and has just been made.
    pub fn new(seed: u64) -> Self {
        Self::running(Kernel::new(seed))
    }

    /// A second machine in the state that this one would have if all its processes were killed now.
    /// Nothing is synced by this, and `seed` decides what happens from here on.
    pub fn fork(&self, seed: u64) -> Self {
        let mut kernel = self.kernel().clone();
        // With `seed` alone, a fork of a fork would draw the salts and nonces that its files have already.
        let drawn = kernel.rng.u64(..);
        kernel.rng.seed(seed ^ drawn);
        (kernel.armed, kernel.struck) = (None, None);
        kernel.alive.clone().into_iter().for_each(|pid| kernel.kill(pid));
        Self::running(kernel)
    }

    /// A process of the folder's owner.
    pub fn spawn(&self) -> Process {
        Process::new(self.clone(), Some(""))
    }

    /// A process of a user who may only read.
    pub fn spawn_guest(&self) -> Process {
        Process::new(self.clone(), None)
    }

    /// A process of a user who may read, and write in `consumers/` alone.
    pub fn spawn_subscriber(&self) -> Process {
        Process::new(self.clone(), Some("consumers/"))
    }

    /// Cuts the power with [`Loss::Random`], and starts again. Every process is dead.
    pub fn cut_power(&self) {
        self.cut_power_losing(Loss::Random);
    }

    pub fn cut_power_losing(&self, loss: Loss) {
        self.kernel().cut_power(loss);
    }

    /// Lets `steps` steps pass. Then `fault` strikes once, at the first step that it applies to.
    pub fn arm(&self, steps: u64, fault: Fault) {
        let mut kernel = self.kernel();
        (kernel.armed, kernel.struck) = (Some((kernel.steps + steps, fault)), None);
    }

    /// Withdraws the armed fault. If it has struck already, returns it and the id of its process.
    pub fn disarm(&self) -> Option<(Fault, u32)> {
        let mut kernel = self.kernel();
        kernel.armed = None;
        kernel.struck.take()
    }

    pub fn has_fault_struck(&self) -> bool {
        self.kernel().struck.is_some()
    }

    /// Closes the sockets of the processes that have died. A real kernel does that some time after it has released
    /// their locks, or before.
    pub fn reap(&self) {
        self.0.network.reap(self);
    }

    /// The process whose socket takes connections.
    pub fn listener(&self) -> Option<u32> {
        self.0.network.listener()
    }

    /// Calls `watcher` before every step, on the thread that takes it. It may use the machine.
    pub fn watch(&self, watcher: impl Fn(Step) + Send + Sync + 'static) {
        *lock(&self.0.watcher) = Some(Arc::new(watcher));
    }

    pub fn stop_watching(&self) {
        let watcher = lock(&self.0.watcher).take();
        drop(watcher);
    }

    /// Makes some direct writes stop early, or be interrupted before they start.
    pub fn set_short_writes(&self, short_writes: bool) {
        self.kernel().short_writes = short_writes;
    }

    /// `None` is plenty. Overwriting needs no space, as on ext4 and XFS.
    pub fn set_free_bytes(&self, bytes: Option<usize>) {
        self.kernel().drive.free_blocks = bytes.map(|bytes| bytes / BLOCK_BYTES);
    }

    pub fn has_plenty_of_space(&self) -> bool {
        self.kernel().drive.free_blocks.is_none()
    }

    /// Panics after this many more calls: a deadline that does not depend on the real clock.
    pub fn set_call_budget(&self, calls: u64) {
        self.kernel().call_budget = Some(calls);
    }

    /// The clock stands still unless it is stepped.
    pub fn now_ns(&self) -> i64 {
        let interlude = lock(&self.0.interlude).take();
        interlude.into_iter().for_each(|interlude| interlude());
        self.kernel().now_ns
    }

    /// Holds up whoever next reads the clock, and runs `interlude` meanwhile.
    pub fn before_next_clock_reading(&self, interlude: impl FnOnce() + Send + 'static) {
        *lock(&self.0.interlude) = Some(Box::new(interlude));
    }

    /// Lets `reads` reads of files pass, holds up the next, and runs `interlude` meanwhile.
    pub fn before_read(&self, reads: u64, interlude: impl FnOnce() + Send + 'static) {
        *lock(&self.0.read_interlude) = Some((reads, Box::new(interlude)));
    }

    /// Takes back [`Machine::before_read`]. False if its interlude has run.
    pub fn cancel_before_read(&self) -> bool {
        let waiting = lock(&self.0.read_interlude).take();
        waiting.is_some()
    }

    pub fn step_clock(&self, by_ns: i64) {
        self.kernel().now_ns += by_ns;
    }

    pub fn steps(&self) -> u64 {
        self.kernel().steps
    }

    /// Queued writes that have not landed, those of killed processes included.
    pub fn writes_in_flight(&self) -> usize {
        self.kernel().flights.len()
    }

    pub fn bytes_read(&self) -> u64 {
        self.kernel().bytes_read
    }

    /// In order, with those in subfolders.
    pub fn file_names(&self) -> Vec<String> {
        self.kernel().drive.folder.files().map(|(name, _)| name.clone()).collect()
    }

    /// A whole file, as reads see it.
    pub fn file(&self, name: &str) -> Option<Vec<u8>> {
        let drive = &self.kernel().drive;
        let content = drive.content(drive.find(name).ok()?);
        let mut bytes = vec![0; content.len()];
        content.read(&mut bytes, 0);
        Some(bytes)
    }

    /// Creates or overwrites a whole file, durably. That syncs the folder too.
    pub fn set_file(&self, name: &str, bytes: &[u8]) {
        let drive = &mut self.kernel().drive;
        let inode = drive.find(name).unwrap_or_else(|_| drive.create(name));
        *drive.content_mut(inode) = Content::durable(bytes);
        drive.folder.sync_all();
        drive.folder.is_anchored = true;
    }

    /// Removes a file that exists, durably. That syncs the folder too.
    pub fn remove_file(&self, name: &str) {
        let drive = &mut self.kernel().drive;
        drive.relink(name, None).expect("the file exists");
        drive.folder.sync_all();
    }

    /// From now on, every read of the block with this byte fails with `EIO`.
    pub fn make_unreadable(&self, name: &str, offset: usize) {
        let mut kernel = self.kernel();
        let inode = kernel.drive.find(name).expect("the file exists");
        kernel.unreadable.push((inode, offset / BLOCK_BYTES));
    }

    /// Flips a bit in some block that is not all zeros. Returns the file and the byte's offset.
    pub fn flip_random_bit(&self) -> (String, usize) {
        let Kernel { drive, rng, .. } = &mut *self.kernel();
        let blocks = drive.folder.files().flat_map(|(name, inode)| {
            drive.content(inode).used_blocks().map(move |block| (name.clone(), inode, block))
        });
        let (name, inode, block) = rng.choice(blocks.collect::<Vec<_>>()).expect("some file has data");
        // Slots and control copies fill only the start of their blocks.
        let within = if rng.bool() { rng.usize(..256) } else { rng.usize(..BLOCK_BYTES) };
        let offset = (block * BLOCK_BYTES + within).min(drive.content(inode).len() - 1);
        drive.content_mut(inode).flip_bit(offset, rng.u8(..8));
        (name, offset)
    }

    fn running(kernel: Kernel) -> Self {
        Self(Arc::new(Shared {
            kernel: kernel.into(),
            watcher: Mutex::default(),
            interlude: Mutex::default(),
            read_interlude: Mutex::default(),
            openings: Mutex::default(),
            network: Network::default(),
        }))
    }

    fn kernel(&self) -> MutexGuard<'_, Kernel> {
        lock(&self.0.kernel)
    }

    fn count_read(&self) {
        let due = lock(&self.0.read_interlude)
            .take_if(|(reads, _)| std::mem::replace(reads, reads.saturating_sub(1)) == 0);
        due.into_iter().for_each(|(_, interlude)| interlude());
    }

    /// Starts a call that changes nothing on the drive.
    fn enter(&self, pid: Pid) -> io::Result<MutexGuard<'_, Kernel>> {
        let mut kernel = self.kernel();
        kernel.enter(pid).map(|()| kernel)
    }

    /// Starts a call that does.
    fn step(&self, pid: Pid, step: Step) -> io::Result<(MutexGuard<'_, Kernel>, Option<Fault>)> {
        let watcher = lock(&self.0.watcher).clone();
        if let Some(watcher) = watcher {
            drop(self.enter(pid)?);
            watcher(step);
        }
        let mut kernel = self.kernel();
        kernel.step(pid, step).map(|fault| (kernel, fault))
    }
}

/// Handles are still dropped after a failed check, and a second panic would hide the first.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn errno(code: i32) -> io::Error {
    io::Error::from_raw_os_error(code)
}
