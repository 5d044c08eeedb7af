//! Shared appends on a drive that fails, stalls, fills up and loses its power.

mod failures;
mod full_volume;
mod hand_overs;
mod power_cuts;
