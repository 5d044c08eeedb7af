//! Retention and bookmarks over days and years, on the simulated clock.

mod bookmarks;
mod bounds;
mod clocks;
mod explaining;
mod groups;
mod service;
mod stories;
