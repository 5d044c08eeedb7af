//! Fingerprints of a log's surroundings, to compare before and after a cut.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

use crc32c::{crc32c, crc32c_append};

use crate::commands::doctor::{Drive, Mount};

#[derive(Clone, Copy)]
pub struct Site {
    /// Of the folder's path and its mount point. It tells a log that vanished from a mistyped path, and
    /// from a drive that is not mounted yet.
    pub place: u32,
    /// Changes when the machine starts, and when the drive is attached.
    pub power: u32,
}

impl Site {
    /// The folder need not exist.
    pub fn of(dir: &Path) -> Self {
        let dir = path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
        let (existing, missing) = dir
            .ancestors()
            .find_map(|ancestor| Some((ancestor.canonicalize().ok()?, dir.strip_prefix(ancestor).ok()?)))
            .unwrap_or((dir.clone(), Path::new("")));
        let mount = Mount::of(&existing).ok();
        let mount_point = mount.as_ref().map_or("", |mount| &mount.mount_point);
        let resolved = existing.join(missing);
        let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let attachment = mount.as_ref().and_then(Drive::under).and_then(|drive| drive.attachment());
        Self {
            place: resolved.iter().fold(crc32c(mount_point.as_bytes()), |sum, name| {
                crc32c_append(crc32c_append(sum, b"/"), name.as_bytes())
            }),
            power: crc32c_append(crc32c(&boot), attachment.unwrap_or_default().as_bytes()),
        }
    }
}
