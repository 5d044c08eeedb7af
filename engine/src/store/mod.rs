//! The folder and the two files in it that processes share: the control file and the board.

pub mod board;
pub mod cell;
pub mod create;
pub mod folder;
pub mod leftovers;
pub mod locks;
pub mod maintenance;
pub mod named;
pub mod presence;
pub mod shelf;
