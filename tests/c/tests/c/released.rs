//! Programs written for released versions still build and run. See tests/released/README.md.

#[rustfmt::skip]
#[path = "../../../released/programs/tour.rs"]
mod rust;

use crate::prefix::{Prefix, SANITIZED, checkout, run};

#[test]
fn the_released_rust_program_runs() {
    rust::tour(firmlog_tests::scratch().path()).unwrap();
}

#[test]
fn a_c_program_with_the_released_header_runs_with_this_library() {
    let Some(prefix) = Prefix::or_skip() else { return };
    let headers = checkout().join("tests/released/programs");
    let flags = format!("{SANITIZED} -I'{}' $(pkg-config --libs firmlog)", headers.display());
    assert_eq!(run(&mut prefix.build_with("tests/released/programs/tour.c", &flags).command()), "ok\n");
}

#[test]
fn the_released_programs_build_with_these_headers() {
    let Some(prefix) = Prefix::or_skip() else { return };
    for source in ["tests/released/programs/tour.c", "tests/released/programs/tour.cpp"] {
        assert_eq!(run(&mut prefix.build(source, "").command()), "ok\n");
    }
}

#[test]
fn the_released_script_prints_the_same_with_the_installed_command() {
    let Some(prefix) = Prefix::or_skip() else { return };
    let (programs, folder) = (checkout().join("tests/released/programs"), firmlog_tests::scratch());
    let path = format!("{}:{}", prefix.path().join("bin").display(), std::env::var("PATH").unwrap());
    let said = run(prefix.command("sh").arg(programs.join("tour.sh")).current_dir(&folder).env("PATH", path));
    assert_eq!(said, std::fs::read_to_string(programs.join("tour.txt")).unwrap());
}
