//! Keys and timestamps from the fields of JSON lines, and the lines that are refused.

use serde_json::{Value, json};

use crate::common::Scratch;

/// One field of every record, as `read --format json` prints it.
fn column(scratch: &Scratch, name: &str) -> Value {
    let printed = scratch.run("read log --format json").text();
    printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[name].clone()).collect()
}

fn lines_with(name: &str, values: &[&str]) -> String {
    values.iter().map(|value| format!("{{\"{name}\":{value}}}\n")).collect()
}

#[test]
fn lines_are_stored_unchanged_however_the_file_was_saved() {
    let scratch = Scratch::new();
    let input =
        "\u{feff}{\"k\": \"a\", \"n\": 1.50}\r\n\r\n \n  { \"\\u006b\" : \"b\" }\t\n\u{feff}{\"k\":\"c\"}";
    scratch.feed("append log --key-field k", input).success();
    let stored =
        "\u{feff}{\"k\": \"a\", \"n\": 1.50}\r\n  { \"\\u006b\" : \"b\" }\t\n\u{feff}{\"k\":\"c\"}\n";
    assert_eq!(scratch.run("read log").text(), stored);
    assert_eq!(column(&scratch, "key"), json!(["a", "b", "c"]));
}

#[test]
fn a_key_is_a_strings_characters_or_a_numbers_digits() {
    let scratch = Scratch::new();
    let longest = "k".repeat(65_536);
    let values = [
        r#""Zo\u00eb \ud83d\ude00\n""#,
        "\"\"",
        "null",
        "true",
        "-170",
        "10.0",
        "1.10",
        &format!("{longest:?}"),
    ];
    scratch.feed("append log --key-field k", lines_with("k", &values)).success();
    let keys = json!(["Zo\u{eb} \u{1f600}\n", "", null, "true", "-170", "10", "1.10", longest]);
    assert_eq!(column(&scratch, "key"), keys);
}

#[test]
fn dots_reach_into_objects_and_match_names_that_have_dots() {
    let scratch = Scratch::new();
    let input = r#"{"id":0,"user":{"name":{"id":1},"id":"nested"},"users":{"id":2}}
        {"user.id":"flat","user":7,"note":"\"user\":{\"id\":3}"}
        {"user":{"id":"twice"},"user":{"id":"twice"},"list":[{"user":{"id":4}}],"\ud800":5}"#;
    scratch.feed("append log --key-field user.id", input).success();
    assert_eq!(column(&scratch, "key"), json!(["nested", "flat", "twice"]));
}

#[test]
fn every_spelling_of_a_time_gives_the_same_nanoseconds() {
    let scratch = Scratch::new();
    let spellings = [
        "\"2026-03-01T00:00:00.25Z\"",
        "\"2026-03-01 01:00:00.250+01:00\"",
        "1772323200.25",
        "1772323200250",
        "\"1772323200250\"",
        "1772323200250000.0",
        "1772323200250000000",
        "1.77232320025e+18",
    ];
    scratch.feed("append log --timestamp-field t", lines_with("t", &spellings)).success();
    assert_eq!(column(&scratch, "timestamp_ns"), json!(vec![1_772_323_200_250_000_000_i64; spellings.len()]));
}

#[test]
fn a_given_unit_counts_for_numbers_of_any_size() {
    let scratch = Scratch::new();
    let input = lines_with("t", &["0", "-1.5", "1772323200", "1772323200123.456789", "25e-3", "null"]);
    scratch.feed("append log --timestamp-field t --timestamp-unit ms", input).success();
    let expected =
        json!([0, -1_500_000, 1_772_323_200_000_000_i64, 1_772_323_200_123_456_789_i64, 25_000, null]);
    assert_eq!(column(&scratch, "timestamp_ns"), expected);
}

#[test]
fn a_bad_line_is_named_and_only_the_lines_before_it_are_written() {
    let with = |k: &str, i: &str, t: &str| format!("{{\"k\":{k},\"i\":{i},\"t\":{t}}}").into_bytes();
    let text = |bytes| format!("{:?}", "x".repeat(bytes));
    let cases: [(Vec<u8>, &str); 28] = [
        (br#"{"i":2,"t":null}"#.into(), "no field \"k\""),
        (br#"{"k":2,"t":null,"a":{"i":2}}"#.into(), "after --id-field"),
        (br#"{"k":2,"i":2}"#.into(), "after --timestamp-field"),
        (br#"{"k":2,"i":2,"t":null,"i":3}"#.into(), "\"i\" occurs twice"),
        (br#"{"k":2,"i":2,"t":null"#.into(), "one whole JSON object"),
        (br#"{"k":2,"i":2,"t":null}{}"#.into(), "trailing characters at column 23"),
        (b"[1]".into(), "a JSON array"),
        (b"// note".into(), "starts with `// note`"),
        (b"{}\r{}".into(), "a carriage return alone"),
        (b"{\"a\": NaN}".into(), "no NaN or Infinity"),
        (b"{\"a\":[-Infinity]}".into(), "no NaN or Infinity"),
        (b"{\"k\":\"\xe9\",\"i\":2,\"t\":null}".into(), "byte 7 is not UTF-8"),
        (with(&text(65_537), "2", "null"), "a key has at most 65536 bytes"),
        (with("[1]", "2", "null"), "a key must be a string or a number"),
        (with("\"\\ud800\"", "2", "null"), "surrogate"),
        (with("2", &text(256), "null"), "an id has at most 255 bytes"),
        (with("2", &"9".repeat(256), "null"), "an id has at most 255 bytes"),
        (with("2", "\"\"", "null"), "cannot be empty"),
        (with("2", "null", "null"), "is null: an id must be"),
        (with("2", "true", "null"), "is true: an id must be"),
        (with("2", "1.2345678901234568e+18", "null"), "may have lost digits"),
        (with("2", "2", "20260301"), "--timestamp-unit"),
        (with("2", "2", "9999999999"), "between the years"),
        (with("2", "2", "\"2026-03-01 12:00:00\""), "local time or UTC"),
        (with("2", "2", "\"01/02/2026\""), "day and month"),
        (with("2", "2", "\"now\""), "not a time"),
        (with("2", "2", "\"1677-09-21T00:12:43.145224192Z\""), "between the years"),
        (with("2", "2", "{}"), "a timestamp must be"),
    ];
    let (scratch, good) = (Scratch::new(), with("1", &text(255), "null"));
    for (bad, cause) in cases {
        let input = [&good, &b"\n\n"[..], &bad, b"\n", &with("3", "3", "null")].concat();
        let outcome = scratch.feed("append log --key-field k --id-field i --timestamp-field t", input);
        assert!(outcome.stderr.len() < 400, "{}", outcome.stderr);
        outcome.ends(3, &["line 3: ", cause]);
    }
    assert!(scratch.run("read log").success() == [&good[..], b"\n"].concat());
}

#[test]
fn options_that_contradict_each_other_create_nothing() {
    let scratch = Scratch::new();
    scratch.run("append log --id-field id --format json").ends(2, &["--id-field", "leave --format out"]);
    scratch.run("append log --key-field k --format raw").ends(2, &["--key-field", "leave --format out"]);
    scratch.run("append log --timestamp-unit ms").ends(2, &["--timestamp-field"]);
    scratch.run("append log --id-field=").ends(2, &["--id-field", "1 to 255 bytes"]);
    scratch.feed("append log --id-field id", "{}\n").ends(3, &["line 1", "nothing was appended"]);
    assert!(!scratch.path("log").exists());
}

#[test]
fn the_json_format_carries_keys_both_ways() {
    let scratch = Scratch::new();
    let tails = [
        r#""key":"k","data":"a"}"#,
        r#""key":"","data":"b"}"#,
        r#""key_base64":"/w==","data":"c"}"#,
        r#""data":"d"}"#,
    ];
    let input: String = tails.iter().map(|tail| format!("{{{tail}\n")).collect();
    scratch.feed("append first --format json", input).success();
    scratch.feed("append log --format json", scratch.run("read first --format json").success()).success();
    let printed = scratch.run("read log --format json").text();
    assert!(
        printed.lines().map(|line| line.split_once("\"timestamp_ns\":null,").unwrap().1).eq(tails),
        "{printed}"
    );

    for (line, cause) in [
        (json!({"data": "", "key": "k".repeat(65_537)}), "limit of 64 KiB"),
        (json!({"data": "", "key": "", "key_base64": ""}), "at most one of key and key_base64"),
        (json!({"data": "", "key_base64": "!"}), "key_base64 is not base64"),
    ] {
        scratch
            .feed("append log --format json", line.to_string())
            .ends(3, &["line 1", cause, "nothing was appended"]);
    }
}
