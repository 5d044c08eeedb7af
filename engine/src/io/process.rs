//! What `/proc` says about other processes, where it can be believed.

use std::fs;
use std::os::unix::fs::MetadataExt;

/// The namespace in which this process's id counts. Without `/proc` it is 1, which no namespace is.
pub fn pid_namespace() -> u32 {
    fs::metadata("/proc/self/ns/pid").map_or(1, |namespace| namespace.ino() as u32)
}

pub fn name_of(pid: u32) -> Option<String> {
    Some(read(pid, "comm")?.trim_end().to_owned())
}

/// A killed process keeps its locks until its memory is freed and its last sync has returned.
pub fn is_exiting(pid: u32) -> bool {
    let status = read(pid, "status").unwrap_or_default();
    let pending =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("ShdPnd:")?.trim(), 16).ok());
    pending.is_some_and(|signals| signals & (1 << (libc::SIGKILL - 1)) != 0)
}

/// Whether this thread has a seccomp filter of the kind that systemd sets, which may kill it for a call.
pub fn is_sandboxed() -> bool {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    status.contains("Seccomp:\t2") && status.contains("NoNewPrivs:\t1")
}

/// The `/proc` that is mounted may be another namespace's, where the same id is another process.
fn read(pid: u32, file: &str) -> Option<String> {
    let own_id = fs::read_link("/proc/self").ok()?.to_str()?.parse::<u32>().ok()?;
    fs::read_to_string(format!("/proc/{pid}/{file}")).ok().filter(|_| own_id == std::process::id())
}
