//! Crashes and failures, and what must hold after them.

use super::world::World;
use crate::{Fault, Loss};

impl World {
    /// Makes a fault strike within about `steps` steps.
    pub fn arm_fault(&mut self, steps: u64) {
        let fault = match self.rng.u8(..10) {
            0..4 => Fault::PowerCut(self.choose_loss()),
            4..7 => Fault::Kill,
            7 => Fault::FailedWrite,
            _ => Fault::FailedSync,
        };
        self.machine.arm(self.rng.u64(..steps), fault);
    }

    pub fn count(&mut self, fault: Fault) {
        self.model.note_fault(fault);
        *match fault {
            Fault::PowerCut(_) => &mut self.counts.power_cuts,
            Fault::Kill => &mut self.counts.kills,
            Fault::FailedWrite | Fault::FailedSync => &mut self.counts.failures,
            Fault::MisdirectedWrite => &mut self.counts.damages,
        } += 1;
    }

    /// A crash between two calls.
    pub fn crash(&mut self) {
        match self.writer.take_if(|_| self.rng.bool()) {
            Some(writer) => {
                writer.process.kill();
                self.count(Fault::Kill);
            }
            None => self.cut_power(),
        }
    }

    pub fn cut_power(&mut self) {
        let loss = self.choose_loss();
        self.note(format!("power cut, losing {loss:?}"));
        self.machine.cut_power_losing(loss);
        self.count(Fault::PowerCut(loss));
        self.bury_the_dead();
    }

    /// Crashes, and recovers through further faults. Often it then appends and crashes again, which
    /// shows whether what recovery found is durable.
    pub fn crash_and_check(&mut self) {
        if self.rng.u8(..5) == 0 {
            self.writer.take().into_iter().for_each(|writer| writer.process.kill());
            self.count(Fault::Kill);
        } else {
            self.cut_power();
            self.recover();
            if self.rng.bool() {
                return;
            }
        }
        self.recover();
        self.fault_percent = 50;
        for _ in 0..self.rng.u8(..3) {
            self.note("append");
            self.append();
        }
        self.cut_power();
        self.recover();
    }

    /// Ends with a writer that has checked the whole log.
    pub fn recover(&mut self) {
        if self.model.id.is_none() {
            self.machine.set_free_bytes(None);
        }
        self.fault_percent = 60;
        while self.writer.as_ref().is_none_or(|writer| writer.stopped.get()) {
            if self.rng.u8(..6) == 0 {
                self.open_beside();
            }
            self.open_writer();
        }
        self.fault_percent = 0;
    }

    fn choose_loss(&mut self) -> Loss {
        match self.rng.u8(..10) {
            0 => Loss::Everything,
            1 => Loss::Noise,
            _ => Loss::Random,
        }
    }
}
