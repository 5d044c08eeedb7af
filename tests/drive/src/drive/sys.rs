//! The system calls that nix does not wrap.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;

use nix::errno::Errno;

const LOOP_CONFIGURE: libc::Ioctl = 0x4c0a;
const LOOP_CTL_GET_FREE: libc::Ioctl = 0x4c82;
const LO_FLAGS_AUTOCLEAR: u32 = 4;
const LO_FLAGS_DIRECT_IO: u32 = 16;

/// `struct loop_config`, with the fields that stay zero run together.
#[repr(C, align(8))]
struct LoopConfig {
    fd: RawFd,
    block_size: u32,
    before_flags: [u8; 52],
    flags: u32,
    after_flags: [u8; 240],
}
const _: () = assert!(size_of::<LoopConfig>() == 304);

/// A loop device that the kernel frees once this value and all mounts of it are gone.
pub struct LoopDevice {
    pub path: PathBuf,
    _open: File,
}

impl LoopDevice {
    pub fn attach(backing: &File, sector_bytes: usize) -> io::Result<Self> {
        let control = File::open("/dev/loop-control")?;
        let config = LoopConfig {
            fd: backing.as_raw_fd(),
            block_size: sector_bytes as u32,
            before_flags: [0; _],
            flags: LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO,
            after_flags: [0; _],
        };
        // Another process may take the device between the two calls.
        for _ in 0..1000 {
            // SAFETY: this request takes no argument.
            let number = Errno::result(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_GET_FREE) })?;
            let path = PathBuf::from(format!("/dev/loop{number}"));
            let device = match File::options().read(true).write(true).open(&path) {
                Err(error) if error.raw_os_error() == Some(libc::ENXIO) => continue,
                result => result?,
            };
            // SAFETY: the kernel only reads `config`, which has the layout that it expects.
            match Errno::result(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_CONFIGURE, &config) }) {
                Ok(_) => return Ok(Self { path, _open: device }),
                Err(Errno::EBUSY) => std::thread::sleep(std::time::Duration::from_millis(1)),
                Err(errno) => return Err(errno.into()),
            }
        }
        Err(io::Error::other("no loop device came free"))
    }
}

/// Gives a new thread a descriptor table of its own, which holds the standard streams and `kept`.
/// The thread must use no other descriptor that was opened elsewhere, nor hand out one of its own.
pub fn own_descriptors_with_only(kept: RawFd) -> io::Result<()> {
    let kept = kept as u32;
    for (first, last) in [(kept + 1, u32::MAX), (3, kept - 1)] {
        if first <= last {
            // SAFETY: only this thread's copies are closed, and it owns none of them.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE)
            })?;
        }
    }
    Ok(())
}
