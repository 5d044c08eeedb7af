//! Choosing the back end by trying it.

use std::{fs, io};

use super::Queue;
use super::plain::PlainQueue;
use super::ring::RingQueue;
use crate::{Error, Io, Result};

impl Io {
    /// The back end that a writer with this choice would get in this process, and why.
    pub fn probe(self) -> Result<(Self, String)> {
        choose(self).map(|(queue, reason)| (queue.backend(), reason))
    }
}

/// The queue that `io` stands for here, and why.
pub fn choose(io: Io) -> Result<(Box<dyn Queue>, String)> {
    let (io, reason) = match (io, std::env::var_os("FIRMLOG_IO").filter(|word| !word.is_empty())) {
        (Io::Auto, Some(word)) => {
            let named = |error| Error::InvalidArgument(format!("FIRMLOG_IO: {error}"));
            (word.to_string_lossy().parse().map_err(named)?, "chosen by FIRMLOG_IO")
        }
        _ => (io, "chosen by the io option"),
    };
    if io == Io::Sync {
        return Ok((Box::<PlainQueue>::default(), reason.to_owned()));
    }
    match (RingQueue::new(), io) {
        (Ok(ring), Io::Auto) => Ok((Box::new(ring), "io_uring is available".to_owned())),
        (Ok(ring), _) => Ok((Box::new(ring), reason.to_owned())),
        (Err(error), Io::Auto) => Ok((Box::<PlainQueue>::default(), explain_refusal(&error))),
        (Err(error), _) => Err(Error::Unsupported(format!(
            "{}; choose the back end auto or sync, which keep the same guarantees",
            explain_refusal(&error)
        ))),
    }
}

fn explain_refusal(error: &io::Error) -> String {
    let says = |path, words| fs::read_to_string(path).is_ok_and(|text| text.contains::<&str>(words));
    let is_disabled =
        || ["1", "2"].into_iter().any(|level| says("/proc/sys/kernel/io_uring_disabled", level));
    let likely = match error.raw_os_error().unwrap_or(0) {
        libc::EPERM if is_disabled() => "the setting kernel.io_uring_disabled",
        libc::EPERM | libc::EACCES | libc::ENOSYS if says("/proc/self/status", "Seccomp:\t2") => {
            "a seccomp filter, as in Docker"
        }
        libc::EPERM | libc::EACCES => "a security module such as SELinux",
        libc::ENOSYS | libc::EINVAL => "gVisor, or a kernel before 5.6 or built without io_uring",
        libc::ENOMEM => "a low RLIMIT_MEMLOCK",
        _ => "a limit on descriptors or memory",
    };
    format!("io_uring was refused: {error}; the likely cause is {likely}")
}
