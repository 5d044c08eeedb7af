//! From the engine's reader to Python's iterators. Records are read in bulk without the GIL.

pub mod batch;
pub mod cursor;
pub mod feed;
pub mod open_feeds;
mod owner;
pub mod record;
pub mod selection;
