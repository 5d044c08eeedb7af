//! Turning batches into the bytes of a segment.

pub mod builder;
pub(super) mod encoder;
pub(super) mod shared;
pub(super) mod stage;
