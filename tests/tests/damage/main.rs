//! Logs whose stored bytes are damaged: what still reads, what is reported, and how to go on.

// A list of ranges often has just one.
#![allow(clippy::single_range_in_vec_init)]

mod harm;
#[allow(dead_code, reason = "the fuzz targets use the rest")]
mod layout;
mod tour;

mod accepting_loss;
mod compressed;
mod flipped_bits;
mod frames;
mod ids;
mod kept_aside;
mod later_formats;
mod lengths;
mod metadata;
mod missing_data;
mod scrubbing;
mod wrong_reports;
