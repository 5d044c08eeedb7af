//! The largest records and larger input, with about 100 MiB of address space to spare.

use std::fs;
use std::process::Command;

use crate::common::{FIRMLOG, Scratch, run};
use firmlog::limits::RECORD_BYTES;

/// The program itself takes about 30 MiB.
const ADDRESS_SPACE_KIB: usize = 130 << 10;

fn confined(scratch: &Scratch, args: &str) -> Command {
    let mut shell = scratch.program("sh");
    shell.args(["-c", &format!("ulimit -v {ADDRESS_SPACE_KIB}; exec \"$0\" {args}"), FIRMLOG]);
    shell
}

#[test]
fn one_byte_too_many_is_an_error_in_every_format_and_no_abort() {
    let (scratch, record) = (Scratch::new(), vec![b'A'; RECORD_BYTES + 1]);
    for (format, before, after, cause) in [
        ("lines", &b""[..], &b"\n"[..], "limit of 64 MiB"),
        ("raw", b"", b"", "limit of 64 MiB"),
        ("length-prefixed", b"\x04\0\0\x01", b"", "limit of 64 MiB"),
        ("length-prefixed", b"\xff\xff\xff\xff", b"", "limit of 64 MiB"),
        ("json", b"{\"data\":\"", b"\"}\n", "not enough memory"),
        ("json", b"{\"data\":\"\\n", b"\"}\n", "not enough memory"),
        ("json", b"{\"data_base64\":\"", b"\"}\n", "not enough memory"),
        ("json", b"{\"", b"\":1}\n", "not enough memory"),
    ] {
        fs::write(scratch.path("input"), [before, &record, after].concat()).unwrap();
        let mut append = confined(&scratch, &format!("append log input --format {format}"));
        run(&mut append, "").ends(3, &[cause, "nothing was appended"]);
        assert!(!scratch.path("log").exists());
    }
}

#[test]
fn an_endless_line_is_an_error_in_every_format_and_no_abort() {
    let scratch = Scratch::new();
    for (format, cause) in [("lines", "limit of"), ("raw", "limit of"), ("json", "not enough memory")] {
        let mut append = confined(&scratch, &format!("append log /dev/zero --format {format}"));
        run(&mut append, "").ends(3, &[cause, "nothing was appended"]);
    }
}

#[test]
fn the_largest_record_is_printed_in_every_format_without_a_second_copy() {
    let (scratch, record) = (Scratch::new(), vec![0xff; RECORD_BYTES]);
    fs::write(scratch.path("input"), [b"bytes", &record[5..]].concat()).unwrap();
    scratch.run("append log input --format raw").success();
    let read = |format| run(&mut confined(&scratch, &format!("read log --format {format}")), "").success();
    assert!(read("raw") == [b"bytes", &record[5..]].concat());
    assert!(read("lines") == [b"bytes", &record[5..], b"\n"].concat());
    assert!(read("length-prefixed") == [b"\x04\0\0\0bytes", &record[5..]].concat());
    let base64 = format!("\"data_base64\":\"Ynl0ZXP/{}/w==\"}}\n", "////".repeat(RECORD_BYTES / 3 - 2));
    assert!(read("json").ends_with(base64.as_bytes()));

    let text = "a".repeat(RECORD_BYTES - 1);
    scratch.feed("append text --format raw", format!("\t{text}")).success();
    let json = run(&mut confined(&scratch, "read text --format json"), "").text();
    assert!(json.ends_with(&format!("\"data\":\"\\t{text}\"}}\n")));
}

#[test]
fn a_huge_field_is_an_error_and_no_abort() {
    let (scratch, bytes) = (Scratch::new(), RECORD_BYTES - 100);
    for (before, filling, after, cause) in [
        ("{\"id\":\"\\n", "A", "\"}", "at most 255 bytes"),
        ("{\"\\n", "A", "\":1}", "no field"),
        ("{\"a\":", "[", "", "not enough memory"),
    ] {
        fs::write(scratch.path("input"), [before, &filling.repeat(bytes), after].concat()).unwrap();
        run(&mut confined(&scratch, "append log input --id-field id"), "").ends(3, &["line 1", cause]);
        assert!(!scratch.path("log").exists());
    }
}
