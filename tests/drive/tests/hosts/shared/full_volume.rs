//! Shared handles on a volume without a free block.

use std::fs;

use firmlog::{Error, Log, Trim};
use firmlog_tests::puppet::{append_at, puppet};
use firmlog_tests::{assert_fails, assert_holds, block_on, eventually, payload};

use crate::full_volume::{append_until_full, await_freed_space, fill_up, on_ext4_and_xfs};

/// On a loaded machine, a host that lacks a socket can be late in making one.
#[track_caller]
fn append_once_there_is_space(log: &Log, position: u64) {
    eventually(|| !matches!(log.append(&payload(position, 100)), Err(Error::NoSpace { .. })));
}

#[test]
fn guests_hear_of_a_full_volume_open_beside_it_take_over_and_trim_to_make_room() {
    let puppet = puppet();
    on_ext4_and_xfs(|drive, site| {
        let (host, log) = (puppet.open(site), site.shared());
        for position in 0..40 {
            log.append(&payload(position, 60_000)).unwrap();
        }
        let ballast = fill_up(drive);
        let (next, large) = (append_until_full(&log), payload(u64::MAX, 1 << 20));
        assert_fails!(log.submit(&large), Error::NoSpace { .. });
        assert_fails!(block_on(log.append_async(&large)), Error::NoSpace { .. });
        assert_fails!(site.shared().append(&large), Error::NoSpace { .. });

        drop(host);
        assert_fails!(log.append(&large), Error::NoSpace { .. });
        let late = site.shared();
        assert_fails!(late.append(&large), Error::NoSpace { .. });
        let earliest = late.trim(Trim::new().before(35)).unwrap().earliest_position;
        await_freed_space(drive);
        append_once_there_is_space(&late, next);
        append_at(&late, next + 1..next + 50);
        append_at(&log, next + 50..next + 100);
        assert_holds(&log, earliest..next + 100);
        fs::remove_file(ballast).unwrap();
    });
}

#[test]
fn a_log_that_has_never_been_shared_opens_shared_on_a_full_volume() {
    on_ext4_and_xfs(|drive, site| {
        let writer = site.rolling_writer();
        firmlog_tests::fill(&writer, 40, 1, 60_000);
        writer.close().unwrap();
        fill_up(drive);
        let (host, guest) = (site.shared(), site.shared());
        assert_fails!(host.append(&payload(40, 1 << 20)), Error::NoSpace { .. });
        assert_fails!(guest.append(&payload(40, 1 << 20)), Error::NoSpace { .. });
        let earliest = guest.trim(Trim::new().before(35)).unwrap().earliest_position;
        await_freed_space(drive);
        append_once_there_is_space(&guest, 40);
        append_at(&guest, 41..70);
        assert_holds(&host, earliest..70);
    });
}
