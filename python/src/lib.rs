//! The native half of the Python package. It translates arguments, results and errors, and
//! releases the GIL around every wait. The public classes and their docstrings are in `firmlog/`.

mod archive;
mod archive_handle;
mod arguments;
mod arrow;
mod consume;
mod errors;
mod handle;
mod imports;
mod maintenance;
mod memory;
mod opening;
mod process;
mod read;
mod reports;
mod waiting;
mod write;

#[pyo3::pymodule(gil_used = true)]
mod _firmlog {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::archive::{prune_archive, restore, verify_archive};
    #[pymodule_export]
    use crate::archive_handle::ArchiveHandle;
    #[pymodule_export]
    use crate::consume::{ConsumerHandle, GroupHandle, Watch};
    #[pymodule_export]
    use crate::handle::Handle;
    #[pymodule_export]
    use crate::maintenance::Maintenance;
    #[pymodule_export]
    use crate::process::run_command;
    #[pymodule_export]
    use crate::read::{batch::Batch, cursor::Cursor, feed::Demand, record::Record, selection::Selection};
    #[pymodule_export]
    use crate::waiting::timeout_seconds;
    #[pymodule_export]
    use crate::write::{request::Request, ticket::Ticket};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const DEBUG_BUILD: bool = cfg!(debug_assertions);

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::imports::load(module.py())?;
        crate::process::install_hooks(module)
    }
}
