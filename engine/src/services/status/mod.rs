//! Puts a log's [`Status`] together.

pub mod archive;
pub mod check;
pub mod front;

use std::time::Duration;

use self::archive::ArchiveStatus;
use self::front::{Front, RetentionStatus};
use crate::core::read::view::View;
use crate::core::read::views::Views;
use crate::format::bookmark::Kind;
use crate::format::{envelope, names};
use crate::io::disk::Access;
use crate::policy::between;
use crate::services::consumers::dir::BookmarkDir;
use crate::services::consumers::lag;
use crate::services::retention::eligible::Floors;
use crate::{ConsumerStatus, Error, Io, IoStatus, Result, Status};

/// A report stays readable, and bounded, however much is damaged.
const MAX_DAMAGE_LINES: usize = 100;

impl Views {
    /// `io` is the handle's own choice, which matters when no writer is alive.
    pub fn status(&self, io: Io, commits: u64) -> Result<Status> {
        let saw_damage =
            |status: &Result<Status>| status.as_ref().is_ok_and(|status| !status.damage.is_empty());
        self.with_steady_view(|view| self.status_of(view, io, commits), saw_damage)
    }

    fn status_of(&self, view: &View, io: Io, commits: u64) -> Result<Status> {
        let control = view.control();
        let mut damage = Vec::new();
        let segment_file_bytes = self.survey_segments(view, &mut damage)?;
        let start = note_damage(view.point_at(control.earliest_position), view, &mut damage)?;
        let end = note_damage(view.point_at(view.next_position), view, &mut damage)?;
        let marks = note_damage(view.marks(), view, &mut damage)?;
        let scrubbed = control.known_damage.as_slice().iter().take(MAX_DAMAGE_LINES);
        damage.extend(
            scrubbed.map(|positions| format!("the last scrub could not read positions {positions:?}")),
        );
        let now_ns = self.folder.disk.now_ns();
        let (consumers, floors) = match self.survey_consumers(view, &mut damage) {
            Err(error @ Error::Io { .. }) => {
                damage.push(format!("the consumers and groups are unknown: {error}"));
                (Vec::new(), None)
            }
            surveyed => surveyed.map(|(consumers, floors)| (consumers, Some(floors)))?,
        };
        let mut retention = control.retention.as_ref().map(|stored| RetentionStatus::new(stored, now_ns));
        if let Some((retention, floors)) = retention.as_mut().zip(floors) {
            let policy = retention.policy;
            let front = Front { view, policy: &policy, floors: &floors, now_ns };
            note_damage(retention.explain(&front), view, &mut damage)?;
        }
        let archive = self.archive_status(view, now_ns, &mut damage)?;
        let has_records = control.earliest_position < view.next_position;
        Ok(Status {
            id: control.log_id,
            format_version: envelope::VERSION,
            earliest_position: control.earliest_position,
            next_position: view.next_position,
            record_bytes: start
                .zip(end)
                .map(|(start, end)| end.record_bytes.saturating_sub(start.record_bytes)),
            disk_bytes: segment_file_bytes + self.other_file_bytes()?,
            free_bytes: self.folder.disk.free_bytes(),
            segments: view.sealed()?.len() as u64 + u64::from(control.head.is_some()),
            segment_bytes: control.segment_bytes,
            oldest_arrival_ns: start.filter(|_| has_records).map(|start| start.arrival_ns),
            newest_arrival_ns: has_records.then_some(view.end().arrival_ns),
            marks: marks
                .iter()
                .flat_map(|marks| marks.iter())
                .map(|(name, mark)| (name.to_owned(), mark.value))
                .collect(),
            writer_alive: view.writer.is_some(),
            writer_pid: view.writer.and_then(|writer| writer.pid),
            unproven_records: view.unproven_records,
            io: self.io_status(view, io)?,
            damage,
            gaps: control.gaps.as_slice().to_vec(),
            last_scrub_ns: control.last_scrub_ns,
            now_ns,
            segment_age: control.roll_age(),
            retention,
            consumers,
            archive,
            former_archive: control.archiving.former.clone(),
            origin: control.archiving.origin,
            fenced_by: control.archiving.fenced_by,
            commits,
            stopped: self.folder.failure().map(ToString::to_string),
        })
    }

    pub fn archive_status(
        &self,
        view: &View,
        now_ns: i64,
        damage: &mut Vec<String>,
    ) -> Result<Option<ArchiveStatus>> {
        let Some(stored) = &view.control().archiving.current else { return Ok(None) };
        let lag = match stored.position < view.next_position {
            true => note_damage(view.point_near(stored.position), view, damage)?
                .map(|oldest| view.believable_arrival_ns(&oldest))
                .transpose()?
                .map(|arrival_ns| between(arrival_ns, now_ns)),
            false => Some(Duration::ZERO),
        };
        Ok(Some(ArchiveStatus::new(stored, view.next_position, lag, self.folder.archiver()?)))
    }

    /// Checks that the segments follow one another and have their length. Returns their size.
    fn survey_segments(&self, view: &View, damage: &mut Vec<String>) -> Result<u64> {
        let (mut position, mut total_bytes) = (view.control().first_segment, 0);
        while position < view.next_position {
            let found = view.segment_at(position);
            position = match &found {
                Ok(segment) => segment.commit.end.position,
                Err(Error::Corrupt { positions, .. }) => positions.end.max(position + 1),
                Err(_) => position,
            };
            let Some(segment) = note_damage(found, view, damage)? else { continue };
            let (bytes, needed) = (segment.file.metadata()?.bytes, segment.commit.end_offset.block_start().0);
            total_bytes += bytes;
            let gap = view.control().gaps.next_from(segment.commit.segment.start.position);
            if bytes < needed && gap.is_none_or(|gap| gap.start >= position) {
                let cause = format!("it has {bytes} of its {needed} bytes");
                note_damage::<()>(Err(segment.file.corrupt(0..0, cause)), view, damage)?;
            }
        }
        Ok(total_bytes)
    }

    fn survey_consumers(
        &self,
        view: &View,
        damage: &mut Vec<String>,
    ) -> Result<(Vec<ConsumerStatus>, Floors)> {
        let (mut consumers, mut floors) = (Vec::new(), Floors::of_archive(view));
        let Some(dir) = BookmarkDir::open(&self.folder, view.control().log_id, false)? else {
            return Ok((consumers, floors));
        };
        for (name, kind) in dir.list()? {
            let Some(found) = note_damage(dir.read(&name, kind), view, damage)? else {
                // No trim gets past a bookmark that it cannot read.
                floors.add(&name, 0, true);
                continue;
            };
            found.iter().flatten().for_each(|bookmark| floors.add(&name, bookmark.floor(), bookmark.hold));
            let Some([bookmark, _]) = found else { continue };
            // The bookmark may have moved on since the view was taken.
            let end = |view: &View| view.next_position + view.unproven_records;
            if bookmark.position > end(view) && bookmark.position > end(&*self.view()?) {
                damage.push(format!(
                    "{} {name} is at position {}, past the log's end, as in a copy of a log that was in use; \
                     the next writer moves it back to {}",
                    kind.word(),
                    bookmark.position,
                    end(view)
                ));
            }
            consumers.push(ConsumerStatus {
                name,
                is_group: kind == Kind::Group,
                position: bookmark.position,
                hold: bookmark.hold,
                pending: bookmark.pending.len() as u64,
                lag: note_damage(lag::measure(view, &bookmark), view, damage)?,
            });
        }
        Ok((consumers, floors))
    }

    fn other_file_bytes(&self) -> Result<u64> {
        let bytes = |name| {
            self.folder.find_file(name, Access::Read)?.map_or(Ok(0), |file| Ok(file.metadata()?.bytes))
        };
        [names::CONTROL, names::LIVE, names::SPARE].into_iter().map(bytes).sum()
    }

    fn io_status(&self, view: &View, io: Io) -> Result<IoStatus> {
        let disk = &*self.folder.disk;
        if view.writer.is_some()
            && let Some(status) = self.folder.live.io_status(disk)?
        {
            return Ok(status);
        }
        let (backend, reason) = match disk.queue(io) {
            Ok((queue, reason)) => (queue.backend(), reason),
            Err(refusal) => (Io::Sync, refusal.to_string()),
        };
        Ok(IoStatus { backend, reason, direct: self.folder.is_direct()? })
    }
}

fn note_damage<T>(result: Result<T>, view: &View, damage: &mut Vec<String>) -> Result<Option<T>> {
    let Err(error @ Error::Corrupt { .. }) = result else { return result.map(Some) };
    let line = error.to_string();
    if damage.len() < MAX_DAMAGE_LINES && !view.accepts(&error) && !damage.contains(&line) {
        damage.push(line);
    }
    Ok(None)
}
