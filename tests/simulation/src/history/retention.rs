//! The stored policy, and its passes.

use std::collections::BTreeSet;
use std::time::Duration;

use firmlog::{Clock, Error, Log, Mode, Retention, Status};

use super::handles::{Handle, RECOVERY_STEPS};
use super::world::World;

impl World {
    pub fn set_retention(&mut self) {
        let Some(handle) = self.any_handle(|handle| handle.mode != Mode::Read) else { return };
        let policy = (self.rng.u8(..6) > 0).then(|| self.choose_policy());
        self.note(format!("  {policy:?}"));
        self.model.keeping.policies.push(policy);
        let set =
            |log: &Log| policy.map_or_else(|| log.clear_retention(), |policy| log.set_retention(policy));
        if self.ask(&handle, 8, set).is_some() {
            self.model.keeping.policies = vec![policy];
        }
    }

    pub fn apply_retention(&mut self) {
        let Some(handle) = self.any_handle(|handle| handle.mode != Mode::Read) else { return };
        let cuts = self.allow_pass(|_| true);
        match self.call_on(&handle, 24, |log| log.apply_retention(false)) {
            Some(Ok(report)) => {
                assert!(cuts.contains(&report.earliest_position), "{report:?}, not one of {cuts:?}");
                self.model.settle_earliest(report.earliest_position);
            }
            Some(Err(Error::InvalidArgument(_))) => assert!(self.model.keeping.policies.contains(&None)),
            Some(Err(Error::Stopped { .. })) | None => {}
            Some(Err(error)) => panic!("a pass failed: {error}"),
        }
    }

    /// Runs `step`, in which the writer may apply a policy that has an interval. It says if it got through.
    pub fn with_background_pass(&mut self, writer: &Handle, step: impl FnOnce(&mut Self) -> bool) {
        let (undoubted, before) = (self.model.earliest.clone(), writer.log.earliest_position().ok());
        self.allow_pass(|policy| policy.interval.is_some());
        if !step(self) {
            return;
        }
        match writer.log.earliest_position().expect("the log has a start") {
            earliest if Some(earliest) == before => self.model.earliest = undoubted,
            earliest => self.model.settle_earliest(earliest),
        }
    }

    /// A new writer has the log, so an unfinished change of policy is decided.
    pub fn settle_policy(&mut self, writer: &Handle) {
        if !self.model.keeping.is_unused()
            && let Some(status) = self.ask(writer, RECOVERY_STEPS, Log::status)
        {
            self.check_bookmarks(&status, true);
            self.model.keeping.policies = vec![self.check_policy(&status)];
        }
    }

    pub fn check_policy(&self, status: &Status) -> Option<Retention> {
        let (retention, policies) = (status.retention.as_ref(), &self.model.keeping.policies);
        let policy = retention.map(|retention| retention.policy);
        assert!(policies.contains(&policy), "the policy is {policy:?}, not one of {policies:?}");
        assert_eq!(retention.and_then(|retention| retention.last_error.as_ref()), None);
        policy
    }

    /// Tells the model where a pass may cut, and returns that.
    fn allow_pass(&mut self, runs: fn(&Retention) -> bool) -> BTreeSet<u64> {
        let mut cuts = BTreeSet::new();
        for policy in self.model.keeping.policies.iter().flatten().filter(|policy| runs(policy)) {
            for eligible_end in self.model.eligible_ends(policy, self.machine.now_ns()) {
                cuts.extend(self.cuts(eligible_end, policy.exact));
            }
        }
        cuts.iter().for_each(|&cut| self.model.may_trim_to(cut));
        cuts
    }

    fn choose_policy(&mut self) -> Retention {
        let rng = &mut self.rng;
        let mut policy = Retention::new((rng.u8(..4) > 0).then(|| Duration::from_millis(rng.u64(1..20))));
        let bounds = rng.u8(1..16);
        policy.max_age = (bounds & 1 != 0).then(|| Duration::from_micros(rng.u64(..80_000)));
        policy.max_bytes = (bounds & 2 != 0).then(|| rng.u64(..300_000));
        policy.max_records = (bounds & 4 != 0).then(|| rng.u64(..200));
        policy.consumed = bounds & 8 != 0;
        policy.clock = if rng.bool() { Clock::Arrival } else { Clock::Writer };
        policy.exact = rng.u8(..3) == 0;
        policy
    }
}
