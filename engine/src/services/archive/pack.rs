//! Turning the log's frames into objects.

use crate::core::read::view::View;
use crate::core::read::walk::Step;
use crate::format::LogPoint;
use crate::format::carried::{Carried, IdOrigin};
use crate::format::control_v1;
use crate::format::envelope::Format;
use crate::format::frame::{Frame, Kind};
use crate::format::marks::{Mark, Marks};
use crate::format::object::{ArchivedSettings, Draft, Extent, MARKS_UNKNOWN, Object, Preamble};
use crate::services::archive::link::Link;
use crate::{Error, Result, limits};

/// How a chain ends: all that the next object has to follow.
pub struct Tip {
    /// Of the next object.
    pub sequence: u64,
    pub end: LogPoint,
    marks: Marks,
    marks_known_from: u64,
    /// `None` before the first object.
    settings: Option<ArchivedSettings>,
    /// For the next object.
    pub carried: Carried,
}

impl Tip {
    /// For a chain that starts at `start`. The changes to marks before that are gone.
    pub fn first(start: LogPoint) -> Self {
        let marks_known_from = if start.position == 0 { 0 } else { MARKS_UNKNOWN };
        let (marks, carried) = Default::default();
        Self { sequence: 0, end: start, marks, marks_known_from, settings: None, carried }
    }

    /// Only fences lie between `object` and `sequence`.
    pub fn after(object: &Object, sequence: u64) -> Self {
        let Extent { end, marks_known_from, .. } = object.extent;
        let (settings, mut carried) = (Some(object.preamble.settings), object.preamble.carried);
        // Behind a fence, the positions from here on go to other records than the bookmarks may have seen.
        if let Some(pointer) = carried.bookmarks.as_mut().filter(|_| sequence > object.sequence + 1) {
            pointer.end = pointer.end.min(end.position);
        }
        Self { sequence, end, marks: object.marks_as_of(end.position), marks_known_from, settings, carried }
    }

    /// Whether bookmarks are waiting for the next object to point to them.
    fn has_new_bookmarks(&self) -> bool {
        self.carried.bookmarks.is_some_and(|pointer| pointer.sequence == self.sequence)
    }

    fn take_note_of(&mut self, view: &View) {
        // With bookmarks, a later start than they were read with could leave them behind.
        if self.carried.bookmarks.is_none() {
            self.carried.retained_from = view.earliest_position();
        }
        let without_ids = if self.settings.is_some() { self.end.position } else { 0 };
        let position = self.carried.ids.map_or(without_ids, |known| known.position);
        self.carried.ids = view.root().ids.as_ref().map(|ids| IdOrigin { secret: ids.secret, position });
    }
}

pub struct Packed {
    pub sequence: u64,
    pub extent: Extent,
    pub bytes: Vec<u8>,
}

type Ship<'a> = &'a mut dyn FnMut(Packed) -> Result<()>;

pub struct Packer<'a> {
    link: &'a Link,
    view: &'a View,
    /// The log's marks at the view's end, unless it has lost them.
    table: Option<&'a Marks>,
    /// Its end and sequence are as of the last finished object, and its marks as of the last frame.
    tip: Tip,
    /// Where the draft starts, or the next would.
    start: LogPoint,
    draft: Option<Draft>,
    ship: Ship<'a>,
}

impl<'a> Packer<'a> {
    pub fn new(link: &'a Link, view: &'a View, mut tip: Tip, ship: Ship<'a>) -> Result<Self> {
        tip.take_note_of(view);
        let table = match view.marks() {
            Err(Error::Corrupt { .. }) => None,
            table => Some(table?),
        };
        let mut packer = Self { link, view, table, start: tip.end, tip, draft: None, ship };
        if let Some(table) = table {
            // Format 1 has no deletions. Sources that the log has given up must go, or the two together could
            // outgrow the limit.
            if view.state().format == Format::One {
                packer
                    .sources_not_in(table)
                    .iter()
                    .for_each(|source| packer.tip.marks.apply(source, Mark { value: None, position: 0 }));
            }
            if packer.tip.marks_known_from == MARKS_UNKNOWN {
                packer.tip.marks_known_from = 0;
                packer.doubt_marks();
            }
        }
        Ok(packer)
    }

    /// Ships the empty object with which a log claims an archive.
    pub fn claim(mut self) -> Result<()> {
        self.draft();
        self.flush(None)
    }

    /// Ships all that the view has from `position` on. The view was taken after `seen_ns`.
    pub fn pack(mut self, mut position: u64, seen_ns: i64) -> Result<Tip> {
        let view = self.view;
        while position > self.start.position || position < view.next_position {
            self.skip_to(position)?;
            let gap = view.settings().gaps.next_from(position).filter(|gap| gap.start < view.next_position);
            let end = gap.map_or(view.next_position, |gap| gap.start.max(position));
            let mut damage = None;
            let walked = view.walk(position..end, &mut |step| match step {
                Step::Frame(frame) => self.push(frame),
                Step::Damage(lost, error) if !lost.is_empty() => Err(damage.insert(error).clone()),
                // After a truncation the fold starts over, where this doubt would stay in the archive.
                Step::Damage(..) => view.check_not_truncated().map(|()| self.doubt_marks()),
            });
            if damage.is_some() {
                self.flush_whole_batches()?;
            }
            walked?;
            let Some(gap) = gap else { break };
            position = gap.end.min(view.next_position);
        }
        // A deletion whose frame was trimmed, or came after the last record, shows only in the table.
        for source in self.table.map_or(Vec::new(), |table| self.sources_not_in(table)) {
            self.push_mark(&source, Mark { value: None, position: self.end().position }, false)?;
        }
        // New settings are worth an object without records, or a take-over would bring the old policy back.
        if self.tip.settings != Some(self.settings()) || self.tip.has_new_bookmarks() {
            self.draft();
        }
        self.flush(Some(seen_ns))?;
        Ok(self.tip)
    }

    fn settings(&self) -> ArchivedSettings {
        ArchivedSettings::of(self.view.settings())
    }

    fn end(&self) -> LogPoint {
        self.draft.as_ref().map_or(self.start, |draft| draft.end)
    }

    /// A gap goes at the front of an object.
    fn skip_to(&mut self, position: u64) -> Result<()> {
        if position == self.end().position {
            return Ok(());
        }
        self.flush(None)?;
        let near = self.view.point_near(position)?;
        self.start = LogPoint {
            position,
            record_bytes: near.record_bytes.max(self.start.record_bytes),
            arrival_ns: near.arrival_ns.max(self.start.arrival_ns),
        };
        self.draft();
        self.doubt_marks();
        Ok(())
    }

    fn push(&mut self, frame: Frame<'_>) -> Result<()> {
        if self.draft.as_ref().is_some_and(Draft::is_full) {
            self.flush(None)?;
        }
        match frame.mark() {
            Some((source, mark)) => self.push_mark(source, mark, frame.header.continues)?,
            None if frame.header.kind == Kind::Records => self.add_to_draft(frame)?,
            None => self.doubt_marks(),
        }
        Ok(())
    }

    fn push_mark(&mut self, source: &str, mark: Mark, continues: bool) -> Result<()> {
        let known = self.tip.marks.entry(source);
        let (is_news, limit_bytes) = match self.view.state().format {
            Format::One => {
                let is_kept = self.table.is_none_or(|table| table.get(source).is_some());
                (is_kept && self.tip.marks.get(source) < mark.value, control_v1::MARKS_BYTES)
            }
            // A fold starts one record early, so it can meet a change that the last one has shipped.
            Format::Two => {
                let is_shipped = known.is_some_and(|known| mark.position < known.position);
                (!is_shipped && self.tip.marks.get(source) != mark.value, limits::MARKS_BYTES)
            }
        };
        if mark.value.is_some() && self.tip.marks.bytes_with(source) > limit_bytes {
            self.doubt_marks();
        } else if is_news {
            self.add_to_draft(Frame::of_mark(source, mark, continues, self.end(), &mut Vec::new()))?;
            self.tip.marks.apply(source, mark);
        }
        Ok(())
    }

    /// The sources that the chain has a mark for, and `table` has none.
    fn sources_not_in(&self, table: &Marks) -> Vec<String> {
        let sources = self.tip.marks.iter().map(|(source, _)| source);
        sources.filter(|source| table.get(source).is_none()).map(str::to_owned).collect()
    }

    fn add_to_draft(&mut self, frame: Frame<'_>) -> Result<()> {
        self.draft().push(frame).map_err(|_| Error::out_of_memory(self.link.folder.disk.path()))
    }

    /// Changes to marks may have been missed here. Each mark is certain again from its last change on.
    fn doubt_marks(&mut self) {
        let last_change = |table: &Marks| table.iter().map(|(_, mark)| mark.position).max().unwrap_or(0);
        self.tip.marks_known_from =
            self.tip.marks_known_from.max(self.table.map_or(MARKS_UNKNOWN, last_change));
    }

    fn draft(&mut self) -> &mut Draft {
        let settings = self.settings();
        self.draft.get_or_insert_with(|| {
            let preamble = Preamble { settings, marks: self.tip.marks.clone(), carried: self.tip.carried };
            let log_id = self.view.settings().log_id;
            let expected_bytes = self.view.end().record_bytes.saturating_sub(self.start.record_bytes);
            Draft::new(
                self.view.state().format,
                self.tip.sequence,
                log_id,
                self.start,
                &preamble,
                expected_bytes,
            )
        })
    }

    /// Saves what lies before damage.
    fn flush_whole_batches(&mut self) -> Result<()> {
        self.draft.iter_mut().for_each(Draft::drop_unfinished_batch);
        if self.end().position == self.tip.end.position && !self.tip.has_new_bookmarks() {
            return Ok(());
        }
        self.draft();
        self.flush(None)
    }

    fn flush(&mut self, complete_ns: Option<i64>) -> Result<()> {
        // The table has the marks whose frames were trimmed or lost.
        let end = self.end().position;
        for (source, mark) in
            self.table.into_iter().flat_map(Marks::iter).filter(|(_, mark)| mark.position <= end)
        {
            self.push_mark(source, mark, false)?;
        }
        let Some(draft) = self.draft.take() else { return Ok(()) };
        let (sequence, now_ns) = (self.tip.sequence, self.link.folder.disk.now_ns());
        let (extent, bytes) =
            draft.finish(self.tip.end.position, now_ns, complete_ns, self.tip.marks_known_from);
        (self.tip.sequence, self.tip.end, self.start) = (sequence + 1, extent.end, extent.end);
        self.tip.settings = Some(self.settings());
        (self.ship)(Packed { sequence, extent, bytes })
    }
}
