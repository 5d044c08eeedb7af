//! A bucket as a store, and its failures in words that are safe to keep.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, Checksum};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

/// The default of 30 s would never let a large batch through a slow link.
const REQUEST_TIMEOUT: &str = "120s";

pub type Settings = Vec<(AmazonS3ConfigKey, String)>;

/// Those of the `AWS_*` variables that mean something here. An empty one counts as unset.
pub fn settings<K: AsRef<str>, V: AsRef<str>>(variables: impl IntoIterator<Item = (K, V)>) -> Settings {
    let setting = |(name, value): (K, V)| {
        // A file of variables that was saved with CRLF would otherwise break every header.
        let value = Some(value.as_ref().trim())
            .filter(|value| !value.is_empty() && name.as_ref().starts_with("AWS_"))?;
        Some((name.as_ref().to_ascii_lowercase().parse().ok()?, value.to_owned()))
    };
    variables.into_iter().filter_map(setting).collect()
}

pub fn secrets(settings: &Settings) -> Vec<String> {
    use AmazonS3ConfigKey::{AccessKeyId, SecretAccessKey, Token};
    let secret = settings.iter().filter(|(key, _)| matches!(key, AccessKeyId | SecretAccessKey | Token));
    secret.map(|(_, value)| value.clone()).collect()
}

pub fn open(bucket: &str, prefix: Path, settings: &Settings) -> io::Result<Arc<dyn ObjectStore>> {
    // The HTTP client needs one. If the host has chosen its own, that stays.
    #[allow(
        deprecated,
        reason = "the alternative adds post-quantum key exchange, and minutes to every build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A long outage is the archiver's business, which shows it in the status.
    let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..Default::default() };
    let timeout = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
    let builder = AmazonS3Builder::new().with_config(timeout, REQUEST_TIMEOUT).with_retry(retry);
    let configured = settings.iter().fold(builder, |builder, (key, value)| builder.with_config(*key, value));
    let mut builder = configured.with_bucket_name(bucket);
    if builder.get_config_value(&AmazonS3ConfigKey::Checksum).is_none() {
        // Object lock demands a checksum, and this one is computed for the signature anyway.
        builder = builder.with_checksum_algorithm(Checksum::SHA256);
    }
    check_endpoint(&builder)?;
    Ok(Arc::new(PrefixStore::new(builder.build().map_err(explain)?, prefix)))
}

fn check_endpoint(builder: &AmazonS3Builder) -> io::Result<()> {
    let keys = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    let Some(endpoint) = keys.iter().find_map(|key| builder.get_config_value(key)) else { return Ok(()) };
    let allows_http = builder.get_config_value(&AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp));
    let complaint = match reqwest::Url::parse(&endpoint).as_ref().map(|url| (url.scheme(), url)) {
        Ok((_, url)) if !url.username().is_empty() || url.password().is_some() => {
            "AWS_ENDPOINT_URL must not hold credentials; use AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        }
        Ok(("http", _)) if allows_http.is_none_or(|allowed| allowed == "false") => {
            "AWS_ENDPOINT_URL is not encrypted; use https, or set AWS_ALLOW_HTTP=true"
        }
        Ok(("http" | "https", _)) if !endpoint.contains(char::is_whitespace) => return Ok(()),
        _ => "AWS_ENDPOINT_URL must start with https:// or http://, and have no spaces or line ends",
    };
    Err(io::Error::other(complaint))
}

/// S3 answers "not found" for the bucket too.
pub fn is_missing_object(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotFound { .. }) && !error.to_string().contains("NoSuchBucket")
}

/// Only the code of a server's answer is kept: the rest can quote the request, credentials included.
pub fn explain(error: object_store::Error) -> io::Error {
    let text = error.to_string();
    let code =
        text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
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
        Some("AuthorizationHeaderMalformed" | "PermanentRedirect") => {
            "the bucket is elsewhere; check AWS_REGION"
        }
        Some(_) => "the server refused a request",
        None if text.contains("/latest/api/token") || text.contains("/latest/meta-data") => {
            "there are no credentials: AWS_ACCESS_KEY_ID is not set, and the machine's metadata service gave none"
        }
        None => return io::Error::other(with_root_cause(text, &error)),
    };
    io::Error::other(code.map_or(advice.to_owned(), |code| format!("{advice} ({})", code.escape_debug())))
}

fn with_root_cause(text: String, error: &dyn std::error::Error) -> String {
    let root = std::iter::successors(error.source(), |cause| cause.source()).last().map(ToString::to_string);
    let text = text.split(['<', '\n']).next().unwrap_or_default().trim_end_matches([' ', ':']).to_owned();
    match root.filter(|root| !root.contains(['<', '\n'])) {
        // The client's account of its retries would bury the cause.
        Some(root) if text.contains("HTTP error") => format!("the server cannot be reached: {root}"),
        Some(root) if !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}
