//! Reading a whole log, from any process, whether or not a writer is alive.

pub mod follow;
pub mod reader;
pub mod views;

mod seek;
mod segments;
pub mod view;
pub mod walk;
