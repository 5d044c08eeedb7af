//! What `/proc` says about other processes, where it can be believed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use super::fork::PerProcess;

/// The namespace in which this process's id counts. Without `/proc` it is 1, which no namespace is.
pub fn pid_namespace() -> u32 {
    static NAMESPACE: PerProcess<OnceLock<u32>> = PerProcess::new();
    once(&NAMESPACE, || fs::metadata("/proc/self/ns/pid").map_or(1, |namespace| namespace.ino() as u32))
}

/// This process's id, without a system call.
pub fn own_id() -> u32 {
    static ID: PerProcess<OnceLock<u32>> = PerProcess::new();
    once(&ID, std::process::id)
}

fn once(kept: &PerProcess<OnceLock<u32>>, find: fn() -> u32) -> u32 {
    kept.get().map_or_else(find, |kept| *kept.get_or_init(find))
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

/// Whether a signal or a debugger has stopped it.
pub fn is_paused(pid: u32) -> bool {
    let status = read(pid, "status").unwrap_or_default();
    status.contains("\nState:\tT") || status.contains("\nState:\tt")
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
