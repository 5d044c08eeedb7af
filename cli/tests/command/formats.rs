//! What goes in comes out, in every format.

use std::fs;

use crate::common::{Scratch, numbered_lines};
use firmlog::limits::RECORD_BYTES;
use serde_json::{Value, json};

const AWKWARD: [&[u8]; 5] = [b"two\nlines", b"", b"\xff\xfe\0", "\"caf\u{e9}\"\t\u{1b}".as_bytes(), b"\n"];

fn length_prefixed(records: &[&[u8]]) -> Vec<u8> {
    records.iter().flat_map(|data| [&(data.len() as u32).to_be_bytes(), *data].concat()).collect()
}

fn json_records(scratch: &Scratch, log: &str) -> Vec<Value> {
    let text = scratch.run(&format!("read {log} --format json")).text();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_file_comes_back_identical_through_both_back_ends() {
    let mut bytes = b"\xef\xbb\xbftitle\r\n\r\n\n  caf\xe9 \0\rend\n".to_vec();
    bytes.extend(numbered_lines(0..20_000).bytes().chain(vec![b'x'; 700_000]).chain(*b"\n"));
    for io in ["auto", "SYNC"] {
        let scratch = Scratch::new();
        fs::write(scratch.path("input"), &bytes).unwrap();
        assert_eq!(scratch.run(&format!("append log input --io {io}")).text(), "");
        assert!(scratch.run("read log").success() == bytes);
        assert_eq!(scratch.status()["next_position"], 20_005);
    }
}

#[test]
fn a_last_line_without_a_newline_is_a_record() {
    let scratch = Scratch::with_lines("a\nb");
    scratch.feed("append log -", "c").success();
    assert_eq!(scratch.run("read log").text(), "a\nb\nc\n");
}

#[test]
fn empty_input_makes_an_empty_log() {
    let scratch = Scratch::with_lines("");
    assert_eq!(scratch.status()["next_position"], 0);
    assert_eq!(scratch.run("read log").text(), "");
}

#[test]
fn wide_text_is_refused_before_a_log_is_made() {
    let scratch = Scratch::new();
    for (bytes, encoding) in [
        (&b"\xff\xfea\0\n\0"[..], "UTF-16"),
        (b"\xfe\xff\0a\0\n", "UTF-16"),
        (b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
        (b"\0\0\xfe\xff\0\0\0a", "UTF-32"),
    ] {
        fs::write(scratch.path("input"), bytes).unwrap();
        for format in ["lines", "json"] {
            scratch.run(&format!("append log input --format {format}")).ends(3, &[encoding, "iconv"]);
            assert!(!scratch.path("log").exists());
        }
    }
}

#[test]
fn length_prefixed_records_hold_any_bytes() {
    let scratch = Scratch::new();
    scratch.feed("append log --format length-prefixed", length_prefixed(&AWKWARD)).success();
    assert_eq!(scratch.run("read log --format Length-Prefixed").success(), length_prefixed(&AWKWARD));
    assert_eq!(scratch.run("read log --format raw").success(), AWKWARD.concat());
}

#[test]
fn a_cut_off_length_prefixed_record_is_not_appended() {
    for tail in [&b"\0\0"[..], b"\0\0\0\x05abc"] {
        let scratch = Scratch::new();
        let outcome = scratch.feed("append log --format length-prefixed", [b"\0\0\0\x02ok", tail].concat());
        outcome.ends(3, &["record 2 is cut off", "appended 1 record"]);
        assert_eq!(scratch.run("read log").text(), "ok\n");
    }
}

#[test]
fn records_with_newlines_draw_one_warning_as_lines() {
    let scratch = Scratch::new();
    scratch.feed("append log --format length-prefixed", length_prefixed(&[b"a", b"b\nc", b"d\ne"])).success();
    let outcome = scratch.run("read log");
    assert_eq!(outcome.stderr.lines().count(), 1);
    assert_eq!(outcome.ends(0, &["position 1", "json", "length-prefixed"]), "a\nb\nc\nd\ne\n");
}

#[test]
fn raw_input_is_one_record_from_empty_up_to_the_limit() {
    let scratch = Scratch::new();
    let largest = b"a\n\xff\0".repeat(RECORD_BYTES / 4);
    assert_eq!(scratch.feed("append log --format raw --print-positions", "").text(), "0\n");
    assert_eq!(scratch.feed("append log --format raw --print-positions", &largest).text(), "1\n");
    assert!(scratch.run("read log --from 1 --format raw").success() == largest);
}

#[test]
fn json_copies_a_log_with_its_timestamps() {
    let scratch = Scratch::new();
    scratch.feed("append log --format length-prefixed", length_prefixed(&AWKWARD)).success();
    scratch
        .feed("append log --format json", r#"{"data":"dated","timestamp_ns":1772323200000000001}"#)
        .success();
    scratch.feed("append copy --format json", scratch.run("read log --format json").success()).success();

    let [mut original, mut copy] = ["log", "copy"].map(|log| json_records(&scratch, log));
    for record in original.iter_mut().chain(&mut copy) {
        assert!(record.as_object_mut().unwrap().remove("arrival_ns").unwrap().is_i64());
    }
    assert_eq!(copy, original);
    assert_eq!(copy[0], json!({"position": 0, "timestamp_ns": null, "data": "two\nlines"}));
    assert_eq!(copy[2], json!({"position": 2, "timestamp_ns": null, "data_base64": "//4A"}));
    assert_eq!(copy[5], json!({"position": 5, "timestamp_ns": 1772323200000000001_i64, "data": "dated"}));
}

#[test]
fn json_as_windows_saves_it_is_accepted() {
    let scratch = Scratch::new();
    scratch.feed("append log --format jsonl", "\u{feff}{\"data\":\"a\"}\r\n\r\n {\"data\": \"b\"}").success();
    assert_eq!(scratch.run("read log").text(), "a\nb\n");
}

#[test]
fn a_bad_json_line_is_named_and_ends_the_append() {
    let scratch = Scratch::new();
    let cases = [
        ("plain text", "expected a JSON object"),
        (r#"{"data":"x""#, "column 11"),
        (r#"{"data":"x","timestamp":5}"#, "unknown field `timestamp`"),
        (r#"{"data":"x","timestamp_ns":1.5}"#, "floating point"),
        (r#"{"data":"x","timestamp_ns":-9223372036854775808}"#, "write null"),
        (r#"{"data":"x","data_base64":"eA=="}"#, "exactly one"),
        (r#"{"data_base64":"?"}"#, "not base64"),
        ("{}", "exactly one"),
    ];
    for (line, cause) in cases {
        let input = format!("{{\"data\":\"ok\"}}\n{line}\n{{\"data\":\"late\"}}\n");
        scratch.feed("append log --format json", input).ends(3, &["line 2", cause, "appended 1 record"]);
    }
    assert_eq!(scratch.run("read log").text(), "ok\n".repeat(cases.len()));
}
