//! What stands between processes and the drive: open files, locks, writes in flight, and faults.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use fastrand::Rng;
use firmlog::disk::Lock;

use super::content::Block;
use super::drive::Drive;
use super::folder::Inode;
use super::{BLOCK_BYTES, Fault, Loss, Step, errno};

pub type Pid = u32;

/// Above any real process id, since the engine looks a lock's holder up in `/proc`.
const FIRST_PID: Pid = 1 << 30;
const START_NS: i64 = 1_800_000_000_000_000_000;

/// One opening of a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Opening {
    pub id: u64,
    pub pid: Pid,
    pub inode: Inode,
    pub writable: bool,
    pub direct: bool,
}

/// A write of whole blocks that has not completed.
#[derive(Clone)]
pub struct Flight {
    pub id: u64,
    pub opening: Opening,
    pub first_block: usize,
    pub blocks: Vec<Block>,
}

#[derive(Clone)]
pub struct Kernel {
    pub drive: Drive,
    pub rng: Rng,
    pub now_ns: i64,
    pub short_writes: bool,
    pub bytes_read: u64,
    /// Blocks, by their number in their file, that the drive refuses to read.
    pub unreadable: Vec<(Inode, usize)>,
    pub steps: u64,
    /// The fault that is due, and the number of the step from which it may strike.
    pub armed: Option<(u64, Fault)>,
    /// The last fault that struck, and whom.
    pub struck: Option<(Fault, Pid)>,
    pub call_budget: Option<u64>,
    pub alive: BTreeSet<Pid>,
    locks: BTreeMap<(Inode, Lock), Opening>,
    /// The holders of shared locks, each with the lock that it keeps others from.
    sharers: Vec<(Opening, Lock)>,
    pub flights: Vec<Flight>,
    last_id: u64,
}

impl Kernel {
    pub fn new(seed: u64) -> Self {
        Self {
            drive: Drive::default(),
            rng: Rng::with_seed(seed),
            now_ns: START_NS,
            short_writes: false,
            bytes_read: 0,
            unreadable: Vec::new(),
            steps: 0,
            armed: None,
            struck: None,
            call_budget: None,
            alive: BTreeSet::new(),
            locks: BTreeMap::new(),
            sharers: Vec::new(),
            flights: Vec::new(),
            last_id: 0,
        }
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn spawn(&mut self) -> Pid {
        let pid = FIRST_PID + self.new_id() as Pid;
        self.alive.insert(pid);
        pid
    }

    /// A dead process's code runs on, since it cannot be stopped, but nothing it asks for happens.
    pub fn enter(&mut self, pid: Pid) -> io::Result<()> {
        if let Some(budget) = self.call_budget.take() {
            self.call_budget = Some(budget.checked_sub(1).expect("the engine makes calls without end"));
        }
        if self.alive.contains(&pid) { Ok(()) } else { Err(errno(libc::ESRCH)) }
    }

    /// Counts a step that `pid` is about to take, and returns the fault that it must act out.
    pub fn step(&mut self, pid: Pid, step: Step) -> io::Result<Option<Fault>> {
        self.enter(pid)?;
        if !self.flights.is_empty() && self.rng.u8(..16) == 0 {
            self.land_late_writes();
        }
        let now = self.steps;
        self.steps += 1;
        let Some((_, fault)) = self.armed.take_if(|(due, fault)| *due <= now && fault.can_strike(step))
        else {
            return Ok(None);
        };
        self.struck = Some((fault, pid));
        match fault {
            Fault::PowerCut(loss) => self.cut_power(loss),
            Fault::Kill => self.kill(pid),
            _ => {}
        }
        self.enter(pid).map(|()| Some(fault))
    }

    pub fn cut_power(&mut self, loss: Loss) {
        for flight in std::mem::take(&mut self.flights) {
            self.land(&flight);
        }
        self.drive.cut_power(loss, &mut self.rng);
        self.alive.clear();
        self.locks.clear();
        self.sharers.clear();
    }

    /// The process's locks go at once, but for those that writes in flight still hold.
    pub fn kill(&mut self, pid: Pid) {
        if self.alive.remove(&pid) {
            self.sharers.retain(|(sharer, _)| sharer.pid != pid);
            self.flights.retain(|flight| flight.opening.pid != pid || self.rng.u8(..4) > 0);
            self.locks.retain(|&(_, lock), holder| {
                holder.pid != pid
                    || lock == Lock::InFlight && self.flights.iter().any(|flight| flight.opening == *holder)
            });
        }
    }

    pub fn close(&mut self, opening: Opening) {
        if self.alive.contains(&opening.pid) {
            self.locks.retain(|_, holder| *holder != opening);
            self.sharers.retain(|(sharer, _)| *sharer != opening);
        }
    }

    pub fn try_lock(&mut self, opening: Opening, lock: Lock) -> bool {
        let excluded = match lock {
            Lock::NoChange => Some(Lock::Change),
            Lock::NoTrim => Some(Lock::Trim),
            Lock::NoExclusive => Some(Lock::Exclusive),
            _ => None,
        };
        if let Some(excluded) = excluded {
            let is_free = self.holder(opening, excluded).is_none();
            self.sharers.extend(is_free.then_some((opening, excluded)));
            return is_free;
        }
        if self.sharers.iter().any(|&(sharer, excluded)| (sharer.inode, excluded) == (opening.inode, lock)) {
            return false;
        }
        let holder = *self.locks.entry((opening.inode, lock)).or_insert(opening);
        if !self.alive.contains(&holder.pid) {
            // Time passes for one who waits.
            self.land_late_writes();
        }
        holder == opening
    }

    pub fn unlock(&mut self, opening: Opening, lock: Lock) {
        self.locks.retain(|key, holder| (*key, *holder) != ((opening.inode, lock), opening));
    }

    pub fn holder(&mut self, opening: Opening, lock: Lock) -> Option<Pid> {
        let holder = self.locks.get(&(opening.inode, lock)).filter(|&&holder| holder != opening)?.pid;
        if !self.alive.contains(&holder) {
            // Time passes for one who waits.
            self.land_late_writes();
        }
        Some(holder)
    }

    pub fn launch(&mut self, opening: Opening, first_block: usize, blocks: Vec<Block>) -> u64 {
        let overlaps = |other: &Flight| {
            other.opening == opening
                && other.first_block < first_block + blocks.len()
                && first_block < other.first_block + other.blocks.len()
        };
        assert!(
            !self.flights.iter().any(overlaps),
            "two writes in flight overlap, and may land in any order"
        );
        let id = self.new_id();
        self.flights.push(Flight { id, opening, first_block, blocks });
        id
    }

    pub fn take_flight(&mut self, id: u64) -> Flight {
        self.flights.remove(self.flights.iter().position(|flight| flight.id == id).expect("it is in flight"))
    }

    /// Completes a write, or acts out its fault.
    pub fn complete(&mut self, mut flight: Flight, fault: Option<Fault>) -> io::Result<()> {
        match fault {
            Some(Fault::FailedWrite) => {
                flight.blocks.truncate(self.rng.usize(..=flight.blocks.len()));
                self.land(&flight);
                return Err(errno(libc::EIO));
            }
            Some(Fault::MisdirectedWrite) => self.misdirect(flight),
            _ => self.land(&flight),
        }
        Ok(())
    }

    /// Lands a write for good on data in some file, most often its own.
    fn misdirect(&mut self, mut flight: Flight) {
        if self.rng.u8(..4) == 0 {
            let files: Vec<Inode> = self.drive.folder.files().map(|(_, inode)| inode).collect();
            flight.opening.inode = self.rng.choice(files).expect("it has a file");
        }
        let content = self.drive.content(flight.opening.inode);
        flight.first_block = self.rng.choice(content.used_blocks().collect::<Vec<_>>()).unwrap_or(0);
        flight.blocks.truncate(content.len() / BLOCK_BYTES - flight.first_block);
        self.land(&flight);
        let blocks = flight.first_block..flight.first_block + flight.blocks.len();
        self.drive.content_mut(flight.opening.inode).settle_blocks(blocks);
    }

    fn land(&mut self, flight: &Flight) {
        self.drive.content_mut(flight.opening.inode).write_blocks(&flight.blocks, flight.first_block);
    }

    fn land_late_writes(&mut self) {
        let is_late = |flight: &mut Flight| !self.alive.contains(&flight.opening.pid);
        for flight in self.flights.extract_if(.., is_late).collect::<Vec<_>>() {
            self.land(&flight);
        }
        self.locks.retain(|_, holder| self.alive.contains(&holder.pid));
    }
}
