//! The `firmlog` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    firmlog_cli::run(std::env::args_os()).into()
}
