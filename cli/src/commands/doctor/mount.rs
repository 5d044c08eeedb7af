//! The mount that a folder is on, from the kernel's table.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Mount {
    #[serde(rename = "type")]
    pub kind: String,
    pub source: String,
    pub mount_point: String,
    /// The mount's own options, then its file system's.
    pub options: Vec<String>,
    /// `major:minor`.
    pub device: String,
}

impl Mount {
    /// Asks by descriptor, as comparing paths goes wrong with links and with mounts that hide others.
    pub fn of(path: &Path) -> io::Result<Self> {
        let fd = fcntl::open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
        let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", fd.as_raw_fd()))?;
        let id = about.lines().find_map(|line| line.strip_prefix("mnt_id:")).map(str::trim);
        String::from_utf8_lossy(&fs::read("/proc/self/mountinfo")?)
            .lines()
            .find(|line| line.split(' ').next() == id)
            .and_then(Self::parse)
            .ok_or_else(|| io::Error::other("its mount is not in /proc/self/mountinfo"))
    }

    fn parse(line: &str) -> Option<Self> {
        let (of_mount, of_file_system) = line.split_once(" - ")?;
        let [_, _, device, _, mount_point, mount_options, ..] = of_mount.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let [kind, source, own_options] = of_file_system.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        // Both lists start with `rw` or `ro`, and one `ro` decides.
        let mut options: Vec<_> =
            mount_options.split(',').chain(own_options.split(',').skip(1)).map(unescape).collect();
        if own_options.split(',').next() == Some("ro") {
            options[0] = "ro".into();
        }
        Some(Self {
            kind: unescape(kind),
            source: unescape(source),
            mount_point: unescape(mount_point),
            options,
            device: device.into(),
        })
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|own| own == option)
    }

    /// The mount that takes an overlay's writes. From inside a container it is out of sight.
    pub fn upper(&self) -> Option<Self> {
        let upper = Path::new(self.options.iter().find_map(|option| option.strip_prefix("upperdir="))?);
        Self::of(upper).ok().filter(|mount| upper.is_absolute() && mount.kind != "overlay")
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(&*self.kind, "tmpfs" | "ramfs" | "devtmpfs" | "rootfs" | "hugetlbfs")
    }

    pub fn is_remote(&self) -> bool {
        const KINDS: [&str; 12] = [
            "nfs", "nfs4", "cifs", "smb3", "9p", "ceph", "afs", "lustre", "gpfs", "virtiofs", "vboxsf",
            "drvfs",
        ];
        KINDS.contains(&&*self.kind)
    }

    pub fn is_fuse(&self) -> bool {
        matches!(self.kind.split('.').next(), Some("fuse" | "fuseblk"))
    }
}

/// The kernel writes a space, a comma or a backslash in a name as three octal digits.
fn unescape(field: &str) -> String {
    let mut pieces = field.split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece.bytes().skip(3))),
            None => bytes.extend([b'\\'].into_iter().chain(piece.bytes())),
        }
    }
    OsStr::from_bytes(&bytes).to_string_lossy().into_owned()
}
