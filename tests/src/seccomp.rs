//! Refuses io_uring the way container runtimes do.

use std::env::consts::ARCH;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Makes every io_uring call of this process and its future children fail with `errno`, for good.
pub fn refuse_io_uring(errno: i32) -> io::Result<()> {
    install(&filter(errno))
}

/// Makes `command` start with io_uring refused, as by [`refuse_io_uring`].
#[allow(unsafe_code)]
pub fn without_io_uring(command: &mut Command, errno: i32) -> &mut Command {
    let filter = filter(errno);
    // SAFETY: the filter is already built, so the child only makes two system calls.
    unsafe { command.pre_exec(move || install(&filter)) }
}

fn filter(errno: i32) -> BpfProgram {
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    let rules = calls.into_iter().map(|call| (call, Vec::new())).collect();
    let refusal = SeccompAction::Errno(errno.try_into().expect("a positive errno"));
    let arch = ARCH.try_into().expect("an architecture that seccompiler knows");
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, arch)
        .and_then(BpfProgram::try_from)
        .expect("a valid filter")
}

fn install(filter: &BpfProgram) -> io::Result<()> {
    seccompiler::apply_filter_all_threads(filter).map_err(|error| match error {
        seccompiler::Error::Prctl(error) | seccompiler::Error::Seccomp(error) => error,
        _ => io::ErrorKind::Other.into(),
    })
}
