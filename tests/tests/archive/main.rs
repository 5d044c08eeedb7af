//! The archive, on real files and a real S3 server.

mod alone;
mod bad_stores;
mod careful_prunes;
mod carrying;
mod chunks;
mod compressed;
mod conflicts;
mod folding;
mod healed_marks;
mod healing;
mod ids;
mod kills;
#[allow(dead_code)]
#[path = "../damage/layout.rs"]
mod layout;
mod little_memory;
mod meddling;
mod misplaced;
mod mock;
mod place;
mod pruned_fences;
mod reading;
mod reentering;
mod restoring;
mod s3_answers;
mod selecting;
mod starting;
mod stores;
mod taking_over;
mod upkeep;
mod waiting;
