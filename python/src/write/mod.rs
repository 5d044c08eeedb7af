//! From Python's objects to the engine's batches.

mod addresses;
pub mod backlog;
mod records;
pub mod request;
