//! The places where a [`firmlog`] can be archived: a directory, or `s3://bucket/prefix`.
//!
//! The protocol is the engine's. This crate only moves objects, through `object_store`.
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
mod objects;
mod s3;

use std::ffi::OsString;

use firmlog::objects::Store;

use self::address::Address;
use self::objects::Objects;

/// Makes the client for an archive. Pass it to [`firmlog::Options::connector`] or [`firmlog::Archive::open`].
///
/// S3 is configured by the `AWS_*` variables as they are at this moment. With `create`, a missing
/// directory is made; a bucket never is. A client has a few threads, which take no signals.
pub fn connect(url: &str, create: bool) -> firmlog::Result<Box<dyn Store>> {
    let is_text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    connect_with(url, create, std::iter::once_with(std::env::vars_os).flatten().filter_map(is_text))
}

/// Like [`connect`], with `variables` such as `("AWS_REGION", "eu-west-1")` in place of the environment.
pub fn connect_with<K: AsRef<str>, V: AsRef<str>>(
    url: &str,
    create: bool,
    variables: impl IntoIterator<Item = (K, V)>,
) -> firmlog::Result<Box<dyn Store>> {
    let address = Address::parse(url)?;
    let url = address.to_string();
    let connected = match address {
        Address::Directory(path) => directory::open(&path, create)
            .and_then(|(store, guard)| Objects::new(&url, store, Some(guard), Vec::new())),
        Address::S3 { bucket, prefix } => {
            let settings = s3::settings(variables);
            s3::open(&bucket, prefix, &settings)
                .and_then(|store| Objects::new(&url, store, None, s3::secrets(&settings)))
        }
    };
    match connected {
        Ok(objects) => Ok(Box::new(objects)),
        Err(error) => Err(firmlog::Error::Archive { url, cause: error.to_string() }),
    }
}
