//! A real S3 server on loopback, which lives as long as its test.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;

use crate::{PATIENCE, scratch, skip};

const KEY: &str = "firmlog-test-key";
const SECRET: &str = "firmlog-test-secret";

/// MinIO, with the bucket `logs`, and `locked`, whose objects nobody can change or remove for a day.
pub struct S3Server {
    program: PathBuf,
    data: TempDir,
    port: u16,
    /// The certificate of the authority that signed the server's, if the server speaks TLS.
    authority: Option<PathBuf>,
    process: Option<Child>,
}

impl S3Server {
    /// `None`, with a notice, if MinIO is not installed.
    pub fn or_skip() -> Option<Self> {
        let installed = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../target/minio/bin");
        let folders =
            env::split_paths(&env::var_os("PATH").unwrap_or_default()).chain([installed]).collect::<Vec<_>>();
        let Some(program) =
            folders.iter().map(|folder| folder.join("minio")).find(|program| program.exists())
        else {
            skip("it needs minio, which scripts/install-test-tools installs");
            return None;
        };
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Self { program, data: scratch(), port, authority: None, process: None };
        server.start();
        server.request("PUT", "logs", &[]);
        server.request("PUT", "locked", &["--header", "x-amz-bucket-object-lock-enabled: true"]);
        let rule = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>\
                    <Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>";
        server.request("PUT", "locked?object-lock=", &["--data-binary", rule]);
        Some(server)
    }

    /// What a client needs. With these it never asks a metadata service for credentials.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let fixed = [
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
        ];
        let endpoint = ("AWS_ENDPOINT_URL", self.endpoint());
        fixed.map(|(name, value)| (name, value.to_owned())).into_iter().chain([endpoint]).collect()
    }

    /// Starts it again with TLS, under a private certificate authority, whose certificate's file it returns.
    pub fn restart_with_tls(&mut self) -> PathBuf {
        let certificates = self.data.path().join("certs");
        fs::create_dir_all(&certificates).unwrap();
        for options in [
            "-subj /CN=authority -keyout ../authority.key -out ../authority.crt",
            "-subj /CN=server -keyout private.key -out public.crt -CA ../authority.crt -CAkey ../authority.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ] {
            let made = Command::new("openssl")
                .args("req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '))
                .args(options.split(' '))
                .current_dir(&certificates)
                .output()
                .expect("run openssl");
            assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        }
        let authority = self.authority.insert(self.data.path().join("authority.crt")).clone();
        self.start();
        authority
    }

    fn endpoint(&self) -> String {
        format!("{}://127.0.0.1:{}", if self.authority.is_some() { "https" } else { "http" }, self.port)
    }

    /// Sends `SIGKILL`, and waits until the server is gone.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().ok();
            process.wait().ok();
        }
    }

    /// Starts it again, with the same address and objects.
    pub fn start(&mut self) {
        self.kill();
        // The server goes with the thread that started it, even if the test is killed.
        let process = Command::new("setpriv")
            .args(["--pdeathsig", "KILL"])
            .arg(&self.program)
            .args(["server", "--quiet", "--address", &format!("127.0.0.1:{}", self.port)])
            .arg("--certs-dir")
            .arg(self.data.path().join("certs"))
            .arg(self.data.path().join("objects"))
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .envs([
                ("MINIO_ROOT_USER", KEY),
                ("MINIO_ROOT_PASSWORD", SECRET),
                ("MINIO_UPDATE", "off"),
                ("MINIO_BROWSER", "off"),
            ])
            .env("HOME", self.data.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        self.process = Some(process.expect("start minio"));
        let started = Instant::now();
        while self.try_request("GET", "", &[]).is_err() {
            assert!(started.elapsed() < PATIENCE, "minio does not answer");
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Makes a signed request for `bucket/key`, with more of curl's options, and returns the answer.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, options: &[&str]) -> Vec<u8> {
        self.try_request(method, path, options).unwrap_or_else(|answer| panic!("{method} {path}: {answer}"))
    }

    fn try_request(&self, method: &str, path: &str, options: &[&str]) -> Result<Vec<u8>, String> {
        let output = Command::new("curl")
            .args(["--silent", "--fail-with-body", "--noproxy", "*", "--request", method])
            .args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{KEY}:{SECRET}")])
            .args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
            .args(options)
            .envs(self.authority.iter().map(|file| ("CURL_CA_BUNDLE", file)))
            .arg(format!("{}/{path}", self.endpoint()))
            .output()
            .expect("run curl");
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(String::from_utf8_lossy(&output.stdout).into())
        }
    }
}

impl Drop for S3Server {
    fn drop(&mut self) {
        self.kill();
    }
}
