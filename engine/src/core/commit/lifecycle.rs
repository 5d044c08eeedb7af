//! Becoming the log's writer, and ceasing to be.

use std::sync::atomic::{
    AtomicU64, AtomicUsize,
    Ordering::{Acquire, Release},
};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::crowd::Crowd;
use super::encoder::Encoder;
use super::head::Exclusive;
use super::output::Output;
use super::stage::Backlog;
use super::{Background, State, Writer};
use crate::core::recovery;
use crate::core::store::folder::Folder;
use crate::core::store::leftovers::remove_leftovers;
use crate::core::store::live::LivePublisher;
use crate::core::store::locks;
use crate::core::store::maintenance::Maintenance;
use crate::format::control::Control;
use crate::format::names;
use crate::io::disk::{Access, Lock, Queue};
use crate::io::futex::Bell;
use crate::io::wait::uninterrupted;
use crate::io::{lock, thread};
use crate::{Error, IoStatus, Options, Result};

impl Writer {
    pub fn open(
        folder: Arc<Folder>,
        queue: Box<dyn Queue>,
        reason: String,
        options: &Options,
    ) -> Result<Arc<Self>> {
        let locks = folder.open_file(names::CONTROL, Access::Write)?;
        locks::acquire_within(&locks, Lock::Writer, options.lock_timeout)?;
        let mut maintenance = Maintenance::begin(&folder)?;
        maintenance.control.check_not_fenced()?;
        recovery::recover_if_abandoned(&mut maintenance)?;
        remove_leftovers(&folder, maintenance.control.first_segment, false)?;
        // A restore that was killed at its very end must not be run again over this log.
        if folder.find_file(names::RESTORING, Access::Read)?.is_some() {
            folder.remove(names::RESTORING)?;
        }
        // Whoever made or moved the folder may not have lived to sync it.
        let started = Instant::now();
        folder.sync()?;
        let sync_time = started.elapsed();
        folder.vital(
            folder
                .disk
                .sync_ancestors()
                .map_err(|error| Error::io("sync the folders above", folder.disk.path(), error)),
        )?;

        let io = IoStatus { backend: queue.backend(), reason, direct: folder.is_direct()? };
        let mut output = Box::new(Output::new(&folder, queue, LivePublisher::open(&*folder.disk)?, locks)?);
        let mut encoder = None;
        let changed = options.apply_to(&mut maintenance.control) || maintenance.control.head.is_some();
        if let Some(head) = maintenance.control.head {
            Exclusive { folder: &folder, output: &mut output, encoder: &mut encoder }
                .resume(&mut maintenance, head)?;
        }
        if changed {
            maintenance.store()?;
        }

        // The live state is true before the lock says to believe it. Followers that looked in between
        // need a second wake-up.
        output.live = LivePublisher::open(&*folder.disk)?;
        folder.vital(output.live.set_io_status(&io).and_then(|()| output.live.publish(&output.image)))?;
        locks::acquire(&output.locks, Lock::Live)?;
        folder.vital(output.live.publish(&output.image))?;

        let state = State::new(&maintenance.control, output, encoder, sync_time);
        drop(maintenance);
        folder.acknowledged.store(state.next_position, Release);
        let writer = Arc::new(Self {
            folder,
            state: Mutex::new(state),
            durable_group: AtomicU64::new(0),
            callers: AtomicUsize::new(0),
            group_bells: Default::default(),
            room_bell: Bell::default(),
            background_bell: Bell::default(),
            background: Mutex::new(None),
            listeners: Arc::default(),
            signal: OnceLock::new(),
        });
        writer.start_background();
        Ok(writer)
    }

    /// Commits what was admitted, marks the log as cleanly closed, and lets go of it. Called once.
    pub fn close(&self) -> Result<()> {
        let closed = self.guarded(|| uninterrupted(|| self.drain_and_rest()));
        self.let_go_if_stopped();

        let state = self.lock();
        let positions = self.folder.acknowledged.load(Acquire)..state.next_position;
        match self.folder.failure().cloned() {
            // A fence has cost nothing that was submitted.
            Some(cause) if self.is_durable(state.last_group) && matches!(*cause, Error::Fenced { .. }) => {
                Ok(())
            }
            Some(cause) if self.is_durable(state.last_group) => Err(Error::Stopped { cause }),
            Some(cause) => Err(Error::OutcomeUnknown { positions, cause }),
            None => closed,
        }
    }

    /// Follows [`Writer::close`], with no lock held: it runs wakers and waits for those that are
    /// running, and they may close too.
    pub fn dismiss(&self) {
        self.background_bell.ring_one();
        self.announce();
        let background = lock(&self.background).take();
        background.into_iter().for_each(thread::join);
    }

    fn drain_and_rest(&self) -> Result<()> {
        let mut state = self.lock();
        state.closing = true;
        self.room_bell.ring_all();
        while state.exclusive {
            self.folder.check_running()?;
            state = self.wait_for_room(state, None);
        }
        let (mut state, mut output) = self.take_exclusive(state, true)?;
        if state.unstamped {
            self.commit(state, output);
            state = self.lock();
            state.exclusive = false;
            (state, output) = self.take_exclusive(state, true)?;
        }
        let (mut encoder, marks) = (state.encoder.take(), std::mem::take(&mut state.marks));
        state.backlog = Backlog::default();
        drop(state);
        Exclusive { folder: &self.folder, output: &mut output, encoder: &mut encoder }.rest(marks)
    }
}

impl State {
    fn new(
        control: &Control,
        output: Box<Output>,
        encoder: Option<Box<Encoder>>,
        commit_time: Duration,
    ) -> Self {
        Self {
            output: Some(output),
            encoder,
            backlog: Backlog::default(),
            exclusive: false,
            closing: false,
            next_position: control.end.position,
            marks: control.marks.clone(),
            marks_lost: control.marks_lost,
            mark_groups: Default::default(),
            last_group: 0,
            group: 1,
            group_start: control.end.position,
            queued_bytes: 0,

            commits: 0,
            crowd: Crowd::new(commit_time),
            unstamped: false,
            background: Background::Awake,
            wanted_room: None,
            room_error: None,
            turned_away: false,
            news: false,
        }
    }
}
