//! Runs part of a test in another process.
//!
//! The child is the test binary again, running the same test. It gets as far as its [`role`], plays
//! it and exits, so a test declares its roles before it does anything else.

use std::fmt::{Debug, Display};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::ops::Deref;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{self, Command, ExitStatus, Stdio};
use std::str::FromStr;
use std::sync::Mutex;
use std::{env, thread};

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::{PATIENCE, Site};

const ROLE: &str = "FIRMLOG_TEST_ROLE";
const PATH: &str = "FIRMLOG_TEST_ROLE_PATH";
const IO: &str = "FIRMLOG_TEST_ROLE_IO";

/// Declares what a child process will do. In that child, does it and exits.
pub fn role(name: &'static str, play: impl FnOnce(&Site, &Line)) -> Role {
    if env::var(ROLE).is_ok_and(|role| role == name) {
        prctl::set_pdeathsig(Signal::SIGKILL).unwrap();
        let path = env::var_os(PATH).unwrap().into();
        let site = Site { path, io: env::var(IO).unwrap().parse().unwrap() };
        let parent = Line::new(io::stdin().as_fd().try_clone_to_owned().unwrap().into());
        play(&site, &parent);
        process::exit(0);
    }
    Role { name }
}

/// Something that a child process can do.
pub struct Role {
    name: &'static str,
}

impl Role {
    /// Starts a child in this role. Call it on the test's own thread, which bears the test's name.
    pub fn start(&self, site: &Site) -> Child {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(PATIENCE)).unwrap();
        let process = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap(), "--nocapture", "--include-ignored"])
            .env(ROLE, self.name)
            .env(PATH, &site.path)
            .env(IO, site.io.to_string())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        Child { process, line: Line::new(ours) }
    }
}

/// A process that plays a role, and the [`Line`] to it. Dropping it kills the process.
pub struct Child {
    process: process::Child,
    line: Line,
}

impl Child {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Sends `SIGKILL`, and does not wait for it to take effect.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
    }

    /// Sends `SIGSTOP`, and waits until all threads have stopped, or the process has ended.
    pub fn pause(&self) {
        let pid = Pid::from_raw(self.pid() as i32);
        kill(pid, Signal::SIGSTOP).unwrap();
        waitid(Id::Pid(pid), WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
    }

    pub fn resume(&self) {
        kill(Pid::from_raw(self.pid() as i32), Signal::SIGCONT).unwrap();
    }

    /// How the process has ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().unwrap()
    }

    /// Tells the role that nothing more will be said.
    pub fn hang_up(&self) {
        self.line.outgoing.shutdown(std::net::Shutdown::Write).unwrap();
    }

    /// Waits until the process is gone.
    pub fn wait(&mut self) -> ExitStatus {
        self.process.wait().unwrap()
    }

    /// Hangs up, and asserts that the role ends well.
    #[track_caller]
    pub fn finish(mut self) {
        self.hang_up();
        let status = self.wait();
        assert!(status.success(), "the child ended with {status}");
    }
}

impl Deref for Child {
    type Target = Line;

    fn deref(&self) -> &Line {
        &self.line
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// One end of a conversation between a test and its child, a line of text at a time.
pub struct Line {
    outgoing: UnixStream,
    incoming: Mutex<BufReader<UnixStream>>,
}

impl Line {
    fn new(stream: UnixStream) -> Self {
        Self { incoming: Mutex::new(BufReader::new(stream.try_clone().unwrap())), outgoing: stream }
    }

    /// Sends one line in one write, so that neither other threads nor a kill can split it.
    pub fn say(&self, words: impl Display) {
        (&self.outgoing).write_all(format!("{words}\n").as_bytes()).unwrap();
    }

    /// The next line, or `None` once the other side has gone.
    #[track_caller]
    pub fn listen(&self) -> Option<String> {
        let mut line = String::new();
        match self.incoming.lock().unwrap().read_line(&mut line) {
            Ok(_) => line.strip_suffix('\n').map(str::to_owned),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => None,
            Err(error) => panic!("the other process says nothing: {error}"),
        }
    }

    /// The next line, as a value.
    #[track_caller]
    pub fn hear<T: FromStr<Err: Debug>>(&self) -> T {
        self.listen().expect("the other process has gone").parse().unwrap()
    }

    /// Waits for the next line, which must be `words`.
    #[track_caller]
    pub fn expect(&self, words: &str) {
        assert_eq!(self.hear::<String>(), words);
    }

    /// Waits until the other side hangs up.
    pub fn linger(&self) {
        assert_eq!(self.listen(), None);
    }
}
