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

/// Clones share their files. It serves one handle at a time, as its locks exclude nobody.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<BTreeMap<String, Arc<MemoryFile>>>>);

impl Disk for MemoryDisk {
    fn path(&self) -> &Path {
        Path::new("memory")
    }

    fn open(&self, name: &str, access: Access, _: Caching) -> io::Result<Arc<dyn File>> {
        let mut files = lock(&self.0);
        if access == Access::Create {
            files.entry(name.into()).or_default();
        }
        Ok(files.get(name).ok_or(ErrorKind::NotFound)?.clone())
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

#[derive(Default)]
struct MemoryFile(Mutex<Vec<u8>>);

impl File for MemoryFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let stored = lock(&self.0);
        io::Read::read(&mut stored.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.allocate(offset + bytes.len() as u64)?;
        lock(&self.0)[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(bytes.len())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        let mut stored = lock(&self.0);
        let len = stored.len().max(bytes as usize);
        stored.resize(len, 0);
        Ok(())
    }

    fn truncate(&self, bytes: u64) -> io::Result<()> {
        lock(&self.0).truncate(bytes as usize);
        Ok(())
    }

    fn metadata(&self) -> io::Result<Metadata> {
        Ok(Metadata { bytes: lock(&self.0).len() as u64, links: 1, direct: true, ..Metadata::default() })
    }

    fn try_lock(&self, _: Lock) -> io::Result<bool> {
        Ok(true)
    }

    fn unlock(&self, _lock: Lock) {}

    fn holder(&self, _: Lock) -> io::Result<Option<Holder>> {
        Ok(None)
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
