//! Hosts that are small, odd or unkind.

mod file_systems;
mod full_volume;
mod kills;
mod memory;
mod odd_mounts;
mod refused_calls;
mod shared;
mod threads;

use firmlog_drive::{Drive, Spec};
use firmlog_tests::{Site, each_backend};

/// Runs `test` once for each back end, on a new drive.
fn each_backend_on(spec: Spec, mut test: impl FnMut(&Drive, &Site)) {
    each_backend(|site| {
        if let Some(drive) = Drive::or_skip(spec) {
            test(&drive, &Site { path: drive.path().join("log"), io: site.io });
        }
    });
}
