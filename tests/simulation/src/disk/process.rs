//! The machine as one process sees it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use firmlog::disk::{Access, Caching, Disk, File, Queue};
use firmlog::{Io, Log, Options};

use super::file::OpenFile;
use super::kernel::{Kernel, Opening, Pid};
use super::queue::{PlainQueue, Ring};
use super::{Fault, Machine, Step, errno};

/// Once it is dead, every call that it makes fails and changes nothing.
#[derive(Clone)]
pub struct Process {
    machine: Machine,
    pid: Pid,
    may_write: bool,
}

impl Process {
    pub(super) fn new(machine: Machine, may_write: bool) -> Self {
        let pid = machine.kernel().spawn();
        Self { machine, pid, may_write }
    }

    /// Opens the machine's log. [`Io::Sync`] writes at once, and the other back ends queue.
    pub fn open(&self, options: &Options) -> firmlog::Result<Log> {
        options.open_simulated(Box::new(self.clone()))
    }

    pub fn id(&self) -> u32 {
        self.pid
    }

    pub fn may_write(&self) -> bool {
        self.may_write
    }

    pub fn is_alive(&self) -> bool {
        self.machine.kernel().alive.contains(&self.pid)
    }

    pub fn kill(&self) {
        self.machine.kernel().kill(self.pid);
    }

    fn check_access(&self) -> io::Result<()> {
        if self.may_write { Ok(()) } else { Err(errno(libc::EACCES)) }
    }

    fn relink(&self, from: &str, to: Option<&str>) -> io::Result<()> {
        self.machine.enter(self.pid)?.drive.find(from)?;
        self.check_access()?;
        let (mut kernel, _) = self.machine.step(self.pid, Step::Name)?;
        if to.is_some() {
            find_room_for_name(&mut kernel)?;
        }
        kernel.drive.relink(from, to)
    }

    fn sync_with(&self, sync: impl FnOnce(&mut Kernel)) -> io::Result<()> {
        match self.machine.step(self.pid, Step::SyncFolder)? {
            (_, Some(Fault::FailedSync)) => return Err(errno(libc::EIO)),
            (mut kernel, _) => sync(&mut kernel),
        }
        Ok(())
    }
}

/// On a full disk the folder may have to grow, or may not.
fn find_room_for_name(kernel: &mut Kernel) -> io::Result<()> {
    if kernel.drive.free_blocks == Some(0) && kernel.rng.bool() { Err(errno(libc::ENOSPC)) } else { Ok(()) }
}

impl Disk for Process {
    fn path(&self) -> &Path {
        Path::new("/simulated")
    }

    fn open(&self, name: &str, access: Access, caching: Caching) -> io::Result<Arc<dyn File>> {
        let found = self.machine.enter(self.pid)?.drive.find(name);
        let inode = match found {
            Err(_) if access == Access::Create => {
                self.check_access()?;
                let (mut kernel, _) = self.machine.step(self.pid, Step::Name)?;
                find_room_for_name(&mut kernel)?;
                kernel.drive.find(name).unwrap_or_else(|_| kernel.drive.create(name))
            }
            found => found?,
        };
        let writable = access != Access::Read;
        if writable {
            self.check_access()?;
        }
        let id = self.machine.kernel().new_id();
        let opening = Opening { id, pid: self.pid, inode, writable, direct: caching == Caching::Direct };
        Ok(OpenFile::open(self.machine.clone(), opening))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let mut kernel = self.machine.enter(self.pid)?;
        let mut names: Vec<String> = kernel.drive.folder.names().keys().cloned().collect();
        kernel.rng.shuffle(&mut names);
        Ok(names)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.relink(from, Some(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.relink(name, None)
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.sync_with(|kernel| kernel.drive.folder.sync())
    }

    fn sync_ancestors(&self) -> io::Result<()> {
        self.sync_with(|kernel| kernel.drive.folder.is_anchored = true)
    }

    fn queue(&self, io: Io) -> firmlog::Result<(Box<dyn Queue>, String)> {
        let queue: Box<dyn Queue> = match io {
            Io::Sync => Box::new(PlainQueue::default()),
            _ => Box::new(Ring::new(self.machine.clone())),
        };
        Ok((queue, "simulated".to_owned()))
    }

    fn now_ns(&self) -> i64 {
        self.machine.now_ns()
    }

    fn random(&self) -> u64 {
        self.machine.kernel().rng.u64(..)
    }

    fn allows_threads(&self) -> bool {
        false
    }
}
