//! The files that are the log's own. Any other name in its folder is left alone.

pub const CONTROL: &str = "firmlog.control";
/// The control file until it is complete.
pub const NEW_CONTROL: &str = "firmlog.control.new";
pub const BOARD: &str = "firmlog.live";
/// A trimmed segment that waits to be used again.
pub const SPARE: &str = "firmlog.spare";

pub fn segment(first_position: u64) -> String {
    format!("{first_position:020}.flog")
}

/// The bytes of damaged records, once their loss is accepted.
pub fn kept_aside(positions: &std::ops::Range<u64>) -> String {
    format!("firmlog.damaged.{}-{}", positions.start, positions.end)
}

/// The first position of the segment with this name, if it is a segment's.
pub fn parse_segment(name: &str) -> Option<u64> {
    let digits = name.strip_suffix(".flog")?;
    (digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().ok())?
}
