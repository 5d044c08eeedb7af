//! An append-only log that programs embed. When [`Log::append`] returns, the record survives a
//! power cut.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let log = firmlog::Log::open(folder.path())?;
//! let position = log.append(b"order 812 paid")?;
//!
//! let mut reader = log.read(Some(position))?;
//! while let Some(record) = reader.next_record()? {
//!     assert_eq!(record.data, b"order 812 paid");
//! }
//! log.close()?;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

// Each layer uses only those above it in this list.
mod sys;

#[cfg(feature = "simulation")]
pub mod disk;
#[cfg(not(feature = "simulation"))]
mod disk;

mod format;

mod store;

mod segment;

mod recovery;

mod chain;

mod read;

mod scrub;

mod write;

mod retention;

mod consume;

mod archive;

mod report;

mod log;

// The vocabulary that all layers share.
mod batch;
mod error;
pub mod limits;
mod options;
mod policy;
mod progress;
mod status;

/// For those who bring a store of their own.
pub mod objects {
    pub use crate::chain::store::{Reply, Store};
}

pub use archive::heal::HealReport;
pub use archive::prune::{Prune, PruneLimit, PruneReport};
pub use archive::restore::{RestoreReport, RestoreTo};
pub use archive::standalone::Archive;
pub use archive::verify::ArchiveReport;
pub use batch::{Batch, NO_TIMESTAMP, Record};
pub use consume::ConsumerOptions;
pub use consume::consumer::Consumer;
pub use consume::group::{Claim, Group, Pending};
pub use consume::lag::Lag;
pub use error::{Error, Result};
pub use log::Log;
pub use options::{Clock, Io, Mode, Options};
pub use policy::Retention;
pub use progress::Progress;
pub use read::reader::Reader;
pub use report::archive::{ArchiveStatus, FormerArchive, Origin};
pub use report::check::{Check, MaxLag};
pub use report::front::{KeptBecause, RetentionStatus};
pub use retention::trim::{LimitedBy, Trim, TrimReport};
pub use scrub::ScrubReport;
pub use scrub::repair::RepairReport;
pub use status::{ConsumerStatus, IoStatus, LogId, Status};
pub use sys::wait::interruptible;
