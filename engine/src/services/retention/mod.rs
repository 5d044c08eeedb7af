//! Removing the oldest records: by hand, and by a stored policy.

pub mod cut;
pub mod eligible;
pub mod keeper;
pub mod pass;
pub mod trim;
