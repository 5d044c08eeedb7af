//! Overlays, and drives with blocks larger than the log's.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use firmlog::Mode;
use firmlog_drive::{Mount, missing_for_mounts};
use firmlog_tests::{Site, each_backend, fill, let_others_block, skip};

#[test]
fn a_follower_in_an_overlays_lower_layer_gets_the_first_writers_records() {
    if let Some(reason) = missing_for_mounts("overlay") {
        return skip(&reason);
    }
    each_backend(|site| {
        let [lower, upper, work, merged] =
            ["lower", "upper", "work", "merged"].map(|name| site.path.join(name));
        [&lower, &upper, &work, &merged].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        fill(&Site { path: lower.join("log"), io: site.io }.writer(), 10, 1, 100);
        let layers =
            format!("lowerdir={},upperdir={},workdir={}", lower.display(), upper.display(), work.display());
        let _mount = Mount::new(Path::new("overlay"), &merged, "overlay", &layers).unwrap();

        let site = Site { path: merged.join("log"), io: site.io };
        let follower = site.open(Mode::Read);
        let mut reader = follower.read(Some(10)).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // A wait that runs out looks once more, so only the time tells that it was not woken.
                let (started, patience) = (std::time::Instant::now(), Duration::from_secs(20));
                for position in 10..20 {
                    assert!(reader.wait(Some(patience)).unwrap() && started.elapsed() < patience);
                    assert_eq!(reader.next_record().unwrap().unwrap().position, position);
                }
            });
            let_others_block();
            let log = site.writer();
            (0..10).for_each(|_| (fill(&log, 1, 1, 100), let_others_block()).0);
        });
    });
}

#[test]
fn a_drive_with_16_kib_blocks_is_refused_by_name() {
    if let Some(reason) = missing_for_mounts("xfs") {
        return skip(&reason);
    }
    let folder = firmlog_tests::scratch();
    let (image, target) = (folder.path().join("image"), folder.path().join("mount"));
    fs::File::create(&image).unwrap().set_len(320 << 20).unwrap();
    fs::create_dir(&target).unwrap();
    let run = |command: &mut Command| command.status().is_ok_and(|status| status.success());
    let losetup =
        Command::new("losetup").args(["--find", "--show", "--sector-size", "16384"]).arg(&image).output();
    let device = String::from_utf8(losetup.unwrap().stdout).unwrap().trim().to_owned();
    let mount = run(Command::new("mkfs.xfs").args(["-q", "-K", "-b", "size=16384", &device]))
        .then(|| Mount::new(Path::new(&device), &target, "xfs", "").ok());
    // The device goes away with its last user.
    run(Command::new("losetup").args(["--detach", &device]));
    let Some(Some(_mount)) = mount else { return skip("the kernel has no drives with 16 KiB blocks") };

    let message = firmlog::Log::open(target.join("log")).unwrap_err().to_string();
    assert!(message.contains("blocks of 16 KiB"), "{message}");
    assert_eq!(fs::read_dir(target.join("log")).unwrap().count(), 0);
}
