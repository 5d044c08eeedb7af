//! A group's file, once it has a journal. All processes reach it through the page cache.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::core::store::two_copies::TwoCopyValue;
use crate::error::SYNCING;
use crate::format::BLOCK_BYTES;
use crate::format::bookmark::{Bookmark, Kind};
use crate::format::journal::live::{
    FAILURE_AT, HEAD_AT, Head, LIVE_BYTES, Live, NEWS_AT, PROOF_AT, PROOF_WORDS_AT, Proof,
};
use crate::io::disk::Lock;
use crate::io::lock;
use crate::services::consumers::stored::Contents;
use crate::{Error, LogId, Result};

/// A read without the lock can meet a write of the live block halfway.
const LIVE_READS: usize = 3;

pub struct GroupFile {
    pub file: LogFile,
    pub folder: Arc<Folder>,
    pub name: String,
    log_id: LogId,
    /// The kernel reports a failed write once for each descriptor, so the threads that share one take turns.
    syncing: Mutex<()>,
    /// A root that holds a whole table lies across the live block, so no failure may be noted there.
    pub has_long_root: AtomicBool,
}

/// A lock on a group's file, until this is dropped.
pub struct Held(Arc<GroupFile>, Lock);

impl GroupFile {
    pub fn new(file: LogFile, folder: Arc<Folder>, log_id: LogId, name: &str) -> Arc<Self> {
        file.file.avoid_read_ahead();
        Arc::new(Self {
            file,
            folder,
            name: name.to_owned(),
            log_id,
            syncing: Mutex::default(),
            has_long_root: false.into(),
        })
    }

    pub fn try_hold(self: &Arc<Self>, lock: Lock) -> Result<Option<Held>> {
        Ok(self.file.try_lock(lock)?.then(|| Held(self.clone(), lock)))
    }

    /// False once the group is deleted.
    pub fn has_name(&self) -> Result<bool> {
        Ok(self.file.file.links().map_err(|error| self.file.failed("examine", error))? > 0)
    }

    /// The root's copies, with its newest and its durable value.
    pub fn read_root(&self) -> Result<(TwoCopyValue, [Bookmark; 2])> {
        Contents::read(&self.file, self.log_id, &self.name, Kind::Group)
            .map(|root| (root.copies, root.values))
    }

    pub fn read_live(&self) -> Result<Live> {
        let read = || {
            let mut bytes = [0; LIVE_BYTES];
            self.file.read_what_remains(&mut bytes, NEWS_AT).map(|_| Live::decode(&bytes))
        };
        let mut live = read()?;
        for _ in 1..LIVE_READS {
            if live.proof.is_none() {
                live = read()?;
            }
        }
        Ok(live)
    }

    /// Writes block by block. A longer write would make the kernel cache the blocks as one large page, which some
    /// file systems write back as a whole, acknowledged blocks and all.
    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let (first, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - offset as usize % BLOCK_BYTES));
        let mut offset = offset;
        self.vital([first].into_iter().chain(rest.chunks(BLOCK_BYTES)).try_for_each(|piece| {
            offset += piece.len() as u64;
            self.file.write(piece, offset - piece.len() as u64)
        }))
    }

    pub fn write_head(&self, head: &Head) -> Result<()> {
        self.write(&head.encode(), HEAD_AT)
    }

    /// Also wakes the workers of the commit that `head` ends, and one of the next commit to lead that.
    pub fn write_proof(&self, proof: &Proof, head: &Head) -> Result<()> {
        self.write(&proof.encode(), PROOF_AT)?;
        self.file.file.wake_one(PROOF_WORDS_AT[usize::from(!head.is_odd)] as usize);
        self.file.file.wake_all(PROOF_WORDS_AT[usize::from(head.is_odd)] as usize);
        Ok(())
    }

    /// Sleeps until the commit with the change that ends at `offset` may be durable, or may need a leader.
    pub fn await_proof(&self, live: &Live, offset: u64, timeout: Option<Duration>) {
        let word = usize::from(live.head.is_some_and(|head| head.is_odd == (offset <= head.sealed)));
        self.file.file.wait(PROOF_WORDS_AT[word] as usize, live.proof_words[word], timeout);
    }

    /// Wakes the workers of every commit.
    pub fn wake_workers(&self) {
        PROOF_WORDS_AT.into_iter().for_each(|word| self.file.file.wake_all(word as usize));
    }

    /// Makes the group's waiting workers look again. It needs no lock, since any change of the word will do.
    pub fn tell_waiters(&self) -> Result<()> {
        self.write(&self.random_word(), NEWS_AT)?;
        self.file.file.wake_all(NEWS_AT as usize);
        Ok(())
    }

    /// Returns how many microseconds it took.
    pub fn sync(&self) -> Result<u32> {
        let started = Instant::now();
        self.syncing(|| self.file.sync())?;
        // A simulated run must not depend on the real clock.
        let took = if self.folder.disk.allows_threads() { started.elapsed() } else { Duration::ZERO };
        Ok(took.as_micros().try_into().unwrap_or(u32::MAX))
    }

    /// Runs `work`, which syncs the file.
    pub fn syncing(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _turn = lock(&self.syncing);
        self.folder.check_running().and_then(|()| self.vital(work()))
    }

    /// Stops the handle for the sake of a failure that another has met.
    pub fn fail_too<T>(&self) -> Result<T> {
        self.folder.vital(Err(Error::io(
            SYNCING,
            &self.file.path,
            std::io::Error::from_raw_os_error(libc::EIO),
        )))
    }

    fn random_word(&self) -> [u8; 4] {
        (self.folder.disk.random() as u32).to_le_bytes()
    }

    /// A failure stops this handle, and tells all others that what they read here may not be on the drive.
    fn vital(&self, result: Result<()>) -> Result<()> {
        if result.is_err() && !self.has_long_root.load(Relaxed) {
            let _ = self.file.write(&self.random_word(), FAILURE_AT);
            self.wake_workers();
        }
        self.folder.vital(result)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.file.file.unlock(self.1);
    }
}
