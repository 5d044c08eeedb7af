//! The folder and the two files in it that processes share: the control file and the live state.

pub mod create;
pub mod file;
pub mod folder;
pub mod leftovers;
pub mod live;
pub mod locks;
pub mod maintenance;
pub mod presence;
pub mod two_copies;
