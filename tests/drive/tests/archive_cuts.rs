//! Power cuts under a directory archive. The log is on another drive, and trims all that it may.

use std::time::Duration;

use firmlog::{Archive, Error, Options, RestoreTo, Trim};
use firmlog_drive::{Drive, FileSystem, Spec};
use firmlog_tests::{assert_holds, figure, fill, scratch};

const CUTS: u32 = 30;

fn nothing_that_was_trimmed_is_lost_on(file_system: FileSystem) {
    let Some(drive) = Drive::or_skip(Spec::new(file_system)) else { return };
    drive.delay_writes(Duration::from_millis(1));
    let (folder, mut random) = (scratch(), fastrand::Rng::with_seed(1));
    let url = drive.path().join("deep/archive").display().to_string();
    let options = Options::new().connector(firmlog_archive::connect);
    for cut in 0..CUTS {
        let log = options.open(folder.path().join("log")).unwrap();
        log.set_archive(Some(&url)).unwrap();
        // Right after the archive was set or a fold has returned, or in the middle of one.
        let folds = if cut % 3 == 0 { cut.min(1) } else { u32::MAX };
        if folds == u32::MAX {
            drive.cut_after(random.u32(..25));
        }
        for _ in 0..folds {
            fill(&log, 2, 5, random.usize(8..3000));
            match log.archive() {
                Ok(_) => {}
                Err(Error::Archive { .. } | Error::Corrupt { .. }) if !drive.has_power() => break,
                Err(error) => panic!("before cut {cut}: {error}"),
            }
        }
        drive.power_on().unwrap();
        log.trim(Trim::new().max_records(0).exact(true)).unwrap();

        let restored = folder.path().join(format!("restored-{cut}"));
        let report = Archive::open(&url, firmlog_archive::connect)
            .unwrap()
            .restore(&restored, RestoreTo::End)
            .unwrap();
        assert!(report.next_position >= log.archived_position().unwrap(), "after cut {cut}");
        assert_holds(&options.open(restored).unwrap(), 0..report.next_position);
    }
    let log = options.open(folder.path().join("log")).unwrap();
    figure(&format!("{CUTS} cuts under {} archived records, none lost", log.archive().unwrap()));
}

#[test]
fn nothing_that_was_trimmed_is_lost_on_ext4() {
    nothing_that_was_trimmed_is_lost_on(FileSystem::Ext4);
}

#[test]
fn nothing_that_was_trimmed_is_lost_on_xfs() {
    nothing_that_was_trimmed_is_lost_on(FileSystem::Xfs);
}
