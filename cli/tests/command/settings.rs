//! The id window and the compression: setting them, and seeing them in the status.

use serde_json::json;

use crate::common::{Scratch, eventually, numbered_lines};

#[test]
fn a_new_log_shows_the_defaults_and_no_ratio() {
    let scratch = Scratch::with_lines("a\n");
    let (status, metrics) = (scratch.status(), scratch.run("status log --prometheus").text());
    assert_eq!([scratch.row("id window"), scratch.row("compression")], ["24 hours", "none"]);
    assert_eq!(
        (&status["id_window_seconds"], &status["compression_ratio"]),
        (&json!(86_400.0), &json!(null))
    );
    assert!(
        metrics.contains("\nfirmlog_id_window_seconds{") && !metrics.contains("\nfirmlog_compression_ratio{")
    );
}

#[test]
fn set_compresses_an_existing_log_before_it_ends_and_every_form_shows_the_ratio() {
    let scratch = Scratch::with_segments();
    let before = scratch.status()["disk_bytes"].as_u64().unwrap();
    let report = scratch.run("set log --compression zstd --id-window 7d --json").json();
    let status = scratch.status();
    assert!(report.as_object().unwrap().iter().all(|(name, value)| status[name] == *value), "{report}");
    assert_eq!((&status["compression"], &status["next_position"]), (&json!("zstd"), &json!(3000)));
    let ratio = status["compression_ratio"].as_f64().unwrap();
    assert!(ratio > 1.0 && status["disk_bytes"].as_u64().unwrap() < before, "{status}");
    assert!(status["compressed_segments"].as_u64().unwrap() + 1 >= status["segments"].as_u64().unwrap());
    assert!(scratch.row("compression").starts_with(&format!("zstd, ratio {ratio:.1}: ")));
    let metrics = scratch.run("status log --prometheus").text();
    let sample = metrics.lines().find(|line| line.starts_with("firmlog_compression_ratio{")).unwrap();
    assert!((sample.rsplit(' ').next().unwrap().parse::<f64>().unwrap() - ratio).abs() < 1e-9);
    assert!(scratch.run("read log").text() == numbered_lines(0..3000));

    let printed = scratch.run("set log --compression none").text();
    assert!(printed.starts_with("id window          7 days\ncompression        none, ratio"), "{printed}");
}

#[test]
fn append_leaves_what_it_has_written_compressed() {
    let scratch = Scratch::new();
    scratch.feed("append log --compression ZSTD", numbered_lines(0..3000)).success();
    assert_eq!(scratch.status()["compressed_segments"], 1);
    assert!(scratch.run("read log").text() == numbered_lines(0..3000));
}

#[test]
fn a_running_writer_obeys_a_new_id_window() {
    let scratch = Scratch::new();
    let mut append = scratch.start("append log --id-field id --print-positions");
    let mut position = || {
        append.send("{\"id\":1}\n");
        append.line()
    };
    assert_eq!([position(), position()], ["0", "0"]);
    scratch.run("set log --id-window 1ms").success();
    eventually("the id has left the window", || position() == "1");
}

#[test]
fn a_log_of_format_1_gets_its_settings_from_an_append_without_records() {
    let scratch = Scratch::new();
    let files = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/released/format-1/files.tar.gz");
    assert!(scratch.program("tar").args(["-xzf", files]).status().unwrap().success());
    std::fs::rename(scratch.path("closed"), scratch.path("log")).unwrap();
    let records = scratch.status()["records"].clone();
    scratch.run("set log --id-window 1h").ends(2, &["format 1", "`firmlog append DIR /dev/null`"]);
    scratch.run("append log /dev/null --id-window 1h").success();
    assert_eq!((scratch.row("id window").as_str(), &scratch.status()["records"]), ("1 hour", &records));
}

#[test]
fn bad_settings_are_refused_by_name_and_create_nothing() {
    let scratch = Scratch::new();
    scratch.run("set log").ends(2, &["--id-window", "--compression"]);
    scratch.run("set log --compression zstd").ends(3, &["there is no log"]);
    scratch.run("append log --compression gzip").ends(2, &["--compression", "none, zstd"]);
    scratch.run("append log --id-window 0").ends(2, &["--id-window is"]);
    scratch.run("append log --id-window 24").ends(2, &["--id-window", "without a unit"]);
    assert!(!scratch.path("log").exists());
}
