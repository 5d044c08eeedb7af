//! Drives the built command in a scratch folder.

mod serving;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub use self::serving::Serving;

pub const FIRMLOG: &str = env!("CARGO_BIN_EXE_firmlog");
/// Turns a hang into a failure. No test depends on being faster than this.
const PATIENCE: Duration = Duration::from_secs(60);

/// A working directory. Tests call their log `log`.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(firmlog_tests::scratch())
    }

    pub fn with_lines(lines: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.feed("append log", lines).success();
        scratch
    }

    /// 3,000 records of 99 bytes in several segments.
    pub fn with_segments() -> Self {
        let scratch = Self::new();
        scratch.feed("append log --segment-bytes 64KiB", numbered_lines(0..3000)).success();
        assert!(scratch.segments().len() >= 4);
        scratch
    }

    /// The same records, folded a thousand at a time into the directory `vault`.
    pub fn with_archive() -> Self {
        let scratch = Self::with_lines("");
        scratch.run("archive set log vault").success();
        for start in [0, 1000, 2000] {
            scratch.feed("append log --segment-bytes 64KiB", numbered_lines(start..start + 1000)).success();
            scratch.run("archive log").success();
        }
        scratch
    }

    /// The files of `vault`: the one that claims it, and then one for each fold.
    pub fn objects(&self) -> Vec<PathBuf> {
        self.files("vault").into_keys().map(|name| self.path("vault").join(name)).collect()
    }

    /// When a record of the log or its archive arrived.
    pub fn arrival_ns(&self, position: u64) -> i64 {
        let record = self.run(&format!("read log --archive --from {position} -n 1 --format json")).json();
        record["arrival_ns"].as_i64().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
            command.env_remove(name);
        }
        command
    }

    /// `args` is split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.program(FIRMLOG);
        command.args(args.split_whitespace());
        command
    }

    /// The command as a user who owns nothing here, or `None` after saying that the test is skipped.
    pub fn as_nobody(&self, args: &str) -> Option<Command> {
        if !nix::unistd::geteuid().is_root() {
            firmlog_tests::skip("becoming another user needs root");
            return None;
        }
        // The build folder may be closed to that user. Were this process to make the copy, a child
        // forked by another test could inherit it open for writing, and it could not be run.
        if !self.path("firmlog").exists() {
            run(self.program("install").args(["-m", "755", FIRMLOG, "firmlog"]), "").success();
        }
        let mut command = self.program(self.path("firmlog"));
        command.args(args.split_whitespace()).uid(65534).gid(65534);
        Some(command)
    }

    pub fn run(&self, args: &str) -> Outcome {
        self.feed(args, "")
    }

    pub fn feed(&self, args: &str, input: impl AsRef<[u8]>) -> Outcome {
        run(&mut self.command(args), input)
    }

    pub fn start(&self, args: &str) -> Running {
        Running::start(&mut self.command(args))
    }

    pub fn status(&self) -> Value {
        self.run("status log --json").json()
    }

    /// Pastes the command that ends a message into a shell.
    #[track_caller]
    pub fn follow_advice(&self, message: &str) -> String {
        let (_, args) = message.rsplit_once(": firmlog ").expect(message);
        run(self.program("bash").args(["-c", &format!("\"$0\" {args}"), FIRMLOG]), "").text()
    }

    /// One entry of `consumer list`.
    pub fn consumer(&self, name: &str) -> Value {
        let list = self.run("consumer list log --json").json();
        list.as_array().unwrap().iter().find(|consumer| consumer["name"] == name).expect(name).clone()
    }

    /// The value of the status's row `name`.
    #[track_caller]
    pub fn row(&self, name: &str) -> String {
        let text = self.run("status log").text();
        text.lines().find_map(|line| line.strip_prefix(&format!("{name:<19}"))).expect(&text).into()
    }

    /// The segment files with their first positions, oldest first.
    pub fn segments(&self) -> Vec<(u64, PathBuf)> {
        let position = |name: &str| name.strip_suffix(".flog")?.parse().ok();
        let files = self.files("log").into_keys();
        files.filter_map(|name| Some((position(&name)?, self.path("log").join(name)))).collect()
    }

    /// A folder's files and their bytes.
    pub fn files(&self, dir: &str) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(self.path(dir)).unwrap().map(Result::unwrap);
        entries
            .filter(|entry| entry.path().is_file())
            .map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap()))
            .collect()
    }
}

pub fn flip_bit(path: &Path, offset: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset] ^= 4;
    fs::write(path, bytes).unwrap();
}

pub fn numbered_lines(positions: std::ops::Range<u64>) -> String {
    positions.map(|position| format!("{position:099}\n")).collect()
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Outcome {
    let mut child = command.spawn().unwrap();
    let (stdin, input) = (child.stdin.take(), input.as_ref());
    thread::scope(|scope| {
        // The command may refuse the input before it has read all of it.
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        let output = child.wait_with_output().unwrap();
        Outcome {
            status: output.status,
            stdout: output.stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    })
}

/// A standard output whose reader has gone.
pub fn closed_pipe() -> Stdio {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    // A child that another test is starting holds a copy of the reader until it executes its program.
    eventually("the pipe closes", || (&writer).write(b"?").is_err());
    writer.into()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    /// Standard output, given exit status 0 and silence on standard error.
    #[track_caller]
    pub fn success(self) -> Vec<u8> {
        assert!(self.status.success() && self.stderr.is_empty(), "{}: {}", self.status, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.success()).unwrap()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_slice(&self.success()).unwrap()
    }

    /// Standard output, given this exit status and these words on standard error.
    #[track_caller]
    pub fn ends(self, exit_status: i32, words: &[&str]) -> String {
        assert_eq!(self.status.code(), Some(exit_status), "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "{word:?} is not in {:?}", self.stderr);
        }
        String::from_utf8(self.stdout).unwrap()
    }
}

/// A command that a test talks to. It is killed when dropped.
pub struct Running {
    pub child: Child,
    lines: Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        if let Some(stdout) = child.stdout.take() {
            thread::spawn(move || {
                BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap()))
            });
        }
        Self { child, lines }
    }

    /// Starts a command whose standard error is what [`Running::line`] reads, with its output mixed in.
    pub fn with_notes(scratch: &Scratch, args: &str) -> Self {
        Self::start(scratch.program("bash").args(["-c", &format!("exec \"$0\" {args} 2>&1"), FIRMLOG]))
    }

    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn line(&self) -> String {
        self.line_or_end().expect("a line on standard output")
    }

    #[track_caller]
    pub fn line_or_end(&self) -> Option<String> {
        let line = self.lines.recv_timeout(PATIENCE);
        assert_ne!(line, Err(RecvTimeoutError::Timeout));
        line.ok()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Closes its input and waits for its end.
    pub fn finish(mut self) -> Outcome {
        self.child.stdin = None;
        self.wait()
    }

    /// Waits for its end with its input open. The outcome has the lines that were not yet taken.
    pub fn wait(mut self) -> Outcome {
        eventually("the command ends", || self.child.try_wait().unwrap().is_some());
        let mut stderr = String::new();
        if let Some(pipe) = &mut self.child.stderr {
            pipe.read_to_string(&mut stderr).unwrap();
        }
        let stdout = self.lines.iter().flat_map(|line| (line + "\n").into_bytes()).collect();
        Outcome { status: self.child.wait().unwrap(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
