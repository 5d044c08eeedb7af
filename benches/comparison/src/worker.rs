//! A contender's process as the runner sees it. It runs only during its own turns, and is stopped otherwise.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::figures::Turn;
use crate::work::{Job, Step};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// The process that the runner is waiting for, and since when. It has not been reaped, so its id is its own.
static AWAITED: Mutex<Option<(Pid, Instant)>> = Mutex::new(None);

/// From now on, a worker is killed after `timeout` or on Ctrl-C, which must not leave gigabytes behind.
pub fn start_watchdog(timeout: Duration) -> Result<()> {
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    thread::spawn(move || INTERRUPTED.store(signals.wait().is_ok(), Ordering::Relaxed));
    thread::spawn(move || {
        loop {
            thread::sleep(Duration::from_millis(250));
            if let Some((pid, since)) = *AWAITED.lock().expect("nobody panicked")
                && (is_interrupted() || since.elapsed() > timeout)
            {
                let _ = kill(pid, Signal::SIGKILL);
            }
        }
    });
    Ok(())
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

pub struct Worker {
    child: Child,
    name: &'static str,
}

impl Worker {
    pub fn spawn(job: &Job, step: Step) -> Result<Self> {
        // In a group of its own, the shell's `fg` does not continue it out of turn.
        let child = job.command(step)?.process_group(0).stdout(Stdio::piped()).spawn()?;
        Ok(Self { child, name: job.contender.name() })
    }

    /// Returns once all of the worker's threads have stopped. Each first finishes its read, write or sync.
    pub fn await_stop(&self) -> Result<()> {
        let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        let status = watched(self.pid(), || waitid(Id::Pid(self.pid()), flags))?;
        ensure!(matches!(status, WaitStatus::Stopped(..)), "{} failed or timed out: {status:?}", self.name);
        Ok(())
    }

    pub fn take_turn(&self) -> Result<()> {
        kill(self.pid(), Signal::SIGCONT)?;
        self.await_stop()
    }

    /// Lets the worker run to its end, and returns the turns that it reports.
    pub fn finish(mut self) -> Result<Vec<Turn>> {
        kill(self.pid(), Signal::SIGCONT)?;
        let printed = self.output()?;
        let status = self.child.wait()?;
        ensure!(status.success(), "{} failed or timed out: {status}", self.name);
        Ok(serde_json::from_str(&printed)?)
    }

    /// Waits for a worker that kills itself.
    pub fn await_crash(mut self) -> Result<()> {
        self.output()?;
        let status = self.child.wait()?;
        ensure!(status.signal() == Some(Signal::SIGKILL as i32), "{} was not killed: {status}", self.name);
        Ok(())
    }

    fn output(&mut self) -> io::Result<String> {
        let pipe = self.child.stdout.take().expect("it was piped");
        watched(self.pid(), || io::read_to_string(pipe))
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn watched<T>(pid: Pid, wait: impl FnOnce() -> T) -> T {
    *AWAITED.lock().expect("nobody panicked") = Some((pid, Instant::now()));
    let outcome = wait();
    *AWAITED.lock().expect("nobody panicked") = None;
    outcome
}
