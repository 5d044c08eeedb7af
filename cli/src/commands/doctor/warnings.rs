//! Reasons to doubt that a synced write survives a power cut.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::probe::{BLOCK_BYTES, Flush};
use super::{Drive, Mount, attribute};
use crate::terminal::size;

/// No drive completes a write, or empties a cache, in less.
const FASTEST_DRIVE_US: f64 = 5.0;
/// At 15,000 rpm, half a turn takes twice this.
const FASTEST_PLATTER_US: f64 = 1000.0;

#[derive(Serialize, Deserialize)]
pub struct Warning {
    /// A word that scripts can rely on.
    pub code: String,
    pub message: String,
}

pub fn all<'a>(
    mounts: impl Iterator<Item = &'a Mount>,
    drive: Option<&Drive>,
    flush: Option<&Flush>,
) -> Vec<Warning> {
    let of_drives = drive.into_iter().flat_map(Drive::stack).filter_map(of_drive);
    let of_flush = flush.and_then(|flush| of_flush(flush, drive));
    let found = drive
        .and_then(of_blocks)
        .into_iter()
        .chain(mounts.flat_map(of_mount))
        .chain(of_drives)
        .chain(of_flush);
    found.map(|(code, message)| Warning { code: code.into(), message }).collect()
}

type Doubt = (&'static str, String);

fn of_mount(mount: &Mount) -> impl Iterator<Item = Doubt> + use<> {
    let kind = &*mount.kind;
    let volatile = mount.has("volatile") || mount.has("fsync=volatile");
    let unflushed = ["nobarrier", "barrier=0", "barrier=none", "fsync_mode=nobarrier", "nostrictsync"];
    let rules = [
        (mount.is_in_memory(), "memory", "keeps files in memory, so a power cut loses them all; use a drive"),
        (
            unflushed.iter().any(|option| mount.has(option)),
            "nobarrier",
            "is mounted with nobarrier or its like, so a sync leaves records in the drive's cache; \
             remove that option",
        ),
        (
            kind == "overlay" && volatile,
            "volatile_overlay",
            "is mounted volatile, so it skips every sync; use a volume outside the overlay",
        ),
        (
            kind == "overlay" && !volatile,
            "overlay",
            "may be a container's own layer, which goes when the container is removed; use a volume",
        ),
        (
            kind == "btrfs",
            "btrfs",
            "copies on write, so preallocation reserves nothing and a full disk can stop the log; \
             prefer ext4 or XFS",
        ),
        (
            kind == "zfs",
            "zfs",
            "skips syncs if the dataset has sync=disabled, and preallocation reserves nothing; \
             check `zfs get sync`",
        ),
        (
            mount.is_remote(),
            "network",
            "leaves syncs and locks to another machine, which may answer before its drive has the data; \
             use a local drive",
        ),
        (
            mount.is_fuse(),
            "fuse",
            "leaves syncs to a program, which may ignore them; test it with firmlog plug",
        ),
        (
            lacks_journal(mount),
            "no_journal",
            "has no journal, so it needs fsck after a power cut and may lose files",
        ),
    ];
    let subject = format!("{kind} at {}", mount.mount_point);
    rules
        .into_iter()
        .filter(|rule| rule.0)
        .map(move |(_, code, predicate)| (code, format!("{subject} {predicate}")))
}

fn lacks_journal(mount: &Mount) -> bool {
    let journal_task = || {
        let device = Path::new("/sys/dev/block").join(&mount.device).canonicalize().ok()?;
        attribute(Path::new("/sys/fs/ext4").join(device.file_name()?).join("journal_task"))
    };
    matches!(&*mount.kind, "ext2" | "vfat" | "msdos" | "exfat") || journal_task().as_deref() == Some("<none>")
}

/// The kernel gives RAID and the device mapper the largest block sizes of the drives under them.
fn of_blocks(drive: &Drive) -> Option<Doubt> {
    let too_large = |bytes: Option<u64>| bytes.filter(|&bytes| bytes > BLOCK_BYTES as u64).map(size);
    let name = &drive.name;
    if let Some(size) = too_large(drive.logical_block_bytes) {
        return Some((
            "large_logical_blocks",
            format!(
                "{name} has logical blocks of {size}, so it cannot take a log's writes of 4 KiB; use a drive \
                 with blocks of at most 4 KiB"
            ),
        ));
    }
    let size = too_large(drive.physical_block_bytes)?;
    Some((
        "large_physical_blocks",
        format!(
            "{name} has physical blocks of {size}, so a power cut during a write of 4 KiB may damage \
             acknowledged records beside it; unless it has power-loss protection, use another drive"
        ),
    ))
}

fn of_drive(drive: &Drive) -> Option<Doubt> {
    let name = &drive.name;
    let has_cache = drive.reported_write_cache.as_ref().is_some_and(|cache| cache.starts_with("write back"));
    if name.starts_with("zram") || name.starts_with("ram") {
        Some(("memory", format!("{name} is a drive in memory, so a power cut loses all of it")))
    } else if has_cache && drive.write_cache.as_deref() == Some("write through") {
        let remedy = format!("put \"write back\" in /sys/block/{name}/queue/write_cache");
        Some((
            "flushes_off",
            format!("{name} has a write cache that the kernel was told not to flush; {remedy}"),
        ))
    } else if name.starts_with("loop") {
        Some((
            "loop",
            format!("{name} is only as durable as the file behind it; examine that file's folder too"),
        ))
    } else {
        None
    }
}

fn of_flush(flush: &Flush, drive: Option<&Drive>) -> Option<Doubt> {
    let cached = drive.is_some_and(Drive::takes_flushes);
    // Virtual drives claim to rotate, whatever is behind them.
    let spins = drive.is_some_and(|drive| drive.rotational == Some(true) && drive.name.starts_with("sd"));
    let too_fast = flush.with_write_median_us < if spins { FASTEST_PLATTER_US } else { FASTEST_DRIVE_US }
        || cached && flush.median_us < FASTEST_DRIVE_US;
    if cached && flush.drive_flushes == Some(0) {
        Some((
            "no_flush",
            format!("the drive has a write cache, yet {} syncs sent it no flush", flush.samples),
        ))
    } else if too_fast {
        let advice = "unless a protected cache explains that, test it with firmlog plug";
        let medium = if spins { "a spinning disk" } else { "a drive" };
        Some((
            "fast_flush",
            format!("a flush takes {:.1} us, too fast for {medium}; {advice}", flush.median_us),
        ))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drive(name: &str, write_cache: &str, rotational: bool) -> Drive {
        let write_cache = Some(write_cache.into());
        Drive { name: name.into(), write_cache, rotational: Some(rotational), ..Drive::default() }
    }

    #[test]
    fn a_flush_is_judged_by_what_its_drive_could_do() {
        for (drive, median_us, drive_flushes, expected) in [
            (drive("nvme0n1", "write back", false), 400.0, 200, None),
            (drive("nvme0n1", "write back", false), 400.0, 0, Some("no_flush")),
            (drive("nvme0n1", "write back", false), 1.0, 200, Some("fast_flush")),
            (drive("nvme0n1", "write through", false), 1.0, 0, None),
            (drive("sda", "write back", true), 400.0, 200, Some("fast_flush")),
            (drive("sda", "write back", true), 8000.0, 200, None),
            (drive("vda", "write back", true), 400.0, 200, None),
        ] {
            let (with_write_median_us, drive_flushes) = (median_us + 20.0, Some(drive_flushes));
            let flush = Flush { samples: 200, median_us, max_us: 9e3, with_write_median_us, drive_flushes };
            assert_eq!(of_flush(&flush, Some(&drive)).map(|doubt| doubt.0), expected, "{}", drive.name);
        }
    }

    #[test]
    fn blocks_over_4_kib_are_doubted() {
        for (logical, physical, expected) in [
            (512, 4096, None),
            (4096, 4096, None),
            (512, 16384, Some("large_physical_blocks")),
            (8192, 8192, Some("large_logical_blocks")),
        ] {
            let (logical_block_bytes, physical_block_bytes) = (Some(logical), Some(physical));
            let drive =
                Drive { logical_block_bytes, physical_block_bytes, ..drive("sda", "write back", false) };
            assert_eq!(
                all([].into_iter(), Some(&drive), None).first().map(|warning| &*warning.code),
                expected
            );
        }
    }

    #[test]
    fn a_cache_hidden_from_the_kernel_shows_under_raid() {
        let hidden =
            Drive { reported_write_cache: Some("write back".into()), ..drive("sdb", "write through", false) };
        let raid = Drive {
            members: vec![drive("sda", "write back", false), hidden],
            ..drive("md0", "write back", false)
        };
        let [warning] = &all([].into_iter(), Some(&raid), None)[..] else { panic!("one warning") };
        assert!(warning.code == "flushes_off" && warning.message.starts_with("sdb"));
    }

    #[test]
    fn file_systems_that_no_test_can_mount_are_known() {
        for (kind, codes) in [
            ("zfs", "zfs"),
            ("nfs4", "network"),
            ("fuse.sshfs", "fuse"),
            ("exfat", "no_journal"),
            ("xfs", ""),
        ] {
            let (source, mount_point, device) = ("none".into(), "/data".into(), "0:0".into());
            let mount = Mount { kind: kind.into(), source, mount_point, options: Vec::new(), device };
            assert_eq!(of_mount(&mount).map(|doubt| doubt.0).collect::<String>(), codes);
        }
    }
}
