//! How long work tells its caller how far it has come, and hears that it should stop.

use std::ops::ControlFlow;

use crate::io::wait::check_interrupt;
use crate::{Error, Progress, Result};

/// Hears of progress, and may end the work with an error.
pub type Pace<'a> = &'a mut dyn FnMut(Progress) -> Result<()>;

pub fn pace(mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> impl FnMut(Progress) -> Result<()> {
    move |so_far| if progress(so_far).is_break() { Err(Error::Interrupted) } else { check_interrupt() }
}
