//! Mounts that no other process sees and that cannot outlive this one.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};

const OWN_NAMESPACE: &str = "/proc/thread-self/ns/mnt";

/// The mount namespace that the process started in.
pub(crate) static FIRST_NAMESPACE: LazyLock<File> =
    LazyLock::new(|| File::open(OWN_NAMESPACE).expect("/proc is mounted"));

/// A mounted file system, detached when dropped.
pub struct Mount(PathBuf);

impl Mount {
    /// Mounts `source`, a file system of type `kind`, on `target`.
    pub fn new(source: &Path, target: &Path, kind: &str, options: &str) -> io::Result<Self> {
        enter_private_namespace()?;
        mount(Some(source), target, Some(kind), MsFlags::empty(), Some(options))
            .map_err(|errno| io::Error::other(format!("cannot mount {source:?} as {kind}: {errno}")))?;
        Ok(Self(target.to_owned()))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = umount2(&self.0, MntFlags::MNT_DETACH);
    }
}

/// Why this process cannot mount file systems of type `kind`, if it cannot.
pub fn missing_for_mounts(kind: &str) -> Option<String> {
    if let Err(error) = enter_private_namespace() {
        return Some(format!("mounting needs root: {error}"));
    }
    // Asking for a mount loads the module, if there is one. Without a source it then fails.
    let nowhere = firmlog_tests::scratch();
    drop(Mount::new(Path::new("none"), nowhere.path(), kind, ""));
    let known = fs::read_to_string("/proc/filesystems").unwrap_or_default();
    (!known.split_whitespace().any(|word| word == kind)).then(|| format!("the kernel has no {kind}"))
}

/// A thread that is in a private namespace stays there: a copy would keep its mounts busy.
pub(crate) fn enter_private_namespace() -> io::Result<()> {
    if FIRST_NAMESPACE.metadata()?.ino() == fs::metadata(OWN_NAMESPACE)?.ino() {
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
    }
    Ok(())
}
