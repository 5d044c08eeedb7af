//! Opening and closing.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use firmlog::limits::MIN_SEGMENT_BYTES;
use firmlog::{Error, Group, Io, Log, Mode, Options, Reader};

use super::get::CACHE_BYTES;
use super::world::{Ending, World};
use crate::Process;
use crate::model::SOURCES;
use crate::model::ids::ID_WINDOW;

/// About as many steps as a recovery takes.
pub const RECOVERY_STEPS: u64 = 40;
const MAX_OTHERS: usize = 3;

/// An open log, in a process of its own.
#[derive(Clone)]
pub struct Handle(Rc<Open>);

pub struct Open {
    pub follower: RefCell<Option<Reader>>,
    pub group: RefCell<Option<Group>>,
    pub log: Log,
    pub process: Process,
    pub mode: Mode,
    /// One of its writes or syncs has failed.
    pub stopped: Cell<bool>,
}

impl Deref for Handle {
    type Target = Open;

    fn deref(&self) -> &Open {
        &self.0
    }
}

impl World {
    /// The writer, which is opened if there is none. A stopped one stays around for a while.
    pub fn writer(&mut self) -> Option<Handle> {
        if self.writer.as_ref().is_none_or(|writer| writer.stopped.get() && self.rng.bool()) {
            self.open_writer();
        }
        self.writer.clone()
    }

    /// Any handle for which `is_fit` holds, or else the writer.
    pub fn any_handle(&mut self, is_fit: fn(&Handle) -> bool) -> Option<Handle> {
        let fit: Vec<&Handle> =
            self.others.iter().chain(&self.writer).filter(|handle| is_fit(handle)).collect();
        self.rng.choice(fit).cloned().or_else(|| self.writer())
    }

    /// Whether `handle` must show all that is durable. One that cannot recover the log need not.
    pub fn sees_everything(&self, handle: &Handle) -> bool {
        handle.process.may_write() && !handle.stopped.get()
            || self.writer.as_ref().is_some_and(|writer| !writer.stopped.get())
    }

    /// Opens a writer, and holds all that it finds to the model.
    pub fn open_writer(&mut self) {
        // A stopped writer has let go of the log, so it need not be closed first.
        let stopped = self.writer.take();
        let Some(writer) = self.open(self.machine.spawn(), Mode::Append) else { return };
        drop(stopped);
        assert_eq!(self.machine.writes_in_flight(), 0, "a killed writer's writes can still land");
        let log = &writer.log;
        assert_eq!(*self.model.id.get_or_insert(log.id()), log.id(), "the log was created anew");
        let marks = SOURCES.map(|source| log.mark(source).expect("the marks are readable"));
        self.model.settle(log.next_position().expect("the log has an end"), &marks);
        self.model.settle_earliest(log.earliest_position().expect("the log has a start"));
        self.model.keeping.may_lack_proof.clear();
        self.writer = Some(writer.clone());
        self.settle_policy(&writer);
        self.check_ids(&writer);
        self.read_through(&writer);
    }

    pub fn open_beside(&mut self) {
        if self.model.id.is_none() {
            return;
        }
        let (process, mode) = match self.rng.u8(..3) {
            0 if self.has_keeping && self.rng.bool() => (self.machine.spawn_subscriber(), Mode::Read),
            0 => (self.machine.spawn_guest(), Mode::Read),
            1 => (self.machine.spawn(), Mode::Read),
            _ => (self.machine.spawn(), Mode::Maintain),
        };
        if let Some(handle) = self.open(process, mode) {
            assert_eq!(Some(handle.log.id()), self.model.id);
            self.others.insert(0, handle.clone());
            self.others.truncate(MAX_OTHERS);
            self.look_through(&handle);
        }
    }

    pub fn close_writer(&mut self) {
        let Some(writer) = self.writer.take() else { return };
        if self.ask(&writer, 16, Log::close).is_some() {
            assert!(!writer.stopped.get(), "close kept quiet about a failure");
            self.model.acknowledge_all();
            assert!(matches!(writer.log.append(b""), Err(Error::Closed)));
        }
    }

    /// `None` if a fault got in the way.
    fn open(&mut self, process: Process, mode: Mode) -> Option<Handle> {
        let io = if self.rng.u8(..4) == 0 { Io::Sync } else { Io::Uring };
        let cache_bytes = CACHE_BYTES[self.rng.usize(..CACHE_BYTES.len())];
        let mut options = Options::new().mode(mode).io(io).cache_bytes(cache_bytes);
        if mode == Mode::Append {
            options = options.id_window(ID_WINDOW);
            if self.rng.u8(..8) > 0 {
                options = options.tiny_id_list();
            }
            // The largest grows, and has zeros written ahead of its records.
            options =
                options.segment_bytes(MIN_SEGMENT_BYTES << [0, 0, 0, 0, 0, 0, 1, 3][self.rng.usize(..8)]);
        }
        if mode == Mode::Append && self.has_compression {
            options = options.compression(self.choose_compression());
        }
        self.note(format!(
            "open in mode {mode}, with {io} and a cache of {cache_bytes} bytes, {}",
            if process.may_write() { "as owner" } else { "as guest" }
        ));
        let is_new_on_full_disk = self.model.id.is_none() && !self.machine.has_plenty_of_space();
        match self.call(&process, RECOVERY_STEPS, || process.open(&options)) {
            Ending::Died | Ending::Failed(Err(Error::Stopped { .. } | Error::Io { .. })) => None,
            Ending::Returned(Err(Error::NoSpace { .. })) if is_new_on_full_disk => None,
            Ending::Returned(Ok(log)) => Some(Handle(Rc::new(Open {
                follower: None.into(),
                group: None.into(),
                log,
                process,
                mode,
                stopped: false.into(),
            }))),
            Ending::Failed(Ok(_)) => panic!("the log opened although a write or a sync failed"),
            Ending::Failed(Err(error)) | Ending::Returned(Err(error)) => {
                panic!("the log does not open: {error}")
            }
        }
    }
}
