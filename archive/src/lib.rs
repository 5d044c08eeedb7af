//! The places where a [`firmlog`] can be archived: a directory, or `s3://bucket/prefix`.
//!
//! The protocol is the engine's. This crate only moves objects; for S3 it uses `object_store`.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let (here, there) = (folder.path().join("log"), folder.path().join("restored"));
//! # let url = folder.path().join("archive").display().to_string();
//! let log = firmlog::Options::new().connector(firmlog_archive::connect).open(here)?;
//! log.set_archive(Some(&url))?;
//! let position = log.append(b"order 812 paid")?;
//! log.wait_archived(position, None)?;
//!
//! let archive = firmlog::Archive::open(&url, firmlog_archive::connect)?;
//! assert_eq!(archive.restore(there, firmlog::RestoreTo::End)?.next_position, 1);
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod address;
mod directory;
mod host;
mod s3;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use firmlog::objects::Store;

use self::address::Address;
use self::directory::Directory;
use self::s3::{S3, Settings};

/// Makes the client for an archive. Pass it to [`firmlog::Options::connector`] or [`firmlog::Archive::open`].
///
/// S3 is configured by the `AWS_*` variables as they are at this moment. With `create`, a missing
/// directory is made; a bucket never is. A client has a few threads, which take no signals.
///
/// If the process has closed any of descriptors 0 to 2, the client puts a placeholder there for good, so
/// that nothing which the process prints can land in an object or a socket.
pub fn connect(url: &str, create: bool) -> firmlog::Result<Box<dyn Store>> {
    connect_with(url, create, environment())
}

/// Like [`connect`], with `variables` such as `("AWS_REGION", "eu-west-1")` in place of the environment.
pub fn connect_with<K: AsRef<str>, V: AsRef<str>>(
    url: &str,
    create: bool,
    variables: impl IntoIterator<Item = (K, V)>,
) -> firmlog::Result<Box<dyn Store>> {
    open(url, create, None, variables)
}

/// Like [`connect`], for the log in the folder `log`. When root makes an archive's directory through this
/// connector, the directory goes to the log's owner. [`connect`] gives it to the owner of its parent.
pub fn connector_for(
    log: &Path,
) -> impl Fn(&str, bool) -> firmlog::Result<Box<dyn Store>> + Send + Sync + use<> {
    // The process may change its working directory before it connects.
    let log: Option<PathBuf> = std::path::absolute(log).ok();
    move |url, create| open(url, create, log.as_deref(), environment())
}

/// The environment is read only if the archive turns out to be on S3.
fn environment() -> impl Iterator<Item = (String, String)> {
    let is_text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::iter::once_with(std::env::vars_os).flatten().filter_map(is_text)
}

fn open<K: AsRef<str>, V: AsRef<str>>(
    url: &str,
    create: bool,
    log: Option<&Path>,
    variables: impl IntoIterator<Item = (K, V)>,
) -> firmlog::Result<Box<dyn Store>> {
    let address = Address::parse(url)?;
    let url = address.to_string();
    let connected: io::Result<Box<dyn Store>> = host::occupy_closed_streams().and_then(|()| match address {
        Address::Directory(path) => Ok(Box::new(Directory::open(&url, &path, create, log)?) as _),
        Address::S3 { bucket, prefix } => {
            Ok(Box::new(S3::open(&url, &bucket, prefix, &Settings::from_variables(variables))?) as _)
        }
    });
    connected.map_err(|error| firmlog::Error::Archive { url, cause: error.to_string() })
}
