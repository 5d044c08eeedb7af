//! The commands against a real S3 server on loopback.

use crate::common::{Outcome, Scratch, numbered_lines, run};
use firmlog_tests::S3Server;

const WRONG_KEY: &str = "a-key-that-nobody-has";
const WRONG_SECRET: &str = "a-secret-that-is-wrong";

struct Site {
    scratch: Scratch,
    server: S3Server,
}

impl Site {
    /// Runs a command with the server's variables and `changes` to them, and looks for leaked secrets.
    #[track_caller]
    fn run(&self, args: &str, changes: &[(&str, &str)]) -> Outcome {
        let variables = self.server.variables();
        let mut command = self.scratch.command(args);
        let outcome = run(command.env_clear().envs(variables.clone()).envs(changes.iter().copied()), "");

        let credentials = variables.iter().filter(|(name, _)| name.contains("KEY"));
        let mut texts: Vec<_> = self.scratch.files("log").into_values().collect();
        texts.extend([outcome.stdout.clone(), outcome.stderr.clone().into()]);
        for secret in credentials.map(|(_, value)| value.as_str()).chain([WRONG_KEY, WRONG_SECRET]) {
            let leaks = |text: &Vec<u8>| memchr::memmem::find(text, secret.as_bytes()).is_some();
            assert!(!texts.iter().any(leaks), "{args} gave {secret} away");
        }
        outcome
    }
}

/// One test, because starting the server takes longer than all of it.
#[test]
fn a_bucket_serves_every_command_and_bad_input_is_refused_without_a_secret() {
    let Some(server) = S3Server::or_skip() else { return };
    let site = Site { scratch: Scratch::with_segments(), server };
    refuses_bad_addresses(&site);
    site.run("archive set log s3://logs/app", &[]).success();
    refuses_wrong_credentials(&site);

    assert_eq!(site.run("archive log --json", &[]).json()["archived_position"], 3000);
    site.run("status log --check", &[]).success();
    site.run("trim log --before 2000 --exact", &[]).success();
    assert_eq!(site.run("read log --archive", &[]).text(), numbered_lines(0..3000));
    site.run("archive verify s3://logs/app", &[]).success();
    assert_eq!(site.run("read s3://logs/app --last 5", &[]).text(), numbered_lines(2995..3000));
    assert_eq!(site.run("status s3://logs/app --json", &[]).json()["next_position"], 3000);
    site.run("archive prune log --max-age 0", &[]).success();
    site.run("restore s3://logs/app new --take-over", &[]).success();
    assert_eq!(site.run("read new", &[]).text(), numbered_lines(0..3000));
    site.run("archive log", &[]).ends(3, &["fenced"]);
}

fn refuses_bad_addresses(site: &Site) {
    for args in [
        "archive set log s3://absent/app",
        "archive verify s3://absent/app",
        "archive prune s3://absent/app --max-age 1d",
        "restore s3://absent/app new",
        "read s3://absent/app",
        "status s3://absent/app",
    ] {
        site.run(args, &[]).ends(3, &["the bucket does not exist"]);
    }
    site.run("restore s3://logs/empty new", &[]).ends(3, &["there is no archive here"]);
    let url = format!("s3://{WRONG_KEY}:{WRONG_SECRET}@logs/app");
    for args in
        ["archive set log URL", "archive set URL log", "archive URL", "archive verify URL", "restore URL new"]
    {
        site.run(&args.replace("URL", &url), &[]).ends(2, &[]);
    }
    assert!(site.scratch.status()["archive"].is_null() && !site.scratch.path("new").exists());
}

fn refuses_wrong_credentials(site: &Site) {
    for change in [("AWS_ACCESS_KEY_ID", WRONG_KEY), ("AWS_SECRET_ACCESS_KEY", WRONG_SECRET)] {
        for args in
            ["archive log", "archive verify log", "archive set log s3://logs/b", "restore s3://logs/app new"]
        {
            site.run(args, &[change]).ends(3, &["refuses the credentials"]);
        }
        site.run("status log --check --json", &[]).ends(1, &["refuses the credentials"]);
    }
    assert_eq!(site.run("trim log --before 3000 --exact --json", &[]).json()["removed_records"], 0);
}
