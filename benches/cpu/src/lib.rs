//! A disk in memory that takes no time beyond copying, so that what remains is the engine's own work.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, UNIX_EPOCH};

use firmlog::Io;
use firmlog::disk::{Access, Buffer, Caching, Disk, File, Holder, Lock, Metadata, Queue, Write};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nobody panicked")
}

/// Clones share their files. It serves one handle at a time, as it treats shared locks as exclusive.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<BTreeMap<String, Arc<Inode>>>>);

impl Disk for MemoryDisk {
    fn path(&self) -> &Path {
        Path::new("memory")
    }

    fn open(&self, name: &str, access: Access, _: Caching) -> io::Result<Arc<dyn File>> {
        let mut files = lock(&self.0);
        if matches!(access, Access::Create | Access::CreateForLocks) {
            files.entry(name.into()).or_default();
        }
        let inode = files.get(name).ok_or(ErrorKind::NotFound)?.clone();
        Ok(Arc::new(MemoryFile { inode, id: fastrand::u64(..) }))
    }

    /// The benchmarks keep no bookmarks, so nothing is ever looked up there.
    fn subfolder(&self, _: &str, create: bool) -> io::Result<Box<dyn Disk>> {
        if create { Ok(Box::<Self>::default()) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(lock(&self.0).keys().cloned().collect())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = lock(&self.0);
        let file = files.remove(from).ok_or(ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(lock(&self.0).remove(name).map(drop).ok_or(ErrorKind::NotFound)?)
    }

    fn sync_folder(&self) -> io::Result<()> {
        Ok(())
    }

    fn sync_ancestors(&self) -> io::Result<()> {
        Ok(())
    }

    fn queue(&self, _: Io) -> firmlog::Result<(Box<dyn Queue>, String)> {
        Ok((Box::<MemoryQueue>::default(), "the disk is in memory".into()))
    }

    fn now_ns(&self) -> i64 {
        UNIX_EPOCH.elapsed().expect("the clock is set").as_nanos() as i64
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }

    fn allows_threads(&self) -> bool {
        false
    }
}

struct Inode {
    identity: u64,
    bytes: Mutex<Vec<u8>>,
    /// Which open file has each lock. Without locks, a trim would find no live writer and start a recovery.
    holders: Mutex<BTreeMap<Lock, u64>>,
}

impl Default for Inode {
    fn default() -> Self {
        Self { identity: fastrand::u64(..), bytes: Mutex::default(), holders: Mutex::default() }
    }
}

struct MemoryFile {
    inode: Arc<Inode>,
    id: u64,
}

impl Drop for MemoryFile {
    fn drop(&mut self) {
        lock(&self.inode.holders).retain(|_, holder| *holder != self.id);
    }
}

impl File for MemoryFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let stored = lock(&self.inode.bytes);
        io::Read::read(&mut stored.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.allocate(offset + bytes.len() as u64)?;
        lock(&self.inode.bytes)[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(bytes.len())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        let mut stored = lock(&self.inode.bytes);
        let len = stored.len().max(bytes as usize);
        stored.resize(len, 0);
        Ok(())
    }

    fn truncate(&self, bytes: u64) -> io::Result<()> {
        lock(&self.inode.bytes).truncate(bytes as usize);
        Ok(())
    }

    fn metadata(&self) -> io::Result<Metadata> {
        let (bytes, identity) = (lock(&self.inode.bytes).len() as u64, self.inode.identity);
        Ok(Metadata { bytes, identity, links: 1, direct: true, ..Metadata::default() })
    }

    fn try_lock(&self, which: Lock) -> io::Result<bool> {
        Ok(*lock(&self.inode.holders).entry(which).or_insert(self.id) == self.id)
    }

    fn unlock(&self, which: Lock) {
        lock(&self.inode.holders).retain(|held, holder| (*held, *holder) != (which, self.id));
    }

    fn holder(&self, which: Lock) -> io::Result<Option<Holder>> {
        let is_held = lock(&self.inode.holders).get(&which).is_some_and(|holder| *holder != self.id);
        Ok(is_held.then_some(Holder { pid: None }))
    }

    fn wait(&self, _offset: usize, _seen: u32, _timeout: Option<Duration>) {}

    fn wake_all(&self, _offset: usize) {}

    fn fd(&self) -> Option<RawFd> {
        None
    }
}

#[derive(Default)]
struct MemoryQueue(VecDeque<(Buffer, io::Result<()>)>);

impl Queue for MemoryQueue {
    fn backend(&self) -> Io {
        Io::Sync
    }

    fn push(&mut self, file: &Arc<dyn File>, write: Write) {
        let outcome = file.write_all_at(&write.buffer[..write.len], write.offset);
        self.0.push_back((write.buffer, outcome));
    }

    fn start(&mut self) {}

    fn pop(&mut self) -> Option<(Buffer, io::Result<()>)> {
        self.0.pop_front()
    }
}
