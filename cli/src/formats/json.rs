//! One JSON object a line. Bytes that are not UTF-8 travel as base64 under another name.

use std::io::{self, Write};

use base64::display::Base64Display;
use base64::prelude::{BASE64_STANDARD, Engine};
use firmlog::{NO_TIMESTAMP, Record, limits};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};

use super::Records;

/// Room for the largest record with every byte escaped as `\u0000`, and for the other fields.
pub const LINE_BYTES: usize = 6 * limits::RECORD_BYTES + (1 << 20);
const LONG_LINE_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A parser's complaint may quote the input, which may be huge.
const COMPLAINT_CHARACTERS: usize = 200;

#[derive(Serialize)]
struct Printed<'a> {
    position: u64,
    arrival_ns: i64,
    timestamp_ns: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<Base64<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data_base64: Option<Base64<'a>>,
}

/// Bytes that are encoded piece by piece as they are written.
struct Base64<'a>(&'a [u8]);

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self.0, &BASE64_STANDARD))
    }
}

/// Unknown fields are refused: a misspelt one would otherwise lose its value in silence.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Accepted {
    data: Option<String>,
    data_base64: Option<String>,
    timestamp_ns: Option<i64>,
    key: Option<String>,
    key_base64: Option<String>,
    // The receiving log sets these two itself.
    #[serde(rename = "position")]
    _position: Option<IgnoredAny>,
    #[serde(rename = "arrival_ns")]
    _arrival_ns: Option<IgnoredAny>,
}

pub fn encode(record: &Record<'_>, out: &mut impl Write) -> io::Result<()> {
    let text = str::from_utf8(record.data).ok();
    let key_text = record.key.and_then(|key| str::from_utf8(key).ok());
    let printed = Printed {
        position: record.position,
        arrival_ns: record.arrival_ns,
        timestamp_ns: record.timestamp_ns,
        key: key_text,
        key_base64: record.key.filter(|_| key_text.is_none()).map(Base64),
        data: text,
        data_base64: text.is_none().then_some(Base64(record.data)),
    };
    serde_json::to_writer(&mut *out, &printed)?;
    out.write_all(b"\n")
}

/// Adds the line's record to `records`. A blank line holds none.
pub fn decode(line: &[u8], records: &mut Records<'_>) -> Result<(), String> {
    let Some(line) = unless_blank(line) else { return Ok(()) };
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err(misfit("expected a JSON object"));
    }
    // The parser unescapes a whole string in its buffer.
    check_memory_to_parse(line, || line.len())
        .map_err(|complaint| format!("{complaint}, or use --format length-prefixed"))?;
    let accepted: Accepted = serde_json::from_slice(line).map_err(|error| misfit(&explain(&error)))?;
    let data = match (accepted.data, accepted.data_base64) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(base64)) => {
            BASE64_STANDARD.decode(base64).map_err(|error| format!("data_base64 is not base64: {error}"))?
        }
        _ => return Err(misfit("expected exactly one of data and data_base64")),
    };
    if data.len() > limits::RECORD_BYTES {
        return Err(format!("the record is larger than the limit of {} MiB", limits::RECORD_BYTES >> 20));
    }
    if accepted.timestamp_ns == Some(NO_TIMESTAMP) {
        return Err(format!("timestamp_ns cannot be {NO_TIMESTAMP}; write null for none"));
    }
    let key = match (accepted.key, accepted.key_base64) {
        (text, None) => text.map(String::into_bytes),
        (None, Some(base64)) => Some(
            BASE64_STANDARD.decode(base64).map_err(|error| format!("key_base64 is not base64: {error}"))?,
        ),
        _ => return Err("expected at most one of key and key_base64".into()),
    };
    if key.as_ref().is_some_and(|key| key.len() > limits::KEY_BYTES) {
        return Err(format!("the key is longer than the limit of {} KiB", limits::KEY_BYTES >> 10));
    }
    records.data.push(data.into());
    records.keys.push(key.map(Into::into));
    records.timestamps.push(accepted.timestamp_ns.unwrap_or(NO_TIMESTAMP));
    Ok(())
}

/// The line without its byte order mark, if anything but white space is left.
pub fn unless_blank(line: &[u8]) -> Option<&[u8]> {
    Some(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line))
        .filter(|line| !line.trim_ascii_start().is_empty())
}

/// The parser aborts the process when an allocation fails. So for a long line the memory is asked for
/// first, in a way that can fail, and given back for the parser to use. `buffered_bytes` gives the most
/// that the parser can put into its buffer.
pub fn check_memory_to_parse(line: &[u8], buffered_bytes: impl FnOnce() -> usize) -> Result<(), String> {
    if line.len() < LONG_LINE_BYTES {
        return Ok(());
    }
    // The buffer grows by doubling, and is then copied.
    let (needed_bytes, mut trial) = (3 * buffered_bytes(), Vec::<u8>::new());
    let reserved = trial.try_reserve_exact(needed_bytes);
    // The optimizer may remove an allocation that nothing uses.
    std::hint::black_box(trial);
    reserved.map_err(|_| {
        format!(
            "there is not enough memory to parse it, which takes up to {} MiB; allow the command more",
            needed_bytes >> 20
        )
    })
}

/// The parser sees one line at a time, so its own line number would mislead.
pub fn explain(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    format!("{cause:.COMPLAINT_CHARACTERS$} at column {}", error.column())
}

fn misfit(cause: &str) -> String {
    format!("{cause}; write {{\"data\":\"text\"}}, or store each line as it is with --format lines")
}
