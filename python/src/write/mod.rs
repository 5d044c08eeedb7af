//! From Python's objects to the engine's batches.

mod addresses;
mod records;
pub mod request;
pub mod ticket;
