//! The archive, on real files and a real S3 server.

mod bad_stores;
mod folding;
mod healing;
mod kills;
mod mock;
mod place;
mod reading;
mod restoring;
mod s3_answers;
mod stores;
mod taking_over;
mod upkeep;
mod waiting;
