//! Which certificate authorities the command trusts when it talks to S3.

use std::path::Path;

use crate::common::{Outcome, Scratch, run};
use firmlog_tests::S3Server;

/// Runs a command that trusts only the authorities in `file`.
fn trusting(file: &Path, scratch: &Scratch, server: &S3Server, args: &str) -> Outcome {
    run(scratch.command(args).env_clear().envs(server.variables()).env("SSL_CERT_FILE", file), "")
}

#[test]
fn an_http_endpoint_needs_no_ca_certificates() {
    let Some(server) = S3Server::or_skip() else { return };
    let scratch = Scratch::with_lines("a\n");
    for args in ["archive set log s3://logs/app", "archive log", "restore s3://logs/app new"] {
        trusting("/dev/null".as_ref(), &scratch, &server, args).success();
    }
    assert_eq!(scratch.run("read new").text(), "a\n");
}

#[test]
fn a_private_ca_is_trusted_through_ssl_cert_file_and_the_refusal_says_so() {
    let Some(mut server) = S3Server::or_skip() else { return };
    let (scratch, set) = (Scratch::with_lines("a\n"), "archive set log s3://logs/app");
    let authority = server.restart_with_tls();
    trusting("/dev/null".as_ref(), &scratch, &server, set).ends(3, &["ca-certificates", "SSL_CERT_FILE"]);

    let mut openssl = scratch.program("openssl");
    let other = "req -x509 -nodes -newkey ed25519 -subj /CN=other -keyout other.key -out other.crt";
    run(openssl.args(other.split(' ')), "").ends(0, &[]);
    trusting(&scratch.path("other.crt"), &scratch, &server, set).ends(3, &["not trust", "SSL_CERT_FILE"]);

    for args in [set, "archive log", "archive verify log"] {
        trusting(&authority, &scratch, &server, args).success();
    }
}
