//! A log and a directory archive must not contain one another, or one mistake would remove both.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// `url` is an address as people write it. Neither folder has to exist yet.
pub fn check_apart(url: &str, log: &Path) -> Result<()> {
    let Some((archive, log)) = directory(url).and_then(resolve).zip(resolve(log)) else { return Ok(()) };
    let place = match (archive.starts_with(&log), log.starts_with(&archive)) {
        (true, true) => "it is the log's own folder",
        (true, false) => "it lies inside the log's folder",
        (false, true) => "the log's folder lies inside the archive",
        (false, false) => return Ok(()),
    };
    let cause = format!("{place}, so removing one would remove both; keep them apart, best on two drives");
    Err(Error::Archive { url: url.to_owned(), cause })
}

/// `None` for the address of a bucket.
pub fn directory(url: &str) -> Option<&Path> {
    match url.split_once(':').filter(|(scheme, _)| !scheme.contains('/')) {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => rest.strip_prefix("//").map(Path::new),
        Some((_, rest)) if rest.starts_with('/') => None,
        _ => Some(Path::new(url)),
    }
}

/// Follows the links in the part of `path` that exists.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).ok()?.components() {
        resolved.push(part);
        resolved = match resolved.canonicalize() {
            Ok(real) => real,
            Err(_) if part.as_os_str() == ".." => resolved.parent()?.parent()?.to_owned(),
            Err(_) => resolved,
        };
    }
    Some(resolved)
}
