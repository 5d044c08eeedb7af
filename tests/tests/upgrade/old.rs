//! Running the command of firmlog 0.1, on records that follow from their positions.

use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::{env, thread};

use firmlog::Log;
use firmlog_tests::{PATIENCE, Site, read_all};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

/// About 60 of these fill a segment.
pub fn record(position: u64) -> String {
    format!("{position:09}.").repeat(100)
}

#[track_caller]
pub fn assert_holds(log: &Log, positions: Range<u64>) {
    let found = read_all(log).into_iter().map(|stored| (stored.position, stored.data));
    let expected = positions.clone().map(|position| (position, record(position).into_bytes()));
    assert!(found.eq(expected), "the log does not hold {positions:?}");
}

pub fn format_of(log: &Log) -> u32 {
    log.status().unwrap().format_version
}

/// A running command. Dropping it kills it.
pub struct Old {
    child: Child,
    lines: Receiver<String>,
}

impl Old {
    /// The word `DIR` in `arguments` stands for the site's folder.
    pub fn start(site: &Site, arguments: &str) -> Self {
        let program = env::var_os("FIRMLOG_0_1").expect("run these tests with `make test-upgrade`");
        let words = arguments.split(' ').map(|word| if word == "DIR" { &*site.path } else { word.as_ref() });
        let mut command = Command::new(program);
        command.args(words).env("FIRMLOG_IO", site.io.to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().expect("`make test-upgrade` builds the command of firmlog 0.1");
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines }
    }

    pub fn writer(site: &Site) -> Self {
        Self::start(site, "append DIR --print-positions --segment-bytes 64KiB")
    }

    /// Gives a writer these records, and waits until they are durable.
    pub fn append(&mut self, positions: Range<u64>) {
        let input: String = positions.clone().map(|position| record(position) + "\n").collect();
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
        positions.for_each(|position| assert_eq!(self.line(), Some(position.to_string())));
    }

    #[track_caller]
    pub fn expect_records(&self, positions: Range<u64>) {
        for position in positions {
            assert!(self.line() == Some(record(position)), "firmlog 0.1 did not print record {position}");
        }
    }

    pub fn stop(&self) {
        kill(self.pid(), Signal::SIGSTOP).unwrap();
        waitpid(self.pid(), Some(WaitPidFlag::WUNTRACED)).unwrap();
    }

    pub fn resume(&self) {
        kill(self.pid(), Signal::SIGCONT).unwrap();
    }

    /// Returns the rest of its output.
    #[track_caller]
    pub fn succeeds(self) -> Vec<String> {
        let (status, lines, errors) = self.finish();
        assert_eq!(status, Some(0), "{errors}");
        lines
    }

    /// Checks that it ends with the error for a newer format. Returns the rest of its output, and that error.
    #[track_caller]
    pub fn refuses(self) -> (Vec<String>, String) {
        let (status, lines, errors) = self.finish();
        assert!(errors.contains("is in format 2, and this firmlog reads format 1"), "{status:?}: {errors}");
        assert_eq!(status, Some(3), "{errors}");
        (lines, errors)
    }

    fn finish(mut self) -> (Option<i32>, Vec<String>, String) {
        drop(self.child.stdin.take());
        let (lines, mut errors) = (std::iter::from_fn(|| self.line()).collect(), String::new());
        self.child.stderr.take().unwrap().read_to_string(&mut errors).unwrap();
        (self.child.wait().unwrap().code(), lines, errors)
    }

    /// `None` at the end of its output.
    fn line(&self) -> Option<String> {
        let line = self.lines.recv_timeout(PATIENCE);
        assert_ne!(line, Err(RecvTimeoutError::Timeout), "firmlog 0.1 neither prints nor ends");
        line.ok()
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }
}

impl Drop for Old {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
