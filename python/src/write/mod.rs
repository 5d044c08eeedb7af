//! From Python's objects to the engine's batches.

pub mod backlog;
mod records;
pub mod request;
