//! What the fuzz targets share. An input picks a valid log, edits its stored bytes, and repairs the
//! checksums. Then the log is used. Any error is a fair answer; a panic, a hang or a large
//! allocation is a finding.

mod blocks;
mod input;
#[path = "../../tests/tests/damage/layout.rs"]
pub mod layout;
mod logs;
mod visit;

pub use blocks::edit_block;
pub use input::{Edit, Input};
pub use logs::{any_kept_log, any_log, carrying_archive, closed_log, compressed_log, segment_names};
pub use visit::{Visit, answer, assert_no_large_allocation};
