//! Claims with a number in them. Each test prints what it measured.

mod group_commit;
mod kills;
mod retries;
mod space;

use std::sync::{PoisonError, RwLock};

use firmlog_tests::{Site, each_backend};

static TURN: RwLock<()> = RwLock::new(());

/// Runs `test` for each back end while no other test here runs, since load would bend its figure.
fn each_backend_alone(test: impl FnMut(&Site)) {
    let _turn = TURN.write().unwrap_or_else(PoisonError::into_inner);
    each_backend(test);
}

/// Runs `test` for each back end, beside any test that need not be alone.
fn each_backend_in_company(test: impl FnMut(&Site)) {
    let _turn = TURN.read().unwrap_or_else(PoisonError::into_inner);
    each_backend(test);
}
