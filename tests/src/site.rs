//! A place for one log, and the back end to use there.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use firmlog::{Error, Io, Log, Mode, Options, limits};

use crate::waiting::abort_if_hung;
use crate::{PATIENCE, scratch, skip};

/// Runs `test` once for each back end, on a path where nothing exists yet.
pub fn each_backend(mut test: impl FnMut(&Site)) {
    for io in [Io::Uring, Io::Sync] {
        let _watchdog = abort_if_hung(io);
        let folder = scratch();
        if io == Io::Uring
            && let Err(Error::Unsupported(why)) = Options::new().io(io).open(folder.path().join("probe"))
        {
            skip(&format!("its io_uring half: {why}"));
            continue;
        }
        println!("with io={io}:");
        test(&Site { path: folder.path().join("log"), io });
    }
}

/// Where a test keeps its log.
#[derive(Clone, Debug)]
pub struct Site {
    pub path: PathBuf,
    pub io: Io,
}

impl Site {
    /// A place for another log, next to this one.
    pub fn beside(&self, name: &str) -> Self {
        Self { path: self.path.with_file_name(name), io: self.io }
    }

    /// The default options, with this site's back end.
    pub fn options(&self) -> Options {
        Options::new().io(self.io)
    }

    #[track_caller]
    pub fn open(&self, mode: Mode) -> Log {
        self.options().mode(mode).open(&self.path).unwrap()
    }

    #[track_caller]
    pub fn writer(&self) -> Log {
        self.open(Mode::Append)
    }

    /// A writer that rolls to a new segment as often as it can.
    #[track_caller]
    pub fn rolling_writer(&self) -> Log {
        self.options().segment_bytes(limits::MIN_SEGMENT_BYTES).open(&self.path).unwrap()
    }

    /// The options of a shared handle that rolls as often as it can, and that only a fault makes time out.
    pub fn shared_options(&self) -> Options {
        self.options().shared(true).timeout(Some(PATIENCE)).segment_bytes(limits::MIN_SEGMENT_BYTES)
    }

    #[track_caller]
    pub fn shared(&self) -> Log {
        self.shared_options().open(&self.path).unwrap()
    }

    /// Every file in the log's folder, without the bookmarks and the socket.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = fs::read_dir(&self.path).unwrap().map(|file| file.unwrap().path()).collect();
        files.retain(|file| !file.is_dir() && !file.ends_with("firmlog.socket"));
        files.sort();
        files
    }

    /// The first position of every segment, in order.
    pub fn segment_starts(&self) -> Vec<u64> {
        let start = |file: &PathBuf| file.file_name()?.to_str()?.strip_suffix(".flog")?.parse().ok();
        self.files().iter().filter_map(start).collect()
    }

    /// The space that the file system has given to the log's files.
    pub fn allocated_bytes(&self) -> u64 {
        self.files().iter().filter_map(|file| file.metadata().ok()).map(|file| file.blocks() * 512).sum()
    }

    /// Every file's name and bytes, to show that something changed nothing.
    pub fn contents(&self) -> BTreeMap<OsString, Vec<u8>> {
        let entry = |file: &PathBuf| (file.file_name().unwrap().to_owned(), fs::read(file).unwrap());
        self.files().iter().map(entry).collect()
    }
}
