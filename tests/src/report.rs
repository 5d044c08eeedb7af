//! Words that must reach the person who runs the tests, even when the test passes.

use std::io::{self, Write};
use std::{env, thread};

/// Says that this machine cannot run the calling test, which should then return.
///
/// # Panics
///
/// When `CI=true`, since nobody would read the notice there.
pub fn skip(reason: &str) {
    let in_ci = env::var("CI").is_ok_and(|value| value.eq_ignore_ascii_case("true"));
    assert!(!in_ci, "CI may not skip a test: {reason}");
    announce("SKIPPED", reason);
}

/// Shows what the calling test measured.
pub fn figure(measured: &str) {
    announce("FIGURE", measured);
}

/// The number in the environment variable `name`, through which `make soak` asks for a longer run.
pub fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

fn announce(kind: &str, text: &str) {
    let line = format!("{kind} {}: {text}\n", thread::current().name().unwrap_or("a test"));
    // The test harness captures `eprintln!`, but not the stream itself.
    io::stderr().write_all(line.as_bytes()).expect("write to standard error");
}
