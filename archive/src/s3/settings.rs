//! From the `AWS_*` variables to a client.

use std::io;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, Checksum};
use object_store::{ClientConfigKey, RetryConfig};

use super::failures::explain;
use super::http::Connector;

/// The default of 30 s would never let a large batch through a slow link.
const REQUEST_TIMEOUT: &str = "120s";

pub struct Settings(Vec<(AmazonS3ConfigKey, String)>);

impl Settings {
    /// Those of the `AWS_*` variables that mean something here. An empty one counts as unset.
    pub fn from_variables<K: AsRef<str>, V: AsRef<str>>(variables: impl IntoIterator<Item = (K, V)>) -> Self {
        let setting = |(name, value): (K, V)| {
            // A file of variables that was saved with CRLF would otherwise break every header.
            let value = Some(value.as_ref().trim())
                .filter(|value| !value.is_empty() && name.as_ref().starts_with("AWS_"))?;
            Some((name.as_ref().to_ascii_lowercase().parse().ok()?, value.to_owned()))
        };
        Self(variables.into_iter().filter_map(setting).collect())
    }

    pub fn secrets(&self) -> impl Iterator<Item = String> {
        use AmazonS3ConfigKey::{AccessKeyId, SecretAccessKey, Token};
        let secret = self.0.iter().filter(|(key, _)| matches!(key, AccessKeyId | SecretAccessKey | Token));
        secret.map(|(_, value)| value.clone())
    }

    pub fn client(&self, bucket: &str) -> io::Result<AmazonS3> {
        // The HTTP client needs one. If the host has chosen its own, that stays.
        #[allow(
            deprecated,
            reason = "the alternative adds post-quantum key exchange, and minutes to every build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A long outage is the archiver's business, which shows it in the status.
        let retry =
            RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..Default::default() };
        let timeout = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
        let builder = AmazonS3Builder::new().with_config(timeout, REQUEST_TIMEOUT).with_retry(retry);
        let configured =
            self.0.iter().fold(builder, |builder, (key, value)| builder.with_config(*key, value));
        let mut builder = configured.with_bucket_name(bucket);
        if builder.get_config_value(&AmazonS3ConfigKey::Checksum).is_none() {
            // Object lock demands a checksum, and this one is computed for the signature anyway.
            builder = builder.with_checksum_algorithm(Checksum::SHA256);
        }
        let connector = Connector { is_unencrypted: check_endpoint(&builder)? };
        builder.with_http_connector(connector).build().map_err(explain)
    }
}

/// Refuses an endpoint that cannot work or is unsafe. True if it starts with `http://`.
fn check_endpoint(builder: &AmazonS3Builder) -> io::Result<bool> {
    let keys = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    let Some(endpoint) = keys.iter().find_map(|key| builder.get_config_value(key)) else { return Ok(false) };
    let allows_http = builder.get_config_value(&AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp));
    let complaint = match reqwest::Url::parse(&endpoint).as_ref().map(|url| (url.scheme(), url)) {
        Ok((_, url)) if !url.username().is_empty() || url.password().is_some() => {
            "AWS_ENDPOINT_URL must not hold credentials; use AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        }
        Ok(("http", _)) if allows_http.is_none_or(|allowed| allowed == "false") => {
            "AWS_ENDPOINT_URL is not encrypted; use https, or set AWS_ALLOW_HTTP=true"
        }
        Ok((scheme @ ("http" | "https"), _)) if !endpoint.contains(char::is_whitespace) => {
            return Ok(scheme == "http");
        }
        _ => "AWS_ENDPOINT_URL must start with https:// or http://, and have no spaces or line ends",
    };
    Err(io::Error::other(complaint))
}
