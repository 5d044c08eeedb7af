//! Where a backup may go.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::format::names;
use crate::io::disk::linux::LinuxDisk;
use crate::io::disk::{Access, Caching, Disk};
use crate::services::archive::apart::{directory, resolve};
use crate::services::archive::target::Target;
use crate::{Error, Result};

/// Claims the folder `path` for a copy of `source`.
pub fn claim(source: &Folder, path: &Path) -> Result<Target> {
    if let Some(flaw) = resolve(path).map(|place| flaw_of(source, &place)).transpose()?.flatten() {
        return Err(Error::InvalidArgument(format!(
            "cannot back up to {path:?}: {flaw}; choose a folder of its own, best on another drive"
        )));
    }
    let is_new = !path.exists();
    let target = Target::open(path)?;
    if is_new {
        keep_private(source.disk.path(), target.disk().path());
    }
    Ok(target)
}

/// Why `place`, which has no links in it, will not do.
fn flaw_of(source: &Folder, place: &Path) -> Result<Option<&'static str>> {
    let (archive, identity) = (source.read_state()?.settings.archiving.current, source.identity()?);
    let archive = archive.and_then(|archive| resolve(directory(&archive.url)?));
    let contains = |folder: Option<&Path>| folder.is_some_and(|folder| folder.starts_with(place));
    // The log's path may lead elsewhere by now, so its folder is known by its control file.
    let is_source = |folder: &Path| control_identity(folder).is_ok_and(|found| found == identity);
    Ok(if place.ancestors().any(is_source) {
        Some("that is the log's own folder, or lies inside it")
    } else if archive.as_ref().is_some_and(|archive| place.starts_with(archive)) {
        Some("that is the log's archive, or lies inside it")
    } else if contains(resolve(source.disk.path()).as_deref()) || contains(archive.as_deref()) {
        Some("the log or its archive lies inside that folder")
    } else {
        holds_archive(place).then_some("that folder holds an archive")
    })
}

fn control_identity(folder: &Path) -> Result<u64> {
    let disk = LinuxDisk::open(folder, false)?;
    Ok(LogFile::open(&disk, names::CONTROL, Access::Read, Caching::Direct)?.metadata()?.identity)
}

fn holds_archive(folder: &Path) -> bool {
    let names = LinuxDisk::open(folder, false).ok().and_then(|disk| disk.list().ok());
    names.iter().flatten().any(|name| names::parse_object(name).is_some())
}

/// Takes from the new folder, and so from its files, what the log's folder does not grant to group and others.
fn keep_private(original: &Path, copy: &Path) {
    let mode = |folder| fs::metadata(folder).map_or(0o700, |folder| folder.permissions().mode());
    let (group, others) =
        (|folder| fs::metadata(folder).map(|folder| folder.gid()).ok(), mode(original) & 0o007);
    // To the log, the members of another group are among the others.
    let granted = if group(original) == group(copy) { mode(original) } else { others << 3 | others };
    // Some file systems know no permissions.
    let _ = fs::set_permissions(copy, Permissions::from_mode(mode(copy) & (granted | 0o7700)));
}
