//! The file systems that a drive can carry, and their tools.

use std::io;
use std::path::Path;
use std::process::Command;

use crate::mount::{Mount, missing_for_mounts};

/// What a drive is formatted with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSystem {
    /// With a journal. A cut may turn sectors that were being written into noise.
    Ext4,
    /// Checked with `e2fsck` before each mount, as at boot.
    Ext4WithoutJournal,
    /// XFS.
    Xfs,
    /// btrfs.
    Btrfs,
}

/// What `e2fsck` has printed.
#[derive(Clone, Debug, Default)]
pub struct Repairs(pub String);

impl Repairs {
    /// Whether they can take a name or bytes that were durable.
    pub fn may_have_harmed_files(&self) -> bool {
        let Self(said) = self;
        let was_torn = ["fails checksum", "directory corrupted", "invalid extent"]
            .iter()
            .any(|&words| said.contains(words));
        // Before it starts again, it takes the blocks of files that it has not seen yet for free ones.
        let has_cloned_too_early =
            said.find("Clone multiply-claimed").is_some_and(|at| said[at..].contains("Restarting"));
        was_torn || has_cloned_too_early
    }
}

impl FileSystem {
    /// Why this machine cannot make and mount it, if it cannot.
    pub(super) fn missing(self) -> Option<String> {
        let mkfs = self.mkfs();
        missing_for_mounts(self.kind())
            .or_else(|| Command::new(&mkfs).arg("-V").output().err().map(|error| format!("{mkfs}: {error}")))
    }

    /// A small size that its `mkfs` accepts.
    pub(super) fn small_bytes(self) -> u64 {
        match self {
            Self::Ext4 | Self::Ext4WithoutJournal => 64 << 20,
            Self::Xfs | Self::Btrfs => 300 << 20,
        }
    }

    pub(crate) fn has_journal(self) -> bool {
        self != Self::Ext4WithoutJournal
    }

    /// The others lose their own metadata to it.
    pub(super) fn survives_noise(self) -> bool {
        self == Self::Ext4
    }

    pub(super) fn format(self, device: &Path) -> io::Result<()> {
        // Lazy initialisation would flush in the background, and so cover for a missing sync.
        const EXT4: &str = "-q -F -b 4096 -m 0 -N 2048 -E nodiscard,lazy_itable_init=0,lazy_journal_init=0";
        let arguments = match self {
            Self::Ext4 => format!("{EXT4} -O has_journal"),
            Self::Ext4WithoutJournal => format!("{EXT4} -O ^has_journal"),
            Self::Xfs | Self::Btrfs => "-q -f -K".to_owned(),
        };
        run(Command::new(self.mkfs()).args(arguments.split(' ')).arg(device), &[0]).map(drop)
    }

    /// Repairs it as at boot.
    pub(super) fn check(self, device: &Path) -> io::Result<Repairs> {
        if self.has_journal() {
            return Ok(Repairs::default());
        }
        // 1 means that it repaired something.
        run(Command::new("e2fsck").env("LC_ALL", "C").arg("-fy").arg(device), &[0, 1]).map(Repairs)
    }

    pub(super) fn mount(self, device: &Path, target: &Path) -> io::Result<Mount> {
        // An open file may keep the mount from before the cut alive, under the same UUID.
        Mount::new(device, target, self.kind(), if self == Self::Xfs { "nouuid" } else { "" })
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Ext4 | Self::Ext4WithoutJournal => "ext4",
            Self::Xfs => "xfs",
            Self::Btrfs => "btrfs",
        }
    }

    fn mkfs(self) -> String {
        format!("mkfs.{}", self.kind())
    }
}

fn run(command: &mut Command, good_statuses: &[i32]) -> io::Result<String> {
    let output = command.output()?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.code().is_some_and(|code| good_statuses.contains(&code)) {
        return Ok(said);
    }
    Err(io::Error::other(format!("{command:?} ended with {}: {said}", output.status)))
}
