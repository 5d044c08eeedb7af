//! S3's failures in words that name the way out and are safe to keep.

use std::error::Error;
use std::{fmt, io};

/// A failure that is already in such words, on its way up through `object_store`.
#[derive(Debug)]
pub struct Explained(pub String);

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Explained {}

/// S3 answers "not found" for the bucket too.
pub fn is_missing_object(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotFound { .. }) && !error.to_string().contains("NoSuchBucket")
}

/// Only the code of a server's answer is kept: the rest can quote the request, credentials included.
pub fn explain(error: object_store::Error) -> io::Error {
    if let Some(explained) = causes(&error).find_map(|cause| cause.downcast_ref::<Explained>()) {
        return io::Error::other(explained.to_string());
    }
    let text = error.to_string();
    let (code, elsewhere) = (element(&text, "Code"), other_region(element(&text, "Region")));
    let caused_by = |words| causes(&error).any(|cause| cause.to_string().contains(words));
    let advice = match code {
        Some("NoSuchBucket") => "the bucket does not exist; create it, or check its name",
        Some(
            "InvalidAccessKeyId"
            | "SignatureDoesNotMatch"
            | "InvalidToken"
            | "InvalidTokenId"
            | "ExpiredToken",
        ) => {
            "the server refuses the credentials; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
        }
        Some("AccessDenied") => {
            "access is denied; the credentials need to list, get and put under this prefix"
        }
        Some("NotImplemented") => {
            "the server lacks something that an archive needs, probably conditional PUT"
        }
        Some("AuthorizationHeaderMalformed" | "IllegalLocationConstraintException") => &elsewhere,
        Some("InvalidObjectState") => {
            "the object was moved to Glacier or another storage class that cannot be read directly; bring it \
             back with `aws s3api restore-object`, and keep such lifecycle rules off this prefix"
        }
        Some(_) => "the server refused a request",
        None if text.contains("/latest/api/token") || text.contains("/latest/meta-data") => {
            "there are no credentials: AWS_ACCESS_KEY_ID is not set, and the machine's metadata service gave none"
        }
        None if caused_by("No CA certificates") => {
            "this machine has no CA certificates, which https needs; install the ca-certificates package, or \
             set SSL_CERT_FILE to a PEM file that holds the server's CA"
        }
        None if caused_by("UnknownIssuer") => {
            "this machine does not trust the CA that signed the server's certificate; add that CA to the \
             system's certificates, or set SSL_CERT_FILE to a PEM file that holds it"
        }
        None => return io::Error::other(with_root_cause(text, &error)),
    };
    io::Error::other(code.map_or(advice.to_owned(), |code| format!("{advice} ({})", code.escape_debug())))
}

/// Like [`explain`], for a request that deletes. Only a prune makes one, so credentials that serve an
/// archiver often lack the permission.
pub fn explain_delete(error: object_store::Error) -> io::Error {
    // S3 can deny the whole request, or answer 200 and deny a key in it.
    let text = error.to_string();
    if element(&text, "Code") != Some("AccessDenied") && !text.contains("(code: AccessDenied)") {
        return explain(error);
    }
    io::Error::other(
        "deleting is denied; give the credentials s3:DeleteObject under this prefix, and prune again \
         (AccessDenied)",
    )
}

pub fn other_region(region: Option<&str>) -> String {
    let is_name = |region: &&str| region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    match region.filter(is_name) {
        Some(region) => format!("the bucket is in another region; set AWS_REGION={region}"),
        None => "the bucket is in another region; set AWS_REGION to that one".to_owned(),
    }
}

pub fn without(secrets: &[String], error: &io::Error) -> io::Error {
    let text = secrets.iter().fold(error.to_string(), |text, secret| text.replace(secret, "[credential]"));
    io::Error::new(error.kind(), text)
}

/// The content of an XML element in a server's answer, which `object_store` gives only as part of its message.
fn element<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{name}>"))?;
    Some(rest.split_once(&format!("</{name}>"))?.0)
}

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| cause.source())
}

fn with_root_cause(text: String, error: &object_store::Error) -> String {
    let root = causes(error).last().map(ToString::to_string);
    let text = text.split(['<', '\n']).next().unwrap_or_default().trim_end_matches([' ', ':']).to_owned();
    match root.filter(|root| !root.contains(['<', '\n'])) {
        // The client's account of its retries would bury the cause.
        Some(root) if text.contains("HTTP error") => format!("the server cannot be reached: {root}"),
        Some(root) if !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}
