//! Where a system call is refused, the way around it must be just as durable.

use std::env::consts::ARCH;
use std::fs::File;

use firmlog::Io;
use firmlog_drive::{Campaign, Drive, FileSystem, Spec};
use firmlog_tests::{Site, assert_holds, each_backend, fill, refuse_io_uring, role, scratch, skip};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::each_backend_on;

fn lose_nothing_in_power_cuts(io: Io, seed: u64) {
    let campaign = Campaign { file_system: FileSystem::Ext4, io, cuts: 10, seed };
    campaign.run().unwrap_or_else(|failure| panic!("{failure}"));
}

fn refuse_fallocate() {
    let refusal = SeccompAction::Errno(libc::EOPNOTSUPP as u32);
    let rules = [(libc::SYS_fallocate, Vec::new())].into();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, ARCH.try_into().unwrap());
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

#[test]
fn with_the_ring_refused_by_eperm_or_enosys_power_cuts_lose_nothing() {
    let container = role("container", |site, parent| {
        let errno = parent.hear();
        refuse_io_uring(errno).unwrap();
        assert_eq!(site.writer().status().unwrap().io.backend, Io::Sync);
        lose_nothing_in_power_cuts(site.io, errno as u64);
    });
    if let Some(reason) = Drive::missing(FileSystem::Ext4) {
        return skip(&reason);
    }
    for errno in [libc::EPERM, libc::ENOSYS] {
        let folder = scratch();
        let container = container.start(&Site { path: folder.path().join("log"), io: Io::Auto });
        container.say(errno);
        container.finish();
    }
}

#[test]
fn a_ring_that_is_refused_only_after_the_open_fails_no_append() {
    let sandboxed = role("sandboxed", |site, parent| {
        let log = site.rolling_writer();
        fill(&log, 20, 1, 5000);
        refuse_io_uring(libc::EPERM).unwrap();
        fill(&log, 20, 1, 5000);
        parent.say("written");
        parent.linger();
    });
    each_backend_on(Spec::new(FileSystem::Ext4), |drive, site| {
        let sandboxed = sandboxed.start(site);
        sandboxed.expect("written");
        drive.power_on().unwrap();
        assert_holds(&site.writer(), 0..40);
    });
}

#[test]
fn with_fallocate_refused_power_cuts_lose_nothing() {
    let host = role("host", |site, _| {
        refuse_fallocate();
        let probe = File::create(&site.path).unwrap();
        assert_eq!(fallocate(probe, FallocateFlags::empty(), 0, 4096), Err(Errno::EOPNOTSUPP));
        lose_nothing_in_power_cuts(site.io, 2);
    });
    match Drive::missing(FileSystem::Ext4) {
        Some(reason) => skip(&reason),
        None => each_backend(|site| host.start(site).finish()),
    }
}
