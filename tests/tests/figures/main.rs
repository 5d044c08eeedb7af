//! Claims with a number in them. Each test prints what it measured.

mod group_commit;
mod kills;
mod space;

use std::sync::{Mutex, PoisonError};

use firmlog_tests::Site;

/// Runs `test` for each back end while no other test here runs, so that none bends another's figure.
fn each_backend_alone(test: impl FnMut(&Site)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    firmlog_tests::each_backend(test);
}
