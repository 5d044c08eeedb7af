//! Random histories. To add an operation, write a method of `World` that tells the model what it
//! may do and makes its call through `World::call_on`, and list it in `OPERATIONS`. Crashes and
//! failures at each of its steps then come by themselves.

mod append;
mod backup;
mod bookmarks;
mod compression;
mod crash;
mod damage;
mod get;
mod group;
mod handles;
mod ids;
mod read;
mod retention;
mod select;
mod trim;
mod workload;
mod world;

use std::fmt;
use std::ops::AddAssign;

use self::world::World;
use crate::Machine;

type Operation = (u32, &'static str, fn(&mut World));

/// Each with its weight.
const OPERATIONS: &[Operation] = &[
    (30, "append", World::append),
    (12, "submit", World::submit),
    (3, "try to submit", World::try_submit),
    (3, "wait", World::wait),
    (2, "sync", World::sync),
    (6, "background step", World::step_background),
    (6, "follow", World::follow),
    (8, "get", World::get),
    (2, "read everything", World::read_everything),
    (3, "read by key, time and count", World::select),
    (3, "look at the ends and marks", World::look),
    (2, "position_at", World::position_at),
    (1, "scrub", World::scrub),
    (8, "trim", World::trim),
    (3, "close", World::close_writer),
    (3, "open beside", World::open_beside),
    (2, "step the clock", World::step_clock),
    (2, "fill or free the disk", World::change_free_space),
    (2, "crash", World::crash),
];

/// Half of all histories have these too.
const KEEPING: &[Operation] = &[
    (4, "set the retention", World::set_retention),
    (4, "apply the retention", World::apply_retention),
    (4, "background step", World::step_background),
    (12, "use a consumer", World::use_consumer),
    (24, "use the group", World::use_group),
    (2, "delete a bookmark", World::delete_bookmark),
];

/// So do half of all histories with these.
const IDS: &[Operation] = &[
    (8, "retry", World::retry),
    (6, "look up an id", World::look_up_id),
    (6, "background step", World::step_background),
];

/// A third of all histories switch compression on, and now and then off again, and have these too.
const COMPRESSING: &[Operation] =
    &[(4, "compress", World::compress), (4, "background step", World::step_background)];

/// What a seed does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A long history, with crashes and failures at random steps.
    Long,
    /// A short one, of which a copy crashes at every step.
    EveryStep,
    /// One that ends with a flipped bit or a misdirected write.
    Damage,
}

impl Kind {
    pub fn of(seed: u64) -> Self {
        [Self::Long, Self::EveryStep, Self::Long, Self::Damage][(seed % 4) as usize]
    }
}

/// What histories went through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub histories: u64,
    pub power_cuts: u64,
    pub kills: u64,
    /// Failed writes and syncs.
    pub failures: u64,
    /// Appends that were refused for lack of space.
    pub refusals: u64,
    /// Batches that were sent again under their ids.
    pub repeats: u64,
    /// Segments that a call of `compress` has compressed.
    pub compressions: u64,
    /// Flipped bits and misdirected writes.
    pub damages: u64,
    /// Those of them that cost records.
    pub losses: u64,
}

impl Counts {
    pub fn crashes(&self) -> u64 {
        self.power_cuts + self.kills
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.histories += other.histories;
        self.power_cuts += other.power_cuts;
        self.kills += other.kills;
        self.failures += other.failures;
        self.refusals += other.refusals;
        self.repeats += other.repeats;
        self.compressions += other.compressions;
        self.damages += other.damages;
        self.losses += other.losses;
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { histories, power_cuts, kills, failures, refusals, repeats, compressions, damages, losses } =
            self;
        write!(
            f,
            "{} crashes ({power_cuts} power cuts, {kills} kills) in {histories} histories, with {failures} failed \
             writes and syncs, {refusals} appends on a full disk, {repeats} repeats, {compressions} compressions on \
             demand, and {damages} damages of which {losses} cost records",
            self.crashes()
        )
    }
}

/// Runs one history, and returns the machine as it leaves it.
///
/// # Panics
///
/// If the engine breaks a promise, after printing the seed and what had happened.
pub fn run(seed: u64) -> (Counts, Machine) {
    let mut world = World::new(seed);
    match Kind::of(seed) {
        Kind::Long => {
            world.fault_percent = [2, 10, 30][world.rng.usize(..3)];
            world.operate(200);
            world.note("back up");
            world.back_up();
            world.crash_and_check();
        }
        Kind::EveryStep => {
            // The start is not always an empty log.
            world.fault_percent = 5;
            let warm_up = world.rng.usize(..60).saturating_sub(10);
            world.operate(warm_up);
            world.crash_at_every_step = true;
            world.operate(16);
        }
        Kind::Damage => {
            let operations = world.rng.usize(..50);
            world.operate(operations);
            world.suffer_damage();
        }
    }
    (Counts { histories: 1, ..world.counts }, world.machine.clone())
}

impl World {
    fn operate(&mut self, operations: usize) {
        let choice = OPERATIONS
            .iter()
            .chain(if self.has_keeping { KEEPING } else { &[] })
            .chain(if self.has_ids { IDS } else { &[] })
            .chain(if self.has_compression { COMPRESSING } else { &[] });
        let total: u32 = choice.clone().map(|operation| operation.0).sum();
        for _ in 0..operations {
            let mut lot = self.rng.u32(..total);
            let is_drawn =
                |operation: &&Operation| lot.checked_sub(operation.0).map(|rest| lot = rest).is_none();
            let (_, name, operation) = choice.clone().find(is_drawn).expect("the lot is below the total");
            let by_ns = self.rng.i64(0..2_000_000);
            self.move_clock(by_ns);
            self.note(*name);
            operation(self);
        }
    }

    fn step_clock(&mut self) {
        const HOUR_NS: i64 = 3_600_000_000_000;
        let by_ns = [-HOUR_NS, HOUR_NS, 24 * HOUR_NS, -24 * HOUR_NS][self.rng.usize(..4)];
        self.move_clock(by_ns);
        self.model.clock_jumps.push(self.machine.now_ns());
    }

    /// A small submitted record arrives at some time between its call and its commit. With the clock
    /// standing still meanwhile, the model knows every arrival exactly.
    fn move_clock(&self, by_ns: i64) {
        if !self.model.ends_with_queued_lone_record() {
            self.machine.step_clock(by_ns);
        }
    }

    fn change_free_space(&mut self) {
        let fills = self.machine.has_plenty_of_space() && self.rng.bool();
        let free_bytes = fills.then(|| if self.rng.bool() { 0 } else { self.rng.usize(..200_000) });
        self.note(format!("free bytes: {free_bytes:?}"));
        self.has_been_full |= fills;
        self.machine.set_free_bytes(free_bytes);
    }
}
