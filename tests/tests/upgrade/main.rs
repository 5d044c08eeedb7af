//! The command of firmlog 0.1 beside the current code. `make test-upgrade` builds that command and runs these tests.

mod old;
mod old_readers;
mod old_writer;
