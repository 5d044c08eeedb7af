//! New files and folders take after the folder that they are in, so that a command run as root, or by
//! another member of the folder's group, locks nobody out.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::AtFlags;
use nix::unistd::{Uid, fchownat};

use crate::io::descriptor::path_of;
use crate::io::process;

/// With `for_writers`, those who may not write get no access at all.
pub fn pass_on_to_file(folder: &fs::Metadata, file: &File, for_writers: bool) -> io::Result<()> {
    pass_on(folder, file, file_mode(folder, for_writers))
}

/// `socket` was opened with `O_PATH`. Its permissions are the right to append, so they must take effect.
pub fn pass_on_to_socket(folder: &fs::Metadata, socket: &File) -> io::Result<()> {
    pass_on_owner(folder, socket)?;
    let mode = file_mode(folder, true);
    // If it could not get the folder's group, its own group has only the rights of everyone else.
    let mode =
        if socket.metadata()?.gid() == folder.gid() { mode } else { mode & !0o070 | (mode & 0o007) << 3 };
    fs::set_permissions(path_of(socket), Permissions::from_mode(mode))
}

/// In a sticky folder, such as /tmp, others may add files but not touch ours.
fn file_mode(folder: &fs::Metadata, for_writers: bool) -> u32 {
    let allowed = if folder.mode() & libc::S_ISVTX == 0 { 0o666 } else { 0o644 };
    let mode = folder.mode() & allowed | 0o600;
    if for_writers { mode & 0o222 | (mode & 0o222) << 1 } else { mode }
}

pub fn pass_on_to_subfolder(folder: &fs::Metadata, subfolder: &File) -> io::Result<()> {
    pass_on(folder, subfolder, folder.mode() & 0o7777)
}

/// Makes `path` and the folders above it. Those that root makes below a user's folder become that user's.
pub fn create_folders(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    for folder in missing.into_iter().rev() {
        match fs::create_dir(folder) {
            Err(_) if folder.is_dir() => continue,
            created => created?,
        }
        let parent = fs::metadata(folder.join(".."))?;
        if Uid::effective().is_root() && parent.uid() != 0 {
            // That user could have put a link in its place by now.
            let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
            pass_on_owner(&parent, &File::options().read(true).custom_flags(flags).open(folder)?)?;
        }
    }
    Ok(())
}

/// Some file systems know no permissions. The file is usable all the same.
fn pass_on(folder: &fs::Metadata, file: &File, mode: u32) -> io::Result<()> {
    pass_on_owner(folder, file)?;
    let _ = file.set_permissions(Permissions::from_mode(mode));
    Ok(())
}

/// A service's seccomp filter may kill it for `fchown`. So the call is made only where it changes
/// something, and under such a filter only where root would otherwise lock the folder's owner out.
fn pass_on_owner(folder: &fs::Metadata, file: &File) -> io::Result<()> {
    let own = file.metadata()?;
    let gives_away = own.uid() != folder.uid() && Uid::effective().is_root();
    let differs = (own.uid(), own.gid()) != (folder.uid(), folder.gid());
    // Only root may give a file away, and only a member may set its group.
    let give = |user| fchownat(file, "", user, Some(folder.gid().into()), AtFlags::AT_EMPTY_PATH);
    if (gives_away || differs && !process::is_sandboxed()) && give(Some(folder.uid().into())).is_err() {
        let _ = give(None);
    }
    Ok(())
}
