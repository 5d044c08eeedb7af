//! Arguments as people type them. A complaint says what to type instead.

mod choices;
mod duration;
mod instant;
mod number;
mod size;

pub use self::choices::{Cadence, Every, Place, cadence, every, max_lag, place, segment_age};
pub use self::duration::duration;
pub use self::instant::{OUT_OF_RANGE, instant_ns, written_instant_ns};
pub use self::number::whole_number;
pub use self::size::size_bytes;
