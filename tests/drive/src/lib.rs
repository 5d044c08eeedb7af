//! A drive whose power can be cut, under a real file system.
//!
//! ```text
//! ext4, XFS or btrfs  >  loop device with direct I/O  >  FUSE file  >  write cache and medium in memory
//! ```
//!
//! ```
//! use firmlog_drive::{Drive, FileSystem, Spec};
//!
//! let Some(drive) = Drive::or_skip(Spec::new(FileSystem::Ext4)) else { return };
//! let log = firmlog::Log::open(drive.path().join("log")).unwrap();
//! log.append(b"kept").unwrap();
//! drive.cut();
//! drop(log);
//! drive.power_on().unwrap();
//! assert_eq!(firmlog::Log::open(drive.path().join("log")).unwrap().next_position().unwrap(), 1);
//! ```
//!
//! Mounts live in a private namespace, so that they vanish even if the process is killed. Only the
//! thread that made a [`Drive`] or a [`Mount`] sees it, with the threads and processes that it starts
//! afterwards.

mod campaign;
mod drive;
mod mount;

pub use campaign::{Campaign, Tally};
pub use drive::{Drive, FileSystem, Flushes, Repairs, Spec};
pub use mount::{Mount, missing_for_mounts};
