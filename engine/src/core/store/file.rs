//! Files whose errors name them.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{SYNCING, WRITING};
use crate::format::BLOCK_BYTES;
use crate::format::envelope::LaterFormat;
use crate::io::disk::{Access, Buffer, Caching, Disk, File, Holder, Lock, Metadata};
use crate::{Error, Result};

pub fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Io { error, .. }) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Clone)]
pub struct LogFile {
    pub file: Arc<dyn File>,
    pub path: PathBuf,
    /// Bytes that reads return in place of the file's own.
    pub overlay: Option<Arc<Overlay>>,
}

pub struct Overlay {
    pub offset: u64,
    pub bytes: Buffer,
}

impl Overlay {
    fn cover(&self, buffer: &mut [u8], offset: u64) {
        let from = offset.max(self.offset);
        let len = (offset + buffer.len() as u64)
            .min(self.offset + self.bytes.len() as u64)
            .saturating_sub(from) as usize;
        if len > 0 {
            buffer[(from - offset) as usize..][..len]
                .copy_from_slice(&self.bytes[(from - self.offset) as usize..][..len]);
        }
    }
}

impl LogFile {
    pub fn open(disk: &dyn Disk, name: &str, access: Access, caching: Caching) -> Result<Self> {
        let path = disk.path().join(name);
        let action = match access {
            Access::Read => "read",
            Access::Write | Access::Locks => "write to",
            Access::Create | Access::CreateForLocks => "create",
        };
        match disk.open(name, access, caching) {
            Ok(file) => Ok(Self { file, path, overlay: None }),
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                let cause = "it is a symbolic link, and a log's own files never are; use the folder that it points into";
                Err(Error::io(action, &path, io::Error::new(io::ErrorKind::InvalidInput, cause)))
            }
            Err(error) => Err(Error::allocating(action, &path, error)),
        }
    }

    /// Fills `buffer`. What lies past the file's end reads as zeros, which no checksum accepts.
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let count = self.file.read_at(buffer, offset).map_err(|error| self.failed("read", error))?;
        buffer[count..].fill(0);
        self.overlay.iter().for_each(|overlay| overlay.cover(&mut buffer[..count], offset));
        Ok(())
    }

    /// Like `read`, but a block that the drive cannot read becomes zeros too, so that it takes only
    /// its own records with it. Returns the offset of the last such block.
    pub fn read_what_remains(&self, buffer: &mut [u8], offset: u64) -> Result<Option<u64>> {
        let is_bad_medium =
            |error: &Error| matches!(error.errno(), Some(libc::EIO | libc::ENODATA | libc::EILSEQ));
        let mut unreadable = None;
        match self.read(buffer, offset) {
            Err(error) if is_bad_medium(&error) => {}
            result => return result.map(|()| None),
        }
        for (block, offset) in buffer.chunks_mut(BLOCK_BYTES).zip((offset..).step_by(BLOCK_BYTES)) {
            match self.read(block, offset) {
                Err(error) if is_bad_medium(&error) => {
                    block.fill(0);
                    unreadable = Some(offset);
                }
                result => result?,
            }
        }
        Ok(unreadable)
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|error| self.failed(WRITING, error))
    }

    /// For a file that holds nothing yet, where a full disk harms nothing.
    pub fn write_new(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|error| Error::allocating(WRITING, &self.path, error))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(|error| self.failed(SYNCING, error))
    }

    pub fn allocate(&self, bytes: u64) -> Result<()> {
        self.file.allocate(bytes).map_err(|error| Error::allocating("reserve space for", &self.path, error))
    }

    /// Writes zeros to reserved blocks, so that later writes to them leave the file's map of blocks as it is.
    /// Without a journal, a power cut while that map changes can take the whole file.
    pub fn write_zeros(&self, bytes: std::ops::Range<u64>) -> Result<()> {
        const PIECE_BYTES: usize = 2 << 20;
        let zeros = Buffer::new(PIECE_BYTES).map_err(|error| self.failed("get memory for", error))?;
        let mut offsets = bytes.clone().step_by(PIECE_BYTES);
        offsets.try_for_each(|offset| {
            self.write_new(&zeros[..PIECE_BYTES.min((bytes.end - offset) as usize)], offset)
        })
    }

    /// Gives back the space after `bytes`. On a full disk even that can fail, at no loss.
    pub fn shrink(&self, bytes: u64) -> Result<()> {
        if self.metadata()?.bytes <= bytes {
            return Ok(());
        }
        match self.file.truncate(bytes).map_err(|error| Error::allocating("shorten", &self.path, error)) {
            Err(Error::NoSpace { .. }) => Ok(()),
            result => result,
        }
    }

    pub fn metadata(&self) -> Result<Metadata> {
        self.file.metadata().map_err(|error| self.failed("examine", error))
    }

    pub fn try_lock(&self, lock: Lock) -> Result<bool> {
        self.file.try_lock(lock).map_err(|error| self.failed("lock", error))
    }

    pub fn holder(&self, lock: Lock) -> Result<Option<Holder>> {
        self.file.holder(lock).map_err(|error| self.failed("examine the locks on", error))
    }

    pub fn failed(&self, action: &'static str, error: io::Error) -> Error {
        Error::io(action, &self.path, error)
    }

    pub fn corrupt(&self, positions: Range<u64>, cause: impl Into<String>) -> Error {
        Error::Corrupt { path: self.path.clone(), positions, cause: cause.into() }
    }

    pub fn too_new(&self, format: LaterFormat) -> Error {
        Error::Unsupported(format!("{:?} {format}; open it with a later firmlog", self.path))
    }
}
