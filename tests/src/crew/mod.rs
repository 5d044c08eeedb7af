//! Eight processes that append to one shared log, while they are killed, paused, closed and replaced.
//!
//! Each `member` writes what the log has told it into a report, and the `ledger` compares the reports with the log.
//! The seed fixes the plan. The order of the processes is the kernel's, so a seed makes a failure likely to recur.

mod batches;
mod ledger;
mod member;

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use fastrand::Rng;
use firmlog::Log;
use tempfile::TempDir;

use self::ledger::Ledger;
use crate::{Child, PATIENCE, Role, Site, eventually, role, scratch};

const MEMBERS: usize = 8;
/// A paused member may be the host, or be about to become it. It is resumed once the others have waited this long.
const LONGEST_STALL: Duration = Duration::from_millis(200);

/// Declares the role of a crew's members.
pub fn member() -> Role {
    role("member", member::play)
}

/// What crews have gone through.
#[derive(Debug, Default)]
pub struct Tally {
    pub kills: u64,
    pub killed_hosts: u64,
    pub closes: u64,
    pub pauses: u64,
    pub records: u64,
    /// Batches that the log has vouched for.
    pub acknowledged: u64,
    pub failed_waits: u64,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kills, killed_hosts, closes, pauses, records, acknowledged, failed_waits } = self;
        write!(
            f,
            "{kills} kills ({killed_hosts} of the host), {closes} closes, {pauses} pauses, {records} records, \
             {acknowledged} batches acknowledged, {failed_waits} failed waits"
        )
    }
}

pub struct Crew<'a> {
    role: &'a Role,
    site: &'a Site,
    /// Whether the log has a reason to fail by now.
    is_excused: &'a dyn Fn() -> bool,
    tally: &'a mut Tally,
    random: Rng,
    members: Vec<Member>,
    /// Those who were told to close.
    leaving: Vec<Member>,
    hired: u64,
    reports: TempDir,
    ledger: Ledger,
}

struct Member {
    child: Child,
    report: PathBuf,
    /// While it is paused: how many hosts will have been killed when it goes on.
    paused_until: Option<u64>,
}

impl<'a> Crew<'a> {
    pub fn new(
        role: &'a Role,
        site: &'a Site,
        seed: u64,
        is_excused: &'a dyn Fn() -> bool,
        tally: &'a mut Tally,
    ) -> Self {
        let (members, leaving, ledger) = Default::default();
        let (random, reports) = (Rng::with_seed(seed), scratch());
        Self { role, site, is_excused, tally, random, members, leaving, hired: 0, reports, ledger }
    }

    pub fn tally(&self) -> &Tally {
        self.tally
    }

    /// Fills the crew up, lets it work for a moment, and does something to one member.
    pub fn disturb(&mut self) {
        while self.members.len() < MEMBERS {
            self.hire();
        }
        // Otherwise the last hand-over may still be under way.
        if self.random.u8(..3) > 0 {
            self.await_progress();
        }
        let (action, anyone) = (self.random.u8(..10), self.random.usize(..MEMBERS));
        let aims_at_host = self.random.u8(..3) > 0 || 2 * self.tally.killed_hosts <= self.tally.kills + 4;
        let host = (action > 0 && aims_at_host).then(|| self.await_host()).flatten();
        let longest_us = [500, 5000, 20_000][self.random.usize(..3)];
        thread::sleep(Duration::from_micros(self.random.u64(..longest_us)));
        match action {
            0 => self.pause(anyone),
            1 => self.close(host.unwrap_or(anyone)),
            _ => self.kill(host.unwrap_or(anyone)),
        }
        self.resume(self.tally.killed_hosts);
        self.look_after_members();
    }

    /// Has all members close, and waits for them.
    pub fn disband(&mut self) {
        self.resume(u64::MAX);
        self.members.iter().for_each(|member| member.child.hang_up());
        self.await_ends();
    }

    /// Waits until all members have ended by themselves.
    pub fn await_ends(&mut self) {
        self.resume(u64::MAX);
        self.leaving.append(&mut self.members);
        eventually(|| {
            self.look_after_members();
            self.leaving.is_empty()
        });
    }

    /// Asserts that `log` agrees with all that was reported since the last check. No member may be left.
    pub fn check(&mut self, log: &Log) {
        let reports = fs::read_dir(self.reports.path()).unwrap().map(|entry| entry.unwrap().path());
        let take = |path: PathBuf| (fs::read_to_string(&path).unwrap(), fs::remove_file(&path).unwrap()).0;
        self.ledger.check(log, reports.map(take), self.tally);
    }

    fn hire(&mut self) {
        let (child, report) = (self.role.start(self.site), self.reports.path().join(self.hired.to_string()));
        child.say(format!("{}\n{}\n{}", self.hired, self.random.u64(..), report.display()));
        self.members.push(Member { child, report, paused_until: None });
        self.hired += 1;
    }

    fn await_host(&mut self) -> Option<usize> {
        self.await_members(|members| members.iter().position(Member::is_host))
    }

    /// Waits until half of the members have reported something new.
    fn await_progress(&mut self) {
        let before: Vec<_> = self.members.iter().map(Member::reported_bytes).collect();
        self.await_members(|members| {
            let advanced =
                members.iter().zip(&before).filter(|&(member, &bytes)| member.reported_bytes() > bytes);
            (advanced.count() >= MEMBERS / 2).then_some(())
        });
    }

    /// `None` if what is awaited may never come.
    fn await_members<T>(&mut self, look: impl Fn(&[Member]) -> Option<T>) -> Option<T> {
        let started = Instant::now();
        while !(self.is_excused)() {
            if let found @ Some(_) = look(&self.members) {
                return found;
            }
            assert!(started.elapsed() < PATIENCE, "the members are stuck");
            if started.elapsed() > LONGEST_STALL {
                self.resume(u64::MAX);
            }
            self.look_after_members();
            thread::sleep(Duration::from_millis(1));
        }
        None
    }

    fn kill(&mut self, index: usize) {
        let mut member = self.members.swap_remove(index);
        self.tally.kills += 1;
        self.tally.killed_hosts += u64::from(member.is_host());
        member.child.kill();
        self.leaving.push(member);
    }

    fn close(&mut self, index: usize) {
        let mut member = self.members.swap_remove(index);
        member.resume();
        member.child.hang_up();
        self.leaving.push(member);
        self.tally.closes += 1;
    }

    fn pause(&mut self, index: usize) {
        let member = &mut self.members[index];
        if member.child.status().is_none() {
            member.child.pause();
            member.paused_until = Some(self.tally.killed_hosts + self.random.u64(1..8));
            self.tally.pauses += 1;
        }
    }

    fn resume(&mut self, killed_hosts: u64) {
        let is_due = |member: &&mut Member| member.paused_until.is_some_and(|until| until <= killed_hosts);
        self.members.iter_mut().filter(is_due).for_each(Member::resume);
    }

    fn look_after_members(&mut self) {
        for member in &mut self.members {
            member.has_ended(self.is_excused);
        }
        self.leaving.retain_mut(|member| !member.has_ended(self.is_excused));
    }
}

impl Member {
    /// Asking the log could recover it, and so do a part of the hand-over for the members.
    fn is_host(&self) -> bool {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.child.pid())).into_iter().flatten().flatten();
        let mut names = tasks.filter_map(|task| fs::read_to_string(task.path().join("comm")).ok());
        names.any(|name| name == "firmlog-host\n")
    }

    fn reported_bytes(&self) -> u64 {
        self.report.metadata().map_or(0, |report| report.len())
    }

    fn resume(&mut self) {
        if self.paused_until.take().is_some() && self.child.status().is_none() {
            self.child.resume();
        }
    }

    /// Panics if it has ended in any way but a close, a kill, or an error that is excused.
    fn has_ended(&mut self, is_excused: &dyn Fn() -> bool) -> bool {
        let Some(status) = self.child.status() else { return false };
        let is_fine = status.success()
            || status.signal() == Some(libc::SIGKILL)
            || status.code() == Some(member::SAW_AN_ERROR) && is_excused();
        let last_words =
            || fs::read_to_string(&self.report).unwrap_or_default().lines().last().map(str::to_owned);
        assert!(is_fine, "a member has ended with {status}, after {:?}", last_words());
        true
    }
}
