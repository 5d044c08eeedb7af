//! The way to an archive, and the only place that knows whether this build has one.

use std::path::Path;

use firmlog::{Archive, Options, Result};

#[cfg(feature = "archive")]
pub fn with_connector(options: Options, log: &Path) -> Options {
    options.connector(firmlog_archive::connector_for(log))
}

#[cfg(feature = "archive")]
pub fn open_archive(url: &str) -> Result<Archive> {
    // A program that only restores never opens a log.
    crate::boundary::silence_panics();
    Archive::open(url, firmlog_archive::connect)
}

#[cfg(not(feature = "archive"))]
pub fn with_connector(options: Options, _log: &Path) -> Options {
    options
}

#[cfg(not(feature = "archive"))]
pub fn open_archive(_url: &str) -> Result<Archive> {
    let complaint =
        "this library was built without the archive; use the firmlog command, or build it with that part";
    Err(firmlog::Error::Unsupported(complaint.to_owned()))
}
