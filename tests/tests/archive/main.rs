//! The archive, on real files and a real S3 server.

mod bad_stores;
mod folding;
mod healing;
mod kills;
mod place;
mod reading;
mod restoring;
mod taking_over;
mod upkeep;
mod waiting;
