//! What people may write for an archive, and the one spelling that the log stores.

use std::fmt;
use std::path::PathBuf;

use firmlog::{Error, Result};
use object_store::path::Path;

pub enum Address {
    /// Absolute, since other processes have other working directories.
    Directory(PathBuf),
    S3 {
        bucket: String,
        prefix: Path,
    },
}

impl Address {
    /// A refusal never repeats the text, which may have a password in it.
    pub fn parse(text: &str) -> Result<Self> {
        let is_scheme = |scheme: &str| !scheme.is_empty() && !scheme.contains('/');
        let (scheme, rest) = text.trim().split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unzip();
        let parsed = match (
            scheme.map(str::to_ascii_lowercase).as_deref(),
            rest.and_then(|rest| rest.strip_prefix("//")),
        ) {
            (Some("s3"), Some(rest)) => bucket_and_prefix(rest),
            (Some("s3"), None) => Err("two slashes must follow s3:"),
            (Some("file"), Some(path)) if path.starts_with('/') && !path.contains('%') => directory(path),
            (Some("file"), _) => Err("write the directory's path without file:"),
            (Some("http" | "https"), Some(_)) => Err("a server's address belongs in AWS_ENDPOINT_URL"),
            (Some(_), Some(_)) => Err("this kind of storage is not supported"),
            _ => directory(text),
        };
        parsed.map_err(|reason| {
            Error::InvalidArgument(format!("an archive is a directory or s3://bucket/prefix: {reason}"))
        })
    }
}

fn directory(path: &str) -> Result<Address, &'static str> {
    if path.trim().is_empty() || path.contains(char::is_control) {
        return Err("the path is empty, or has a control character");
    }
    let absolute = std::path::absolute(path).ok().filter(|absolute| absolute.to_str().is_some());
    let absolute =
        absolute.ok_or("the working directory is gone or is not UTF-8, so give an absolute path")?;
    Ok(Address::Directory(absolute.components().collect()))
}

fn bucket_and_prefix(text: &str) -> Result<Address, &'static str> {
    if text.contains(['@', '?', '#']) {
        return Err("credentials and settings belong in the AWS_* variables, so @, ? and # are refused");
    }
    let (bucket, prefix) = text.split_once('/').unwrap_or((text, ""));
    if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
    {
        return Err("a bucket's name has letters, digits, dots and hyphens");
    }
    let prefix = Path::parse(prefix.trim_matches('/'))
        .map_err(|_| "the prefix has an empty part, a part that is only dots, or a control character")?;
    Ok(Address::S3 { bucket: bucket.to_owned(), prefix })
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => path.display().fmt(f),
            Self::S3 { bucket, prefix } if prefix.as_ref().is_empty() => write!(f, "s3://{bucket}"),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_place_become_one() {
        let stored = |text| Address::parse(text).unwrap().to_string();
        for text in ["s3://logs/a/b", "S3://logs/a/b/", " s3://logs//a/b\r\n"] {
            assert_eq!(stored(text), "s3://logs/a/b");
        }
        for text in ["/mnt/a:b", "/mnt//a:b/", "/mnt/./a:b", "file:///mnt/a:b"] {
            assert_eq!(stored(text), "/mnt/a:b");
        }
        assert_eq!(stored("s3://logs/"), "s3://logs");
        assert_eq!(PathBuf::from(stored("here")), std::env::current_dir().unwrap().join("here"));
    }

    #[test]
    fn a_refusal_does_not_repeat_a_secret() {
        for text in [
            "s3://key:hunter2@logs/a",
            "s3://key:hunter2/x@logs/a",
            "s3://logs/a?secret=hunter2",
            "https://key:hunter2@host/logs",
            "s3:/hunter2",
            "gs://hunter2",
            "s3://logs/../hunter2",
            "",
        ] {
            let refusal = Address::parse(text).err().expect(text).to_string();
            assert!(!refusal.contains("hunter2"), "{refusal}");
        }
    }
}
