//! Arguments as people type them. A complaint says what to type instead.

mod duration;
mod instant;
mod number;
mod size;

pub use self::duration::duration;
pub use self::instant::instant_ns;
pub use self::number::whole_number;
pub use self::size::size_bytes;
