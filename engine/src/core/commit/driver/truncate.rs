//! Removing a tentative log's last records.
//!
//! New batches wait, and those that were admitted become durable. The new end is then worked out from a view, without
//! the mutex, and up to there a failure changes nothing. Finally the active segment ends, and the root is stored.

use std::sync::atomic::Ordering::Release;

use super::Writer;
use super::state::{Change, Guard};
use crate::core::commit::machine::{Event, SpaceEvent};
use crate::core::read::undo::Reversal;
use crate::core::read::view::View;
use crate::core::read::views::Views;
use crate::core::upkeep::truncation::NewEnd;
use crate::format::LogPoint;
use crate::format::marks::Marks;
use crate::format::tentative::{Split, Undo};
use crate::io::wait::uninterrupted;
use crate::{Error, Result};

/// Lets batches and tasks on the tables of ids in again when it is dropped.
struct Pause<'a>(&'a Writer);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        if self.0.folder.failure().is_none() {
            state.confirmations().doomed_from = None;
        }
        state.handle(Event::TruncationEnded);
        // A task that cannot start now is still due when a batch needs it.
        let _ = self.0.start_id_task(&mut state);
    }
}

impl Writer {
    /// Removes the record at `position` and all later ones. `views` see tentative records. A replica says how many
    /// `batches` are left.
    pub fn truncate(&self, views: &Views, position: u64, batches: u64) -> Result<()> {
        self.with_pause(|mut state| {
            let (end, confirmations) = (state.machine.next_position, state.confirmations());
            check_unconfirmed("truncate", position, confirmations.now.confirmed)?;
            if position >= end {
                return if position == end { Ok(()) } else { Err(Error::beyond_end(position, end)) };
            }
            confirmations.doomed_from = Some(position);
            let confirmed = confirmations.now.confirmed;
            self.drain(state)?;
            let ((end, split), reversal) = self.with_still_view(views, |view| {
                Ok((view.end_before(position)?, view.reversal_to(position)?))
            })?;
            if split.is_none() && position > confirmed {
                self.save_undos(
                    self.with_still_view(views, |view| view.undos_leading(position))?,
                    confirmed,
                )?;
            }
            let Reversal { changes, is_whole } = reversal;
            self.carry_out(
                NewEnd { end, kept_end: position, split, empties: false, loses_marks: !is_whole, batches },
                changes,
                None,
            )
        })
    }

    /// Removes all records, and goes on at `position`. The marks and ids of the confirmed ones stay, as after a trim.
    pub fn reset(&self, views: &Views, position: u64) -> Result<()> {
        self.with_pause(|mut state| {
            let confirmations = state.confirmations();
            let kept_end = confirmations.now.confirmed;
            check_unconfirmed("reset", position, kept_end)?;
            confirmations.doomed_from = Some(kept_end);
            self.drain(state)?;
            let (end, reversal) = self.with_still_view(views, |view| {
                Ok((LogPoint { position, ..view.end() }, view.reversal_to(kept_end)?))
            })?;
            let Reversal { changes, is_whole } = reversal;
            self.carry_out(
                NewEnd { end, kept_end, split: None, empties: true, loses_marks: !is_whole, batches: 0 },
                changes,
                None,
            )
        })
    }

    /// Runs `work` while no batch is admitted. Others wait for it, so the host's interrupt hook must not run.
    pub(super) fn with_pause(&self, work: impl FnOnce(Guard<'_>) -> Result<()>) -> Result<()> {
        self.guarded(|| {
            uninterrupted(|| {
                let mut state = self.lock_running()?;
                while !state.machine.can_truncate() {
                    drop(self.lead_or_wait(state, None));
                    state = self.lock_running()?;
                }
                state.handle(Event::TruncationBegan);
                let _pause = Pause(self);
                work(state)
            })
        })
    }

    pub(super) fn drain<'a>(&'a self, mut state: Guard<'a>) -> Result<()> {
        while state.machine.durable_commit < state.machine.last_batchs_commit {
            self.folder.check_running()?;
            state = self.lead_or_wait(state, None);
        }
        Ok(())
    }

    /// Runs `work` between two jobs of the upkeep. A file that a job removed meanwhile would look damaged, and the
    /// changes to marks in it would count as lost.
    fn with_still_view<T>(&self, views: &Views, work: impl Fn(&View) -> Result<T>) -> Result<T> {
        self.with_upkeep(|_| views.with_view(work))
    }

    /// Puts `undos` into the notes, which must first lose those that an earlier truncation has voided.
    fn save_undos(&self, undos: Vec<Undo>, confirmed: u64) -> Result<()> {
        if undos.is_empty() {
            return Ok(());
        }
        self.with_upkeep(|upkeep| {
            self.folder.vital(upkeep.finish_truncation())?;
            upkeep.change_notes(|notes| notes.add_undos(undos, confirmed))
        })
    }

    /// `changes` take the marks back. What comes `along` is stored in the same step.
    pub(super) fn carry_out(&self, new: NewEnd, changes: Marks, along: Option<Change>) -> Result<()> {
        if changes.encoded_bytes() > 0 {
            self.with_upkeep(|upkeep| upkeep.reserve_marks_room_beside(changes.encoded_bytes()))?;
        }
        let mut state = self.lock_running()?;
        // A stamp may be on its way. A job that is running would take the segment's end without the truncation.
        while !state.machine.is_drained() || state.machine.spaces.is_job_running() {
            drop(state.wait_for_change(None));
            state = self.lock_running()?;
        }
        state.handle_space(SpaceEvent::EndWanted);
        state.note_truncation(new, changes);
        state.changes.extend(along);
        for end in [&self.folder.synced, &self.folder.acknowledged] {
            end.fetch_min(new.end.position, Release);
        }
        assert!(self.run_job(state).is_none() || self.folder.failure().is_some(), "the root is behind");
        self.folder.check_running()?;

        for end in [&self.folder.synced, &self.folder.acknowledged] {
            end.store(new.end.position, Release);
        }
        self.folder.truncations.add(if new.empties { new.kept_end } else { new.end.position });
        let mut state = self.lock();
        let confirmed = state.confirmations().now.confirmed;
        state.output.as_mut().map_or(Ok(()), |output| self.folder.vital(output.withdraw_at(confirmed)))
    }
}

impl Guard<'_> {
    /// The active segment has just ended.
    fn note_truncation(&mut self, new: NewEnd, changes: Marks) {
        self.hand_over_ids();
        // The last segment is split or removed, so it needs no seal as it is.
        let last_seal = self.changes.iter_mut().rev().find_map(|change| match change {
            Change::Ended { needs_seal, .. } => Some(needs_seal),
            _ => None,
        });
        last_seal.into_iter().for_each(|needs_seal| *needs_seal = false);
        new.apply_to(&mut self.confirmations().now);
        self.marks.take_back(&changes, new.loses_marks);
        self.ids.forget_beyond(new.kept_end);
        self.end = new.end;
        self.changes.push(Change::Truncated { new, marks: changes });
        self.handle(Event::Truncated { position: new.end.position });
    }
}

impl View {
    /// The point before the record at `position`, and the segment that has records on both sides of it.
    fn end_before(&self, position: u64) -> Result<(LogPoint, Option<Split>)> {
        let segment = match self.segment_at(position) {
            Err(Error::Corrupt { positions, .. })
                if positions.start == position && position > self.settings().first_segment =>
            {
                return Ok((self.segment_at(position - 1)?.commit.end, None));
            }
            segment => segment?,
        };
        let (start, old_end) = (segment.commit.segment.start, segment.commit.end.position);
        if position == start.position {
            return Ok((start, None));
        }
        if segment.commit.compressed.is_some() {
            // Damage has taken a confirmation that the compression went by.
            check_unconfirmed("truncate", position, old_end)?;
        }
        let pending = self.root().truncation.and_then(|truncation| truncation.split);
        let earlier = pending.filter(|split| split.first_position == start.position);
        let split = earlier.unwrap_or(Split { first_position: start.position, old_end });
        Ok((segment.commit_before(position)?.end, Some(split)))
    }
}

pub(super) fn check_unconfirmed(action: &str, position: u64, confirmed: u64) -> Result<()> {
    if position >= confirmed {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!(
        "cannot {action} the log at position {position}: the records before {confirmed} are confirmed, and their positions \
         never go to others"
    )))
}
