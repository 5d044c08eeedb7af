//! Backups. Each must be a log that the model could have become through a crash.

use std::ops::ControlFlow;

use firmlog::{Log, Mode, Options};

use super::read::read_up_to;
use super::world::World;
use crate::model::SOURCES;
use crate::{Loss, Machine};

impl World {
    pub fn back_up(&mut self) {
        let Some(handle) = self.any_handle(|handle| !handle.stopped.get()) else { return };
        let (target, steps) = (Machine::new(self.rng.u64(..)), self.machine.steps());
        target.step_clock(self.machine.now_ns() - target.now_ns());
        let back_up =
            |log: &Log| log.backup_simulated(Box::new(target.spawn()), |_| ControlFlow::Continue(()));
        let Some(report) = self.ask(&handle, 1, back_up) else { return };
        assert_eq!(self.machine.steps(), steps, "a backup has written to the log");
        target.cut_power_losing(Loss::Everything);
        let copy = target.spawn().open(&Options::new().mode(Mode::Read)).expect("a backup is durable");

        // The copy may have a commit that the log itself can still lose.
        let (mut model, end) = (self.model.clone(), report.next_position);
        model.settle(end, &SOURCES.map(|source| copy.mark(source).expect("the marks are readable")));
        let mut reader = copy.read(None).expect("a backup is readable");
        model.saw_earliest(reader.position());
        read_up_to(usize::MAX, &mut reader, &mut model).expect("a backup is readable");
        assert_eq!(reader.position(), end);
        for id in self.all_ids() {
            let position = copy.position_of(&id).expect("the ids are readable");
            model.saw_id(&id, position, u64::MAX, target.now_ns());
        }
        let (scrub, status) =
            (copy.scrub().expect("it can be scrubbed"), copy.status().expect("it has a status"));
        assert!(scrub.ok() && status.damage.is_empty(), "{:?} {:?}", scrub.findings, status.damage);
        assert!(status.consumers.iter().all(|consumer| consumer.position <= end));
    }
}
