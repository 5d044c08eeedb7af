//! How far long work has come.

/// How far a scrub, a fold, a verification, a restore or a backup has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Stored bytes that were checked or moved.
    pub bytes: u64,
    /// Positions passed, damaged ones included.
    pub records: u64,
    /// How many there are to pass, as far as that is known.
    pub total_records: u64,
}
