//! Trims by every bound.

use std::collections::BTreeSet;
use std::time::Duration;

use firmlog::{Clock, LimitedBy, Mode, Trim};

use super::handles::{Handle, RECOVERY_STEPS};
use super::world::World;

impl World {
    pub fn trim(&mut self) {
        let Some(handle) = self.any_handle(|handle| handle.mode != Mode::Read) else { return };
        let Some((trim, eligible_end)) = self.choose_bound(&handle) else { return };
        let (exact, dry_run) = (self.rng.u8(..3) == 0, self.rng.u8(..12) == 0);
        let trim = trim.exact(exact).dry_run(dry_run);
        self.note(format!("  {trim:?}"));

        let before = self.model.earliest_at_least()..=self.model.earliest_at_most();
        let (cuts, held) = (self.cuts(eligible_end, exact), self.model.keeping.held());
        if !dry_run {
            cuts.iter().for_each(|&cut| self.model.may_trim_to(cut));
        }
        let Some(report) = self.ask(&handle, 12, |log| log.trim(trim)) else { return };
        assert!(!handle.stopped.get(), "a stopped handle trimmed");
        let earliest = report.earliest_position;
        assert!(cuts.contains(&earliest), "{report:?}, not one of {cuts:?}");
        assert!(before.contains(&(earliest - report.removed_records)), "{report:?} from {before:?}");
        assert_eq!(report.limited_by.is_some(), earliest < eligible_end);
        let blames_holder = matches!(report.limited_by, Some(LimitedBy::Consumer(_)));
        assert!(
            held.iter().any(|&held| blames_holder == (held.max(earliest) < eligible_end)),
            "{report:?}, {held:?}"
        );
        if !dry_run {
            self.model.settle_earliest(earliest);
        }
    }

    /// Where the log may start after a trim that lets the records before `eligible_end` go.
    pub fn cuts(&self, eligible_end: u64, exact: bool) -> BTreeSet<u64> {
        let mut cuts = BTreeSet::new();
        for free_end in self.model.keeping.held().into_iter().map(|held| held.min(eligible_end)) {
            cuts.extend(if exact { vec![free_end] } else { self.segment_starts(free_end) });
            // At the log's end, the last segment goes too if it is sealed.
            cuts.extend((free_end >= self.model.durable_end()).then_some(free_end));
        }
        let starts = &self.model.earliest;
        cuts.into_iter().flat_map(|cut| starts.iter().map(move |&earliest| cut.max(earliest))).collect()
    }

    /// A bound, and the first record that it lets stay.
    fn choose_bound(&mut self, handle: &Handle) -> Option<(Trim, u64)> {
        if self.rng.bool() {
            let end = self.model.durable_end();
            let start = self.model.earliest_at_least().saturating_sub(1).min(end);
            let position = if self.rng.u8(..4) == 0 { end } else { self.rng.u64(start..=end) };
            return Some((Trim::new().before(position), position));
        }
        // Unlike `next_position`, a trim first recovers an abandoned log. So does `earliest_position`.
        // On the writer's handle it also finishes a roll, which without threads commits what is queued.
        let is_writer = handle.mode == Mode::Append;
        let end = self.ask(handle, RECOVERY_STEPS, |log| {
            if is_writer { log.await_upkeep() } else { Ok(()) }?;
            log.earliest_position().and(log.next_position())
        })?;
        self.model.saw_end(end);
        Some(match self.rng.u8(..3) {
            0 => {
                let records = self.rng.u64(..40);
                (Trim::new().max_records(records), end.saturating_sub(records))
            }
            1 => {
                let bytes = self.rng.u64(..150_000);
                (Trim::new().max_bytes(bytes), self.model.newest_within(end, bytes))
            }
            _ => {
                let age_ns = self.rng.i64(0..40_000_000);
                let first = self.model.position_at(0..end, self.machine.now_ns() - age_ns, Clock::Arrival);
                (Trim::new().max_age(Duration::from_nanos(age_ns as u64)), first)
            }
        })
    }

    /// Where the file that holds `position` starts. A trim passes a segment that is not named yet only if the
    /// root has recorded it, and a queued batch may have started one that has no commit yet. So there can be
    /// several answers.
    fn segment_starts(&self, position: u64) -> Vec<u64> {
        let names = self.machine.file_names();
        let named = names.iter().filter_map(|name| name.strip_suffix(".flog")?.parse().ok());
        let named = named.filter(|&start| start <= position).max().unwrap_or(0);
        let prepared = names.iter().filter(|name| name.starts_with("firmlog.next."));
        let unnamed = prepared.flat_map(|name| starts_in_slots(&self.machine.file(name).unwrap_or_default()));
        let others = unnamed.chain(self.model.queued_starts());
        others.filter(|start| (named..=position).contains(start)).chain([named]).collect()
    }
}

/// The first position of a segment, according to each slot that has a commit record. See docs/format.md.
fn starts_in_slots(file: &[u8]) -> Vec<u64> {
    let records = file.chunks_exact(8 << 10).take(4).filter(|slot| slot.starts_with(b"firmlogS"));
    records.map(|record| u64::from_le_bytes(record[48..56].try_into().expect("eight bytes"))).collect()
}
