//! Serves one life of the medium as a FUSE file.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    Config, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, INodeNo, InitFlags, KernelConfig,
    LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyEmpty, ReplyOpen, ReplyWrite, Request, Session,
    SessionACL, WriteFlags,
};
use nix::sched::{CloneFlags, setns, unshare};

use super::medium::{Failed, Flushes, Medium};
use super::sys;
use crate::mount::{FIRST_NAMESPACE, Mount};

/// How many requests can be delayed at once, and so overtake each other.
const QUEUE_DEPTH: usize = 6;

struct Server {
    medium: Arc<Mutex<Medium>>,
    life: u64,
    bytes: u64,
}

/// Opens the medium as a file, by way of a short-lived mount on `target`. The server's threads end
/// when the kernel lets go of that file.
pub fn open(medium: &Arc<Mutex<Medium>>, bytes: u64, target: &Path) -> io::Result<File> {
    File::create(target)?;
    let server = Server { medium: medium.clone(), life: medium.lock().unwrap().life, bytes };
    let (report, mounted) = mpsc::channel();
    let path = target.to_owned();
    thread::Builder::new().name("drive".to_owned()).spawn(move || match mount_apart(&path) {
        Ok((device, mount)) => {
            let _ = report.send(Ok(mount));
            let mut config = Config::default();
            config.n_threads = Some(QUEUE_DEPTH);
            // A failure here aborts the connection, which the file's user then hears of.
            let _ = Session::from_fd(server, device.into(), SessionACL::All, config).and_then(Session::run);
        }
        Err(error) => drop(report.send(Err(error))),
    })?;
    let _mount = mounted.recv().map_err(io::Error::other)??;
    File::options().read(true).write(true).open(target)
}

/// Mounts, and sets this thread apart from the rest of the process.
///
/// When the process is killed, threads that wait for the drive cannot end until the FUSE device is
/// closed. So only the server's threads hold it, in a descriptor table of their own. They also leave
/// the private namespace, or the last of them could be left to unmount what it no longer serves.
fn mount_apart(target: &Path) -> io::Result<(File, Mount)> {
    sys::own_descriptors_with_only(FIRST_NAMESPACE.as_raw_fd())?;
    let device = File::options().read(true).write(true).open("/dev/fuse")?;
    let options = format!("fd={},rootmode=100600,user_id=0,group_id=0", device.as_raw_fd());
    let mount = Mount::new(Path::new("firmlog-drive"), target, "fuse", &options)?;
    unshare(CloneFlags::CLONE_FS)?;
    setns(&*FIRST_NAMESPACE, CloneFlags::CLONE_NEWNS)?;
    Ok((device, mount))
}

impl Server {
    fn medium(&self) -> MutexGuard<'_, Medium> {
        self.medium.lock().unwrap()
    }
}

impl Filesystem for Server {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Where the kernel can, it ends a deadlock with an error.
        let _ = config.set_request_timeout(Duration::from_secs(60));
        // Without this the loop device would send one request at a time.
        config.add_capabilities(InitFlags::FUSE_ASYNC_DIO).map_err(|_| io::ErrorKind::Unsupported.into())
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let attributes = FileAttr {
            ino,
            size: self.bytes,
            blocks: self.bytes / 512,
            atime: UNIX_EPOCH,
            mtime: UNIX_EPOCH,
            ctime: UNIX_EPOCH,
            crtime: UNIX_EPOCH,
            kind: FileType::RegularFile,
            perm: 0o600,
            nlink: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            flags: 0,
            blksize: 512,
        };
        reply.attr(&Duration::from_secs(3600), &attributes);
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.opened(FileHandle(0), FopenFlags::FOPEN_DIRECT_IO | FopenFlags::FOPEN_NOFLUSH);
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let read = self.medium().read(self.life, offset as usize, size as usize);
        match read {
            Ok(bytes) => reply.data(&bytes),
            Err(Failed) => reply.error(Errno::EIO),
        }
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let gate = self.medium().gate.take();
        if let Some(gate) = gate {
            let _ = gate.arrived.send(());
            let _ = gate.released.recv();
        }
        let delay = self.medium().next_write_delay();
        thread::sleep(delay);
        let written = self.medium().write(self.life, offset as usize, data);
        match written {
            Ok(()) => reply.written(data.len() as u32),
            Err(Failed) => reply.error(Errno::EIO),
        }
    }

    fn fsync(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        let (completed_writes, flushes) = {
            let medium = self.medium();
            (medium.completed_writes, medium.behaviour.flushes)
        };
        if let Flushes::Slow(delay) = flushes {
            thread::sleep(delay);
        }
        let flushed = self.medium().flush(self.life, completed_writes);
        match flushed {
            Ok(()) => reply.ok(),
            Err(Failed) => reply.error(Errno::EIO),
        }
    }
}
