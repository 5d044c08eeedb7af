//! The drive itself: a test of firmlog means something only if the drive loses what it may.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use firmlog_drive::{Drive, FileSystem, Flushes, Spec};

const FILE_BYTES: usize = 64 << 10;

#[repr(align(4096))]
struct Aligned([u8; FILE_BYTES]);

/// Overwrites the drive's one file with `byte`, past the page cache, and does not sync.
fn overwrite(drive: &Drive, byte: u8) -> File {
    let mut options = File::options();
    let file = options.write(true).create(true).custom_flags(libc::O_DIRECT).open(drive.path().join("file"));
    let file = file.unwrap();
    file.write_all_at(&Aligned([byte; _]).0, 0).unwrap();
    file
}

fn drive_with_ones(file_system: FileSystem) -> Option<Drive> {
    let drive = Drive::or_skip(Spec::new(file_system))?;
    overwrite(&drive, 1).sync_all().unwrap();
    File::open(drive.path()).unwrap().sync_all().unwrap();
    Some(drive)
}

fn after_a_cut(drive: &Drive) -> Vec<u8> {
    drive.power_on().unwrap();
    fs::read(drive.path().join("file")).unwrap()
}

#[test]
fn a_cut_keeps_what_was_flushed_and_kills_open_files() {
    for file_system in [FileSystem::Ext4, FileSystem::Ext4WithoutJournal, FileSystem::Xfs] {
        let Some(drive) = drive_with_ones(file_system) else { return };
        let file = overwrite(&drive, 2);
        file.sync_data().unwrap();
        assert!(after_a_cut(&drive) == [2; FILE_BYTES], "{file_system:?}");
        assert!(file.sync_data().is_err());
    }
}

#[test]
fn cuts_lose_keep_tear_and_garble_unflushed_writes() {
    let Some(drive) = drive_with_ones(FileSystem::Ext4) else { return };
    let mut seen = std::collections::HashSet::new();
    for _ in 0..200 {
        overwrite(&drive, 1).sync_all().unwrap();
        overwrite(&drive, 2);
        let bytes = after_a_cut(&drive);
        seen.insert(match (bytes.iter().min(), bytes.iter().max()) {
            (Some(1), Some(1)) => "lost",
            (Some(2), Some(2)) => "kept",
            (Some(1), Some(2)) => "torn",
            _ => "noise",
        });
        if seen.len() == 4 {
            return;
        }
    }
    panic!("cuts only ever gave {seen:?}");
}

#[test]
fn a_failed_flush_leaves_bytes_readable_that_no_retry_saves() {
    for file_system in [FileSystem::Ext4, FileSystem::Xfs] {
        let Some(drive) = drive_with_ones(file_system) else { return };
        let file = overwrite(&drive, 2);
        drive.fail_flush_after(0);
        assert_eq!(file.sync_data().unwrap_err().raw_os_error(), Some(libc::EIO));
        file.sync_data().unwrap();
        assert!(fs::read(drive.path().join("file")).unwrap() == [2; FILE_BYTES]);
        assert!(after_a_cut(&drive) == [1; FILE_BYTES], "{file_system:?}");
    }
}

#[test]
fn a_drive_that_ignores_flushes_loses_synced_writes() {
    let Some(drive) = drive_with_ones(FileSystem::Ext4) else { return };
    drive.set_flushes(Flushes::Ignored);
    for byte in 2..=20 {
        overwrite(&drive, byte).sync_all().unwrap();
    }
    assert!(!after_a_cut(&drive).contains(&20));
}

#[test]
fn a_slow_flush_takes_its_time() {
    let Some(drive) = drive_with_ones(FileSystem::Ext4) else { return };
    let (delay, started) = (Duration::from_millis(200), Instant::now());
    drive.set_flushes(Flushes::Slow(delay));
    overwrite(&drive, 2).sync_data().unwrap();
    assert!(started.elapsed() >= delay);
}

#[test]
fn a_command_runs_on_a_drive_with_slow_flushes_and_its_status_comes_back() {
    if let Some(reason) = Drive::missing(FileSystem::Ext4) {
        return firmlog_tests::skip(&reason);
    }
    let script = r#"cd "$0" && test -d lost+found && echo x > file && sync file && exit 7"#;
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_on-emulated-drive"));
    command.args(["--flush-us", "200000", "--mib", "64", "--", "sh", "-c", script, "{}"]);
    let started = Instant::now();
    assert_eq!(command.status().unwrap().code(), Some(7));
    assert!(started.elapsed() >= Duration::from_millis(200));
}
