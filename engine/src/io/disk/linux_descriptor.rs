//! A descriptor that can be closed under its users: for good, or to be opened again when it is next needed.

use std::sync::{PoisonError, RwLock, Weak};
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;

use crate::Error;
use crate::io::fork::PrivateFile;
use crate::io::stat::{Stat, stat};

pub struct Descriptor {
    state: RwLock<State>,
    /// The folder and the flags that it was opened with.
    origin: Option<(Weak<Self>, OFlag)>,
}

enum State {
    Open(PrivateFile),
    /// It is closed, and the file had this name then.
    Released {
        name: String,
        stat: Stat,
    },
    /// That name has since been removed, or given to another file.
    Lost(Stat),
    Closed,
}

impl Descriptor {
    pub fn new(file: PrivateFile, origin: Option<(Weak<Self>, OFlag)>) -> Self {
        Self { state: RwLock::new(State::Open(file)), origin }
    }

    /// Opens a file of this folder.
    pub fn open_within(&self, name: &str, flags: OFlag) -> io::Result<PrivateFile> {
        // A command run as root must not follow a link that the folder's owner has planted.
        let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW;
        self.with(|folder| {
            PrivateFile::open(|| {
                loop {
                    match fcntl::openat(folder, name, flags, Mode::S_IRUSR | Mode::S_IWUSR) {
                        Err(Errno::EINTR) => {}
                        result => return Ok(result?),
                    }
                }
            })
        })
    }

    /// Runs `call` while the descriptor cannot be closed.
    pub fn with<T>(&self, call: impl FnOnce(&fs::File) -> io::Result<T>) -> io::Result<T> {
        let gone = "it was removed or replaced while the log was open";
        self.with_unless_lost(call, |_| Err(io::Error::new(io::ErrorKind::NotFound, gone)))
    }

    /// Like `with`. If the file cannot be opened again, `lost` gets what was last known of it.
    pub fn with_unless_lost<T>(
        &self,
        call: impl FnOnce(&fs::File) -> io::Result<T>,
        lost: impl FnOnce(Stat) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match &*self.state.read().unwrap_or_else(PoisonError::into_inner) {
                State::Open(file) => return call(file),
                State::Lost(stat) => return lost(*stat),
                State::Closed => return Err(io::Error::other(Error::Closed)),
                State::Released { .. } => {}
            }
            self.open_again()?;
        }
    }

    /// Runs `call` if the descriptor is open in this process.
    pub fn if_open(&self, call: impl FnOnce(&fs::File)) {
        if let State::Open(file) = &*self.state.read().unwrap_or_else(PoisonError::into_inner)
            && file.owner.is_current()
        {
            call(file);
        }
    }

    /// From now on every call fails with [`Error::Closed`].
    pub fn close(&self) {
        *self.state.write().unwrap_or_else(PoisonError::into_inner) = State::Closed;
    }

    /// Closes the descriptor until its next use, if `name` leads to its file and no call is using it.
    pub fn release(&self, name: &str, before_closing: impl FnOnce(&fs::File)) -> io::Result<()> {
        let Ok(mut state) = self.state.try_write() else { return Ok(()) };
        let State::Open(file) = &*state else { return Ok(()) };
        let own = stat(file)?;
        if self.find(name, own)?.is_some() {
            before_closing(file);
            *state = State::Released { name: name.to_owned(), stat: own };
        }
        Ok(())
    }

    #[cold]
    fn open_again(&self) -> io::Result<()> {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        if let State::Released { name, stat } = &*state {
            *state = self.find(name, *stat)?.map_or(State::Lost(Stat { links: 0, ..*stat }), State::Open);
        }
        Ok(())
    }

    /// `None` unless `name` leads to the file that `own` describes.
    fn find(&self, name: &str, own: Stat) -> io::Result<Option<PrivateFile>> {
        let Some((folder, flags)) = &self.origin else { return Ok(None) };
        let folder = folder.upgrade().ok_or_else(|| io::Error::other(Error::Closed))?;
        let file = match folder.open_within(name, *flags) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let found = stat(&file)?;
        Ok(((found.inode, found.born_ns) == (own.inode, own.born_ns)).then_some(file))
    }
}
