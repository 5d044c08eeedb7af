//! Who owns what a directory store creates. The rule is that a service can use whatever root creates for it.
//!
//! Some file systems know neither owners nor permissions. Their files are usable all the same, so a
//! refusal to change either is no failure.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::geteuid;

const OPEN_FOLDER: OFlag = OFlag::O_DIRECTORY.union(OFlag::O_CLOEXEC);
const GROUP_WRITES: u32 = 0o020;

/// Makes the missing folders of the absolute `path`. When root makes them, the last one goes to the service
/// that has the folder `log`, and any other to the service that has its parent.
pub fn create_folders(path: &Path, log: Option<&Path>) -> io::Result<()> {
    let log = log.and_then(|log| fs::metadata(log).ok()).filter(is_a_services);
    // Each step starts from a descriptor, so that a service cannot steer root elsewhere with a link.
    let enter = |from: &File, name| openat(from, name, OPEN_FOLDER | OFlag::O_PATH, Mode::empty());
    let mut folder = File::from(nix::fcntl::open("/", OPEN_FOLDER | OFlag::O_PATH, Mode::empty())?);
    let mut names = path.iter().skip(1).peekable();
    while let Some(name) = names.next() {
        let is_missing = enter(&folder, name).err() == Some(Errno::ENOENT);
        match is_missing.then(|| mkdirat(&folder, name, Mode::from_bits_truncate(0o777))) {
            Some(Ok(())) if geteuid().is_root() => {
                let made = File::from(openat(&folder, name, OPEN_FOLDER | OFlag::O_NOFOLLOW, Mode::empty())?);
                hand_over_folder(&made, folder.metadata()?, log.as_ref(), names.peek().is_none())?;
            }
            None | Some(Ok(()) | Err(Errno::EEXIST)) => {}
            Some(Err(errno)) => return Err(errno.into()),
        }
        folder = enter(&folder, name)?.into();
    }
    Ok(())
}

/// Whether a user other than root writes in this folder, as its owner or through its group.
fn is_a_services(folder: &Metadata) -> bool {
    folder.uid() != 0 || folder.gid() != 0 && folder.mode() & GROUP_WRITES != 0
}

/// It adds only the permissions that the service needs, so root's umask still keeps other users out.
fn hand_over_folder(made: &File, parent: Metadata, log: Option<&Metadata>, is_last: bool) -> io::Result<()> {
    let parent = Some(&parent).filter(|parent| is_a_services(parent));
    let model = log.filter(|_| is_last).or(parent);
    let mut mode = made.metadata()?.mode() & 0o7777;
    if let Some(model) = model {
        mode |= if model.mode() & GROUP_WRITES == 0 { 0o700 } else { 0o770 };
    }
    // The log's service has to pass through a folder that is not its own.
    if log.is_some_and(|log| model.is_none_or(|model| (model.uid(), model.gid()) != (log.uid(), log.gid()))) {
        mode |= 0o111;
    }
    let _ = made.set_permissions(Permissions::from_mode(mode));
    model.into_iter().for_each(|model| give_to_owner_of(model, made));
    Ok(())
}

/// Whoever may read the directory may read its objects, whatever the uploader's umask.
pub fn adopt_object(object: &File, folder: &Metadata) {
    let _ = object.set_permissions(Permissions::from_mode(folder.mode() & 0o444 | 0o600));
    give_to_owner_of(folder, object);
}

/// systemd's `SystemCallFilter=~@privileged` kills a process that calls `fchown`. So only root calls it,
/// and only where the call changes who can use the file.
fn give_to_owner_of(model: &Metadata, file: &File) {
    let differs = |file: Metadata| {
        let group_has_more_than_others = (file.mode() >> 3) & !file.mode() & 0o7 != 0;
        file.uid() != model.uid() || file.gid() != model.gid() && group_has_more_than_others
    };
    if geteuid().is_root() && file.metadata().is_ok_and(differs) {
        let _ = fchown(file, Some(model.uid()), Some(model.gid()));
    }
}
