//! The writer's one thread. It commits for callers who did not stay, and stamps an idle log.

use std::sync::Arc;
use std::time::Duration;

use super::{Background, Guard, State, Writer};
use crate::core::store::presence::CHECK_INTERVAL;
use crate::io::{lock, thread};
use crate::limits;

/// Until the stamp, damage to the last commit would pass for a torn tail.
const IDLE_TIME: Duration = Duration::from_millis(100);

impl Writer {
    pub(super) fn start_background(self: &Arc<Self>) {
        if !self.folder.disk.allows_threads() {
            self.lock().background = Background::Manual;
            return;
        }
        let writer = self.clone();
        match thread::spawn("firmlog-write", move || writer.guarded(|| writer.serve())) {
            Ok(thread) => *lock(&self.background) = Some(thread),
            Err(_) => self.lock().background = Background::Unavailable,
        }
    }

    /// Does one piece of the background thread's work, as if the log had been idle for long.
    #[cfg(feature = "simulation")]
    pub fn step(&self) {
        self.lock().news = false;
        drop(self.work(self.lock(), true));
    }

    fn serve(&self) {
        loop {
            let rings = self.background_bell.rings();
            // A failure stops the handle, which shows below.
            let _ = self.folder.check_presence_after(CHECK_INTERVAL);
            let mut state = self.lock();
            if state.closing || self.folder.failure().is_some() {
                drop(state);
                return self.let_go_if_stopped();
            }
            state.background = Background::Awake;
            let until_idle = IDLE_TIME.checked_sub(state.crowd.commit_ended.elapsed());
            let Some(mut state) = self.work(state, until_idle.is_none()) else { continue };
            // While commits go on, looking in now and then is cheaper than being woken by each.
            let timeout = state.unstamped.then_some(until_idle.unwrap_or(IDLE_TIME));
            if timeout.is_none() {
                state.background = Background::Asleep;
            }
            drop(state);
            self.background_bell.wait(rings, timeout);
        }
    }

    /// Gives the state back if there was nothing to do.
    fn work<'a>(&'a self, mut state: Guard<'a>, idle: bool) -> Option<Guard<'a>> {
        if std::mem::take(&mut state.news) {
            drop(state);
            self.announce();
            return None;
        }
        if !state.exclusive
            && let Some(bytes) = state.wanted_room.take()
            && !state.encoder.as_ref().is_some_and(|encoder| encoder.has_room(bytes))
        {
            let (mut state, made) = self.make_room(state, bytes, bytes.min(limits::QUEUE_BYTES));
            state.room_error = made.err().map(|error| (bytes, error));
            return None;
        }
        let stamp = idle && state.unstamped && state.queued_bytes == 0 && !state.exclusive;
        let due = stamp || state.queued_bytes > 0;
        let Some(output) = state.output.take_if(|_| due) else { return Some(state) };
        if let (true, State { backlog, encoder: Some(encoder), .. }) = (stamp, &mut *state) {
            backlog.rest(&self.folder, &mut encoder.stage);
        }
        self.commit(state, output);
        None
    }
}
