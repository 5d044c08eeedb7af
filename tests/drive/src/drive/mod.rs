//! The drive, as a test sees it.

mod file_system;
mod image;
mod medium;
mod server;
mod sys;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use tempfile::TempDir;

pub use file_system::{FileSystem, Repairs};
pub use medium::Flushes;
use medium::{Behaviour, Gate, Medium};
use sys::LoopDevice;

use crate::mount::{Mount, enter_private_namespace, missing_for_mounts};

/// What kind of drive to make.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// What it is formatted with.
    pub file_system: FileSystem,
    /// Its size. Only what is not zero takes memory.
    pub bytes: u64,
    /// 512 or 4096.
    pub sector_bytes: usize,
    /// Decides the delays, and what each cut keeps.
    pub seed: u64,
}

impl Spec {
    /// A small drive with 512-byte sectors: 64 MiB for ext4, and 300 MiB for the others.
    pub fn new(file_system: FileSystem) -> Self {
        Self { file_system, bytes: file_system.small_bytes(), sector_bytes: 512, seed: 0 }
    }
}

/// A formatted and mounted drive. Threads may share it. Dropping it frees everything.
pub struct Drive {
    spec: Spec,
    medium: Arc<Mutex<Medium>>,
    path: PathBuf,
    repairs: Mutex<Repairs>,
    /// Declared before the folder, which can go only once nothing is mounted in it.
    mount: Mutex<Option<Mount>>,
    folder: TempDir,
}

impl Drive {
    /// Why this machine cannot make such a drive, if it cannot.
    pub fn missing(file_system: FileSystem) -> Option<String> {
        let missing_device = |path| File::open(path).err().map(|error| format!("{path}: {error}"));
        missing_for_mounts("fuse")
            .or_else(|| missing_device("/dev/fuse"))
            .or_else(|| missing_device("/dev/loop-control"))
            .or_else(|| file_system.missing())
    }

    /// A new drive, or else the calling test is reported as skipped and should return.
    pub fn or_skip(spec: Spec) -> Option<Self> {
        if let Some(reason) = Self::missing(spec.file_system) {
            firmlog_tests::skip(&reason);
            return None;
        }
        Some(Self::new(spec).unwrap_or_else(|error| panic!("cannot make {spec:?}: {error}")))
    }

    /// A new, honest drive without delays.
    pub fn new(spec: Spec) -> io::Result<Self> {
        enter_private_namespace()?;
        let folder = firmlog_tests::scratch();
        let path = folder.path().join("mount");
        fs::create_dir(&path)?;
        let medium = Arc::new(Mutex::new(Medium::new(spec)));
        let drive = Self { spec, medium, path, repairs: Mutex::default(), mount: Mutex::new(None), folder };
        let device = drive.attach()?;
        spec.file_system.format(&device.path)?;
        drive.medium().note_format();
        *drive.mount.lock().unwrap() = Some(spec.file_system.mount(&device.path, &drive.path)?);
        drive.medium().settle();
        Ok(drive)
    }

    /// Where the file system is mounted, before and after any cut.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Cuts the power, if it is on. What was flushed stays, with a seeded choice of the other
    /// sectors. The file system stays mounted, and all its I/O fails.
    pub fn cut(&self) {
        self.medium().cut();
    }

    /// Lets `requests` writes and flushes through, and cuts the power during the next.
    pub fn cut_after(&self, requests: u32) {
        self.medium().behaviour.requests_until_cut = Some(requests);
    }

    /// False between a cut and [`Drive::power_on`].
    pub fn has_power(&self) -> bool {
        self.medium().powered
    }

    /// Cuts the power if it is still on, and mounts what survived. Files that were open stay dead.
    pub fn power_on(&self) -> io::Result<()> {
        let mut mount = self.mount.lock().unwrap();
        self.cut();
        *mount = None;
        let behaviour = std::mem::take(&mut self.medium().behaviour);
        let device = self.attach()?;
        *self.repairs.lock().unwrap() = self.spec.file_system.check(&device.path)?;
        *mount = Some(self.spec.file_system.mount(&device.path, &self.path)?);
        self.medium().settle();
        self.medium().behaviour = behaviour;
        Ok(())
    }

    /// What the last [`Drive::power_on`] has done to a file system without a journal.
    pub fn repairs(&self) -> Repairs {
        self.repairs.lock().unwrap().clone()
    }

    /// Sets how flushes are answered from now on, across cuts too.
    pub fn set_flushes(&self, flushes: Flushes) {
        self.medium().behaviour.flushes = flushes;
    }

    /// Delays each write by a random time up to `max`, so that a flush can overtake it.
    pub fn delay_writes(&self, max: Duration) {
        self.medium().behaviour.max_write_delay = max;
    }

    /// Calls `cause`, waits for the next write, and keeps it in flight until the result is dropped.
    pub fn hold_next_write(&self, cause: impl FnOnce()) -> mpsc::Sender<()> {
        let ((arrived, arrival), (hold, released)) = (mpsc::channel(), mpsc::channel());
        self.medium().gate = Some(Gate { arrived, released });
        cause();
        arrival.recv_timeout(firmlog_tests::PATIENCE).expect("a write");
        hold
    }

    /// Lets `flushes` flushes through and fails the next, once.
    ///
    /// Its writes stay readable, and no later flush saves them. Only ext4 without a journal, which
    /// could not recover from that, gets them saved by the next. If the flush belonged to the
    /// journal, the file system shuts down until [`Drive::power_on`].
    pub fn fail_flush_after(&self, flushes: u32) {
        self.medium().behaviour.flushes_until_failure = Some(flushes);
    }

    /// Like [`Drive::fail_flush_after`], for a program that syncs on several threads.
    ///
    /// A failed flush drops the writes of all threads and tells only one. No program could be safe if another
    /// thread's flush then succeeded, so where writes are dropped, flushes keep failing until that is cancelled.
    pub fn fail_flushes_after(&self, flushes: u32) {
        let mut medium = self.medium();
        medium.behaviour.flushes_until_failure = Some(flushes);
        medium.behaviour.keeps_failing = medium.drops_writes_of_failed_flush();
    }

    /// Lets all further flushes succeed. False if one has failed already.
    pub fn cancel_flush_failure(&self) -> bool {
        let mut medium = self.medium();
        medium.behaviour.keeps_failing = false;
        medium.behaviour.flushes_until_failure.take().is_some()
    }

    /// Takes every free block, and returns the file to remove to get them back.
    pub fn fill(&self) -> io::Result<PathBuf> {
        let path = self.path.join("ballast");
        let mut file = File::options().create(true).append(true).open(&path)?;
        // Blocks that were just freed, or reserved on a guess, come back only after a sync.
        for _ in 0..3 {
            nix::unistd::syncfs(&file)?;
            for step in [16 << 20, 1 << 20, 64 << 10, 4 << 10] {
                while nix::fcntl::posix_fallocate(&file, file.metadata()?.len() as i64, step).is_ok() {}
            }
            while file.write_all(&[0; 4096]).is_ok() {}
        }
        nix::unistd::syncfs(&file)?;
        Ok(path)
    }

    fn attach(&self) -> io::Result<LoopDevice> {
        self.medium().powered = true;
        let file = server::open(&self.medium, self.spec.bytes, &self.folder.path().join("medium"))?;
        LoopDevice::attach(&file, self.spec.sector_bytes)
    }

    fn medium(&self) -> MutexGuard<'_, Medium> {
        self.medium.lock().unwrap()
    }
}

impl Drop for Drive {
    fn drop(&mut self) {
        // Unmounting need not wait for a slow drive.
        self.medium().behaviour = Behaviour::default();
    }
}
