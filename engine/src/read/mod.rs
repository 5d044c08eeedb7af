//! Reading a whole log, from any process, whether or not a writer is alive.

pub mod catalog;
pub mod follow;
pub mod reader;

pub mod past;
mod seek;
pub mod view;
pub mod walk;
