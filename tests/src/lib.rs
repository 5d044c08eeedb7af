//! What firmlog's black-box tests share.

mod report;
mod scratch;
mod seccomp;

pub use report::{figure, skip};
pub use scratch::scratch;
pub use seccomp::{refuse_io_uring, without_io_uring};
