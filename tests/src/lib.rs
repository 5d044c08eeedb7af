//! What firmlog's black-box tests share.

mod counting;
pub mod crew;
pub mod producer;
pub mod puppet;
mod records;
mod report;
mod role;
mod s3;
mod scratch;
mod seccomp;
mod site;
mod waiting;

pub use counting::Requests;
pub use records::{
    Stored, append_events, assert_events, assert_holds, event, fill, payload, read_all, tag_of,
};
pub use report::{figure, setting, skip};
pub use role::{Child, Line, Role, role};
pub use s3::S3Server;
pub use scratch::scratch;
pub use seccomp::{refuse_io_uring, without_io_uring};
pub use site::{Site, each_backend};
pub use waiting::{PATIENCE, block_on, eventually, let_others_block, now_ns, readable};

/// Asserts that a call fails with an error that matches a pattern, and returns the error's message.
#[macro_export]
macro_rules! assert_fails {
    ($call:expr, $pattern:pat $(if $guard:expr)?) => {
        match &$call {
            Err(error @ $pattern) $(if $guard)? => error.to_string(),
            Err(other) => panic!("expected {}, got {other:?}", stringify!($pattern $(if $guard)?)),
            Ok(_) => panic!("expected {}, but the call succeeded", stringify!($pattern)),
        }
    };
}
