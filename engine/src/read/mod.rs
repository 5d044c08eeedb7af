//! Reading a whole log, from any process, whether or not a writer is alive.

pub mod catalog;
mod follow;
pub mod reader;

mod seek;
pub mod view;
