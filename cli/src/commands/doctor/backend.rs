//! The back end that a writer would get. A log's status tells that too, but there may be no log yet.

use std::{env, fs, io};

use firmlog::Io;
use io_uring::{IoUring, Probe, opcode};
use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::attribute;
use crate::failure::{Failure, Result};

#[derive(Serialize, Deserialize)]
pub struct Backend {
    pub backend: String,
    pub reason: String,
}

impl Backend {
    pub fn choose() -> Result<Self> {
        let wish = match env::var_os("FIRMLOG_IO").filter(|word| !word.is_empty()) {
            Some(word) => {
                word.to_string_lossy().parse().map_err(|error| Failure::from(error).and("see FIRMLOG_IO"))?
            }
            None => Io::Auto,
        };
        // A filter may kill a process for its first ring call.
        let (backend, reason) = match (wish != Io::Sync).then(try_ring) {
            None => (Io::Sync, "chosen by FIRMLOG_IO".to_owned()),
            Some(Ok(())) => (Io::Uring, "io_uring is available".to_owned()),
            Some(Err(error)) => {
                let mut reason =
                    format!("io_uring was refused: {error}; the likely cause is {}", cause(&error));
                if wish == Io::Uring {
                    reason += "; FIRMLOG_IO demands it, so no writer will start";
                }
                (Io::Sync, reason)
            }
        };
        Ok(Self { backend: backend.to_string(), reason })
    }
}

fn try_ring() -> io::Result<()> {
    let ring = IoUring::new(32)?;
    let mut probe = Probe::new();
    ring.submitter().register_probe(&mut probe)?;
    if !probe.is_supported(opcode::Write::CODE) {
        return Err(Errno::ENOSYS.into());
    }
    ring.submit().map(drop)
}

fn cause(error: &io::Error) -> &'static str {
    let disabled = attribute("/proc/sys/kernel/io_uring_disabled").is_some_and(|level| level != "0");
    let filtered = fs::read_to_string("/proc/self/status").is_ok_and(|status| status.contains("Seccomp:\t2"));
    match Errno::from_raw(error.raw_os_error().unwrap_or(0)) {
        Errno::EPERM if disabled => "the setting kernel.io_uring_disabled",
        Errno::EPERM | Errno::EACCES | Errno::ENOSYS if filtered => "a seccomp filter, as in Docker",
        Errno::EPERM | Errno::EACCES => "a security module such as SELinux",
        Errno::ENOSYS | Errno::EINVAL => "gVisor, or a kernel before 5.6 or built without io_uring",
        Errno::ENOMEM => "a low RLIMIT_MEMLOCK",
        _ => "a limit on descriptors or memory",
    }
}
