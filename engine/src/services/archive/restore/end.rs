//! Finding where a restore ends, and refusing an end that the archive cannot vouch for.

use super::request::RestoreTo;
use crate::Result;
use crate::format::object::{Extent, Object};
use crate::policy::between;
use crate::services::archive::chain::Chain;
use crate::services::archive::chain::times::CLOCK_GRACE_NS;

pub struct End<'a> {
    pub chain: &'a Chain,
    pub to: RestoreTo,
    pub sequences_end: u64,
    pub now_ns: i64,
    /// The objects so far are known to have every record up to this time.
    pub complete_ns: Option<i64>,
    pub is_reached: bool,
}

impl End<'_> {
    /// Whether the end lies behind all of this object's records.
    pub fn lies_after(&self, extent: &Extent) -> bool {
        match self.to {
            RestoreTo::Before(position) => extent.end.position < position,
            RestoreTo::Until(when_ns) => extent.end.arrival_ns <= when_ns,
            RestoreTo::End | RestoreTo::TakeOver => true,
        }
    }

    /// How far the next object is wanted. `start` is where the restore begins, until it has taken a record.
    pub fn within(&mut self, object: &Object, start: Option<u64>) -> Result<u64> {
        let (extent, cut) = (object.extent, self.find_cut(object));
        if let (RestoreTo::Until(when_ns), Some(cut)) = (self.to, cut) {
            self.check_clock(object, cut, when_ns)?;
        }
        let end = cut.unwrap_or(extent.end.position);
        // An upload under a clock that was ahead vouches for nothing, and a later upload corrects it.
        self.complete_ns =
            extent.complete_ns.filter(|&time_ns| !self.is_future(time_ns)).or(self.complete_ns);
        self.is_reached = cut.is_some() || self.to == RestoreTo::Before(end);
        let is_too_early = match self.to {
            RestoreTo::Before(position) => position < extent.start.position,
            _ => cut.is_some_and(|cut| cut <= extent.start.position),
        };
        match start {
            Some(start) if self.is_reached && (end < start || is_too_early && start > 0) => {
                Err(self.chain.failed(format!(
                    "the restore would end at position {end}, and start at {start}; give an earlier start"
                )))
            }
            Some(_) if is_too_early => {
                let start = extent.start.position;
                Err(self.chain.failed(format!("its history starts later than that, at position {start}")))
            }
            _ => Ok(end),
        }
    }

    fn is_future(&self, time_ns: i64) -> bool {
        time_ns > self.now_ns.saturating_add(CLOCK_GRACE_NS)
    }

    /// Refuses to cut before a record whose arrival time cannot be true. It may have come by `when_ns`.
    fn check_clock(&self, object: &Object, cut: u64, when_ns: i64) -> Result<()> {
        let mut records = object.frames().map(|frame| frame.header).filter(|header| header.records > 0);
        let is_vouched_for = cut == object.extent.from && self.complete_ns >= Some(when_ns);
        let Some(late) = records.find(|header| header.arrival_ns > when_ns).filter(|_| !is_vouched_for)
        else {
            return Ok(());
        };
        // An upload that claims to be older than the records before this object had a wrong clock itself.
        let too_early_ns = object.extent.start.arrival_ns..late.arrival_ns.saturating_sub(CLOCK_GRACE_NS);
        if !self.is_future(late.arrival_ns)
            && !self.chain.has_upload_within(object.sequence..self.sequences_end, too_early_ns)?
        {
            return Ok(());
        }
        Err(self.chain.failed(format!(
            "the arrival times from position {0} on lie after their upload or after this machine's time, so a \
             clock was wrong, and they cannot tell what had arrived by that instant; restore before a position \
             instead, which is {0} or later",
            late.position
        )))
    }

    /// The end of the last batch that is wanted, if the object has a record that is not.
    fn find_cut(&self, object: &Object) -> Option<u64> {
        let extent = object.extent;
        let mut records = object.frames().map(|frame| frame.header).filter(|header| header.records > 0);
        match self.to {
            RestoreTo::Before(position) if position < extent.end.position => {
                let mut cut = extent.start.position.min(position);
                for header in records.take_while(|header| header.position < position) {
                    if header.separate || !header.continues && header.next_position() <= position {
                        cut = header.next_position().min(position);
                    }
                }
                Some(cut)
            }
            // A batch has one arrival time. The records of a gap before the first late one may have been late too.
            RestoreTo::Until(when_ns) => records.find(|header| header.arrival_ns > when_ns).map(|header| {
                if header.position == extent.start.position { extent.from } else { header.position }
            }),
            _ => None,
        }
    }

    /// For an archive that ends at `end` and has every record up to `complete_ns`.
    pub fn check_reach(&self, end: u64, complete_ns: Option<i64>) -> Result<()> {
        let short = match self.to {
            RestoreTo::Before(position) if position > end => {
                format!("it ends at position {end}, before {position}")
            }
            RestoreTo::Until(when_ns) if complete_ns.is_none_or(|complete_ns| complete_ns < when_ns) => {
                let early = complete_ns.map(|complete_ns| between(complete_ns, when_ns).as_secs_f64());
                let early = early.map_or(String::new(), |seconds| format!("{seconds:.3} s "));
                format!(
                    "its last upload, up to position {end}, came {early}before that instant or under a clock \
                     that was ahead, so records may be missing"
                )
            }
            _ => return Ok(()),
        };
        Err(self.chain.failed(format!("{short}; restore to the end to get all that it has")))
    }
}
