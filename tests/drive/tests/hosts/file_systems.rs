//! File systems and drives other than the usual ones.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use firmlog::{Mode, Trim};
use firmlog_drive::{Drive, FileSystem, Mount, Spec, missing_for_mounts};
use firmlog_tests::{Site, assert_holds, each_backend, fill, payload, skip};

use crate::each_backend_on;

/// Appends in every size, rolls, follows, trims and reopens. Leaves the positions 40..160.
fn live_a_full_life(site: &Site) {
    let log = site.rolling_writer();
    let follower = site.open(Mode::Read);
    for position in 0..50 {
        assert_eq!(log.append(&payload(position, 8 + 211 * position as usize)).unwrap(), position);
    }
    log.append(&payload(50, 3 << 20)).unwrap();
    log.trim(Trim::new().before(40).exact(true)).unwrap();
    fill(&log, 9, 11, 3001);
    assert_holds(&follower, 40..150);
    let io = log.status().unwrap().io;
    assert_eq!((io.backend, io.direct), (site.io, accepts_direct_io(&site.path)));
    log.close().unwrap();

    let log = site.writer();
    fill(&log, 10, 1, 100);
    assert_holds(&log, 40..160);
}

fn accepts_direct_io(folder: &Path) -> bool {
    let probe = folder.with_file_name("direct");
    fs::write(&probe, b"").unwrap();
    fs::File::options().read(true).custom_flags(libc::O_DIRECT).open(probe).is_ok()
}

fn each_backend_in(kind: &str, test: impl Fn(&Site)) {
    if let Some(reason) = missing_for_mounts(kind) {
        return skip(&reason);
    }
    each_backend(|site| {
        let target = site.path.join("mount");
        fs::create_dir_all(&target).unwrap();
        let _mount = Mount::new(Path::new(kind), &target, kind, "").unwrap();
        test(&Site { path: target.join("log"), io: site.io });
    });
}

fn survives_a_cut_after_a_full_life(spec: Spec) {
    each_backend_on(spec, |drive, site| {
        live_a_full_life(site);
        let log = site.rolling_writer();
        fill(&log, 40, 1, 5000);
        drive.cut();
        drop(log);
        drive.power_on().unwrap();
        assert_holds(&site.writer(), 40..200);
    });
}

fn with_sectors_of(sector_bytes: usize, file_system: FileSystem) -> Spec {
    Spec { sector_bytes, ..Spec::new(file_system) }
}

#[test]
fn a_log_works_on_tmpfs() {
    each_backend_in("tmpfs", live_a_full_life);
}

#[test]
fn a_log_works_on_ramfs_and_says_that_direct_io_was_refused() {
    let test = |site: &Site| {
        live_a_full_life(site);
        assert!(!site.writer().status().unwrap().io.direct);
    };
    each_backend_in("ramfs", test);
}

#[test]
fn a_log_on_overlayfs_survives_a_cut() {
    if let Some(reason) = missing_for_mounts("overlay") {
        return skip(&reason);
    }
    each_backend_on(Spec::new(FileSystem::Ext4), |drive, site| {
        let [lower, upper, work, merged] =
            ["lower", "upper", "work", "merged"].map(|name| site.beside(name).path);
        [&lower, &upper, &work, &merged].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let layers =
            format!("lowerdir={},upperdir={},workdir={}", lower.display(), upper.display(), work.display());
        let mount = || Mount::new(Path::new("overlay"), &merged, "overlay", &layers).unwrap();
        let (new, shipped) = (site.beside("merged/new"), site.beside("merged/shipped"));
        // As in a container whose image holds a log.
        live_a_full_life(&site.beside("lower/shipped"));

        let overlay = mount();
        live_a_full_life(&new);
        let logs = [new.rolling_writer(), shipped.rolling_writer()];
        logs.iter().for_each(|log| fill(log, 40, 1, 5000));
        drive.cut();
        drop((logs, overlay));
        drive.power_on().unwrap();
        let _overlay = mount();
        assert_holds(&new.writer(), 40..200);
        assert_holds(&shipped.writer(), 40..200);
    });
}

#[test]
fn a_log_on_btrfs_survives_a_cut() {
    survives_a_cut_after_a_full_life(Spec::new(FileSystem::Btrfs));
}

#[test]
fn a_log_on_4_kib_sectors_survives_a_cut() {
    survives_a_cut_after_a_full_life(with_sectors_of(4096, FileSystem::Ext4));
    survives_a_cut_after_a_full_life(with_sectors_of(4096, FileSystem::Xfs));
}

#[test]
fn a_log_moves_between_sector_sizes_closed_or_crashed() {
    fn move_log(from: &Site, to: &Site) {
        fs::create_dir(&to.path).unwrap();
        from.contents().iter().for_each(|(name, bytes)| fs::write(to.path.join(name), bytes).unwrap());
        nix::unistd::syncfs(fs::File::open(&to.path).unwrap()).unwrap();
        fs::remove_dir_all(&from.path).unwrap();
    }
    each_backend_on(with_sectors_of(512, FileSystem::Ext4), |_, small| {
        let drive = Drive::new(with_sectors_of(4096, FileSystem::Ext4)).unwrap();
        let large = &Site { path: drive.path().join("log"), io: small.io };
        live_a_full_life(small);
        move_log(small, large);
        let log = large.writer();
        fill(&log, 40, 1, 777);
        drive.power_on().unwrap();
        move_log(large, small);
        let log = small.writer();
        fill(&log, 1, 1, 777);
        assert_holds(&log, 40..201);
    });
}
