//! From Python's objects to the engine's batches.

mod addresses;
pub mod labels;
mod records;
pub mod request;
pub mod ticket;
