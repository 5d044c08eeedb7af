//! Reading a whole log, from any process, whether or not a writer is alive.

pub mod chunk;
pub mod follow;
pub mod reader;
pub mod views;

mod download;
pub mod load;
mod marks;
mod point;
mod seek;
mod segments;
pub mod view;
pub mod walk;
