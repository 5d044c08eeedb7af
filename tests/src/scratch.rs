//! Folders for tests to work in.

use std::env;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

/// A new folder in `FIRMLOG_TEST_DIR`, or else in `/var/tmp`, that is removed when dropped.
///
/// `/tmp` is often in memory, where a sync does nothing, and `target/` is often closed to other users.
pub fn scratch() -> TempDir {
    let parent = env::var_os("FIRMLOG_TEST_DIR").unwrap_or_else(|| "/var/tmp".into());
    tempfile::Builder::new()
        .prefix("firmlog-test-")
        .permissions(Permissions::from_mode(0o755))
        .tempdir_in(&parent)
        .unwrap_or_else(|error| panic!("cannot work in {parent:?}: {error}; set FIRMLOG_TEST_DIR"))
}
