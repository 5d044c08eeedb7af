//! Cuts the power under a busy log again and again, and checks what comes back.
//!
//! The seed fixes the plan and the drive's choices. The order of threads is the kernel's, so a seed
//! makes a failure likely to recur, not certain.

mod ledger;
mod workload;

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, io};

use fastrand::Rng;
use firmlog::{Compression, Error, Io, Log, Mode, Options};

use crate::{Drive, FileSystem, Repairs, Spec};
use ledger::{Finding, Ledger};
use workload::Workload;

/// More than these on one drive are no accident.
const MAX_SPOILED_LOGS: u64 = 2;

/// One run of cuts on one drive.
#[derive(Clone, Copy, Debug)]
pub struct Campaign {
    /// What the drive carries.
    pub file_system: FileSystem,
    /// The writer's back end.
    pub io: Io,
    /// It ends once it has made at least this many cuts.
    pub cuts: u64,
    /// Where its choices come from.
    pub seed: u64,
}

/// What a campaign went through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Power cuts.
    pub cuts: u64,
    /// Those of them that interrupted an open after a crash.
    pub cuts_in_recovery: u64,
    /// Failed flushes that the log ran into.
    pub failed_flushes: u64,
    /// Records that were acknowledged or seen.
    pub records: u64,
    /// Logs without a record whose interrupted creation had left a name with an entry of the wrong type.
    pub spoiled_creations: u64,
    /// Logs that reported damage after `e2fsck` had made a repair that can harm durable files.
    pub spoiled_logs: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.cuts += other.cuts;
        self.cuts_in_recovery += other.cuts_in_recovery;
        self.failed_flushes += other.failed_flushes;
        self.records += other.records;
        self.spoiled_creations += other.spoiled_creations;
        self.spoiled_logs += other.spoiled_logs;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cuts, cuts_in_recovery, failed_flushes, records, spoiled_creations, spoiled_logs } = self;
        write!(
            f,
            "{cuts} power cuts ({cuts_in_recovery} during recovery), {failed_flushes} failed flushes, \
             {records} records acknowledged or seen, {spoiled_creations} spoiled creations, \
             {spoiled_logs} logs spoiled by the file system"
        )
    }
}

impl Campaign {
    /// Runs it, and describes the first thing that went wrong.
    pub fn run(self) -> Result<Tally, String> {
        let mut rng = Rng::with_seed(self.seed);
        let sector_bytes = if rng.u8(..4) == 0 { 4096 } else { 512 };
        let drive = Drive::new(Spec { seed: rng.u64(..), sector_bytes, ..Spec::new(self.file_system) })
            .map_err(|error| format!("{self:?}: {error}"))?;
        drive.delay_writes(Duration::from_millis(1));
        let (ledger, tally) = Default::default();
        let mut run = Run {
            io: self.io,
            file_system: self.file_system,
            drive,
            rng,
            ledger,
            tally,
            logs: 0,
            story: Vec::new(),
            repairs: Vec::new(),
        };
        run.until(self.cuts).map_err(|finding| {
            let what = match finding {
                Finding::Refused(error) => format!("an error on a working drive: {error}"),
                Finding::Wrong(what) => what,
            };
            let story = run.story[run.story.len().saturating_sub(10)..].join(", ");
            let files = [run.path(), run.drive.path().join("lost+found")].map(|folder| describe(&folder));
            format!(
                "{self:?}, after {} cuts: {what}\nthe last steps: {story}\nthe log's files, and those that fsck found: {files:?}\n{}",
                run.tally.cuts,
                String::from_iter(run.repairs.iter().map(|repairs| repairs.0.as_str()))
            )
        })?;
        Ok(run.tally)
    }
}

struct Run {
    io: Io,
    file_system: FileSystem,
    drive: Drive,
    rng: Rng,
    ledger: Mutex<Ledger>,
    tally: Tally,
    logs: u32,
    story: Vec<&'static str>,
    /// Those since the log last passed its check.
    repairs: Vec<Repairs>,
}

type Checked<T = ()> = Result<T, Finding>;

impl Run {
    fn until(&mut self, cuts: u64) -> Checked {
        while self.tally.cuts < cuts {
            match self.rng.u8(..16) {
                0 => self.start_a_new_log()?,
                1..4 => self.fail_a_flush_under_appends()?,
                4 => self.fail_a_flush_in_recovery_or_trim()?,
                _ => {}
            }
            self.cut_under_load()?;
            while self.rng.u8(..3) == 0 {
                self.cut_during_recovery()?;
            }
        }
        self.finish_log()
    }

    /// The cut comes mid-request, or else right after the last acknowledgement or the close.
    fn cut_under_load(&mut self) -> Checked {
        self.story.push("cut under load");
        // A new log's creation is a target too.
        let opened = if self.ledger().id.is_some() { Some(self.open(Mode::Append)?) } else { None };
        let horizon = [15, 60, 250][self.rng.usize(..3)];
        self.drive.cut_after(self.rng.u32(..horizon));
        let Some(log) = opened.map_or_else(|| self.open_unless_cut(Mode::Append), |log| Ok(Some(log)))?
        else {
            return self.power_cycle();
        };
        let batches = if self.rng.u8(..4) == 0 { self.rng.u32(1..4) } else { 200 };
        let mut errors =
            Workload { log: &log, ledger: &self.ledger, batches, trims: true }.run(&mut self.rng);
        if self.rng.bool() {
            errors.extend(self.close(&log).err());
        }
        if let Some(error) = errors.pop().filter(|_| self.drive.has_power()) {
            return Err(error.into());
        }
        self.drive.cut();
        drop(log);
        self.power_cycle()
    }

    fn cut_during_recovery(&mut self) -> Checked {
        self.story.push("cut during recovery");
        self.drive.cut_after(self.rng.u32(..24));
        let recovers = self.ledger().id.is_some();
        let mode = if recovers && self.rng.bool() { Mode::Read } else { Mode::Append };
        let log = self.open_unless_cut(mode)?;
        self.tally.cuts_in_recovery += u64::from(recovers && log.is_none());
        self.drive.cut();
        drop(log);
        self.power_cycle()
    }

    fn fail_a_flush_under_appends(&mut self) -> Checked {
        self.story.push("failed flush under appends");
        let log = self.open(Mode::Append)?;
        self.drive.fail_flushes_after(self.rng.u32(..30));
        let errors =
            Workload { log: &log, ledger: &self.ledger, batches: 500, trims: false }.run(&mut self.rng);
        if errors.is_empty() {
            return Err(Finding::Wrong("no appender heard of a failed flush".to_owned()));
        }
        let later = log.append(b"too late");
        if !matches!(later, Err(Error::Stopped { .. })) || log.close().is_ok() {
            return Err(Finding::Wrong(format!("the log went on after {errors:?}: {later:?}")));
        }
        drop(log);
        self.after_failed_flush()
    }

    fn fail_a_flush_in_recovery_or_trim(&mut self) -> Checked {
        self.story.push("failed flush in recovery or trim");
        self.drive.fail_flushes_after(self.rng.u32(..14));
        let outcome = self.open(Mode::Append).and_then(|log| {
            Workload { log: &log, ledger: &self.ledger, batches: 0, trims: true }.trim(&mut self.rng)?;
            Ok(log.close()?)
        });
        match outcome {
            _ if self.drive.cancel_flush_failure() => outcome,
            Err(Finding::Wrong(_)) => outcome,
            _ => self.after_failed_flush(),
        }
    }

    /// The next open finds bytes that are readable and not durable. Only if the failure has shut the
    /// file system down does a cut come first.
    fn after_failed_flush(&mut self) -> Checked {
        self.tally.failed_flushes += 1;
        self.drive.cancel_flush_failure();
        match fs::write(self.drive.path().join("probe"), b"alive") {
            Ok(()) => Ok(()),
            Err(_) => self.power_cycle(),
        }
    }

    fn start_a_new_log(&mut self) -> Checked {
        self.story.push("new log");
        self.finish_log()?;
        // Without a journal, a folder whose creation was cut short can show the entries of a removed one.
        remove(&self.path(), self.file_system.has_journal()).map_err(broken_rig)?;
        let root = File::open(self.drive.path()).map_err(broken_rig)?;
        nix::unistd::syncfs(root).map_err(|errno| broken_rig(errno.into()))?;
        (self.logs, self.ledger) = (self.logs + 1, Mutex::default());
        Ok(())
    }

    fn finish_log(&mut self) -> Checked {
        self.open(Mode::Append)?.close()?;
        self.tally.records += self.ledger().promised_end;
        Ok(())
    }

    /// Opens the log and checks all of it.
    fn open(&mut self, mode: Mode) -> Checked<Log> {
        let mut options = Options::new().mode(mode).io(self.io).create(self.ledger().id.is_none());
        if mode == Mode::Append {
            options = options
                .tiny_id_list()
                .segment_bytes([64 << 10, 64 << 10, 256 << 10, 4 << 20][self.rng.usize(..4)]);
            // Each time that it is switched on again, a backlog of segments is compressed beside the load.
            options =
                options.compression(if self.rng.bool() { Compression::Zstd } else { Compression::None });
        }
        let log = match options.open(self.path()) {
            Err(error) if self.is_spoiled_creation(&error) => {
                self.story.push("new log after a spoiled creation");
                self.tally.spoiled_creations += 1;
                (self.logs, self.ledger) = (self.logs + 1, Mutex::default());
                options.create(true).open(self.path())?
            }
            opened => opened?,
        };
        match self.ledger().check(&log) {
            Err(Finding::Refused(Error::Corrupt { .. })) if self.may_be_spoiled() => {
                self.story.push("new log after a harmful repair");
                self.tally.spoiled_logs += 1;
                (self.logs, self.ledger, self.repairs) = (self.logs + 1, Mutex::default(), Vec::new());
                drop(log);
                self.open(Mode::Append)
            }
            checked => {
                checked?;
                self.repairs.clear();
                Ok(log)
            }
        }
    }

    /// Whether damage that the log reports may be the work of `e2fsck`. That strikes about one drive in fifty.
    fn may_be_spoiled(&self) -> bool {
        self.repairs.iter().any(Repairs::may_have_harmed_files)
            && self.tally.spoiled_logs < MAX_SPOILED_LOGS
            && self.drive.has_power()
    }

    /// Without a journal, a new name can reach the drive before its inode does, and then shows what that inode was
    /// before. No order of syncs prevents that, and docs/durability.md tells users to start again.
    fn is_spoiled_creation(&mut self, error: &Error) -> bool {
        !self.file_system.has_journal()
            && matches!(error.errno(), Some(libc::ENOTDIR | libc::EISDIR))
            && self.ledger().promised_end == 0
    }

    fn open_unless_cut(&mut self, mode: Mode) -> Checked<Option<Log>> {
        match self.open(mode) {
            Err(Finding::Refused(_)) if !self.drive.has_power() => Ok(None),
            result => result.map(Some),
        }
    }

    /// A close that succeeds acknowledges everything that was submitted.
    fn close(&mut self, log: &Log) -> Result<(), Error> {
        self.story.push("close");
        log.close()?;
        self.ledger().promised_all();
        Ok(())
    }

    fn power_cycle(&mut self) -> Checked {
        self.story.push("power on");
        self.tally.cuts += 1;
        self.drive.power_on().map_err(broken_rig)?;
        self.repairs.push(self.drive.repairs());
        Ok(())
    }

    /// Two folders deep, since the log must make both durable.
    fn path(&self) -> PathBuf {
        self.drive.path().join(format!("{}/log", self.logs))
    }

    fn ledger(&mut self) -> &mut Ledger {
        self.ledger.get_mut().unwrap()
    }
}

/// Removes the files under `folder`, and with `folders_too` all the rest.
fn remove(folder: &Path, folders_too: bool) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { remove(&path, folders_too) } else { fs::remove_file(path) }?;
    }
    if folders_too { fs::remove_dir(folder) } else { Ok(()) }
}

fn describe(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?)));
    files
        .map(|(name, file)| format!("{} (inode {}, {} bytes)", name.display(), file.ino(), file.len()))
        .collect()
}

fn broken_rig(error: io::Error) -> Finding {
    Finding::Wrong(format!("the drive or its file system failed: {error}"))
}
