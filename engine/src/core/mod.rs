//! The log itself: its files, how records get into them, and how they are read back.

pub mod appender;
pub mod commit;
pub mod frame_cache;
pub mod ids;
pub mod read;
pub mod recovery;
pub mod segment;
pub mod sharing;
pub mod store;
pub mod upkeep;
