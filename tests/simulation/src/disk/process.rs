//! The machine as one process sees it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firmlog::disk::sockets::Sockets;
use firmlog::disk::{Access, Caching, Disk, File, Queue};
use firmlog::{Io, Log, Options};

use super::file::OpenFile;
use super::folder::Inode;
use super::kernel::{Kernel, Opening, Pid};
use super::queue::{PlainQueue, Ring};
use super::sockets::ProcessSockets;
use super::{Fault, Machine, Step, errno};

/// Once it is dead, every call that it makes fails and changes nothing.
#[derive(Clone)]
pub struct Process {
    machine: Machine,
    pid: Pid,
    /// It may write in the folders whose names start with this.
    writable: Option<&'static str>,
    /// The folder that it is a [`Disk`] for: empty, or a subfolder's name with its slash.
    folder: String,
    path: PathBuf,
}

impl Process {
    pub(super) fn new(machine: Machine, writable: Option<&'static str>) -> Self {
        let pid = machine.kernel().spawn();
        Self { machine, pid, writable, folder: String::new(), path: "/simulated".into() }
    }

    /// Opens the machine's log. [`Io::Sync`] writes at once, and the other back ends queue.
    pub fn open(&self, options: &Options) -> firmlog::Result<Log> {
        options.open_simulated(Box::new(self.clone()))
    }

    pub fn id(&self) -> u32 {
        self.pid
    }

    /// Whether it may write the whole log.
    pub fn may_write(&self) -> bool {
        self.writable == Some("")
    }

    pub fn may_keep_bookmarks(&self) -> bool {
        self.writable.is_some()
    }

    pub fn is_alive(&self) -> bool {
        self.machine.kernel().alive.contains(&self.pid)
    }

    pub fn kill(&self) {
        self.machine.kernel().kill(self.pid);
    }

    fn check_access(&self) -> io::Result<()> {
        let may_write = self.writable.is_some_and(|writable| self.folder.starts_with(writable));
        if may_write { Ok(()) } else { Err(errno(libc::EACCES)) }
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}{name}", self.folder)
    }

    fn find(&self, name: &str, create: bool) -> io::Result<Inode> {
        let name = &self.full_name(name);
        let found = self.machine.enter(self.pid)?.drive.find(name);
        if found.is_ok() || !create {
            return found;
        }
        self.check_access()?;
        let (mut kernel, _) = self.machine.step(self.pid, Step::Name)?;
        find_room_for_name(&mut kernel)?;
        Ok(kernel.drive.find(name).unwrap_or_else(|_| kernel.drive.create(name)))
    }

    fn relink(&self, from: &str, to: Option<&str>) -> io::Result<()> {
        self.find(from, false)?;
        self.check_access()?;
        let (mut kernel, _) = self.machine.step(self.pid, Step::Name)?;
        if to.is_some() {
            find_room_for_name(&mut kernel)?;
        }
        kernel.drive.relink(&self.full_name(from), to.map(|to| self.full_name(to)).as_deref())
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
        &self.path
    }

    fn open(&self, name: &str, access: Access, caching: Caching) -> io::Result<Arc<dyn File>> {
        let inode = self.find(name, matches!(access, Access::Create | Access::CreateForLocks))?;
        let writable = access != Access::Read;
        if writable {
            self.check_access()?;
        }
        let id = self.machine.kernel().new_id();
        let opening = Opening { id, pid: self.pid, inode, writable, direct: caching == Caching::Direct };
        Ok(OpenFile::open(self.machine.clone(), opening))
    }

    fn subfolder(&self, name: &str, create: bool) -> io::Result<Box<dyn Disk>> {
        let entry = format!("{name}/");
        self.find(&entry, create)?;
        Ok(Box::new(Self { folder: self.full_name(&entry), path: self.path.join(name), ..self.clone() }))
    }

    fn duplicate(&self) -> io::Result<Box<dyn Disk>> {
        Ok(Box::new(self.clone()))
    }

    fn sockets(&self) -> io::Result<Arc<dyn Sockets>> {
        Ok(Arc::new(ProcessSockets::new(self.machine.clone(), self.pid)))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let mut kernel = self.machine.enter(self.pid)?;
        let mut names = kernel.drive.folder.list(&self.folder);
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
        self.sync_with(|kernel| kernel.drive.folder.sync(&self.folder))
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
