//! Finds fields in a JSON object, without building the object or copying any large part of it.

use std::fmt;

use serde::Deserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{ESCAPE_BYTES, NAME_BYTES, unescape};
use crate::formats::json;

/// The JSON text of each named field. The name `a.b` is the field `b` inside `a`, or a field that is itself
/// called `a.b`. The whole line must be one valid object.
pub fn values<'a, const N: usize>(
    line: &'a [u8],
    names: [Option<&str>; N],
) -> Result<[Option<&'a str>; N], String> {
    let text = str::from_utf8(line).map_err(|error| {
        format!(
            "byte {} is not UTF-8, which JSON must be; convert the input with iconv",
            error.valid_up_to() + 1
        )
    })?;
    match text.trim_ascii_start() {
        start if start.starts_with('{') => {}
        start if start.starts_with('[') => {
            return Err("this is a JSON array; give one object a line, as `jq -c '.[]'` writes them".into());
        }
        start => {
            return Err(misfit(&format!("expected a JSON object, but the line starts with `{start:.20}`")));
        }
    }
    // The parser keeps a byte for each open bracket.
    json::check_memory_to_parse(line, || memchr::memchr2_iter(b'{', b'[', line).count())?;
    let mut found = Found { values: [None; N], contradicted: None };
    search(text, names, &mut found).map_err(|error| explain(line, &error))?;
    match found.contradicted.and_then(|index| names[index]) {
        Some(name) => {
            Err(format!("the field {name:?} occurs twice, with different values; keep one of them"))
        }
        None => Ok(found.values),
    }
}

/// Names the mistakes that other programs make, which the parser's own words would hide.
fn explain(line: &[u8], error: &serde_json::Error) -> String {
    let (before, rest) = line.split_at(error.column().saturating_sub(1).min(line.len()));
    if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") {
        format!("JSON has no NaN or Infinity, as at column {}; write null or a string there", error.column())
    } else if before.ends_with(b"}\r") && rest.starts_with(b"{") {
        "a carriage return alone does not end a line; convert the input with `tr '\\r' '\\n'`".into()
    } else {
        misfit(&json::explain(error))
    }
}

fn misfit(cause: &str) -> String {
    format!("{cause}; each line must be one whole JSON object, as `jq -c` writes them")
}

struct Found<'a, const N: usize> {
    values: [Option<&'a str>; N],
    /// A field that has two values. Parsers differ on which one counts, so neither is taken.
    contradicted: Option<usize>,
}

fn search<'a, const N: usize>(
    object: &'a str,
    names: [Option<&str>; N],
    found: &mut Found<'a, N>,
) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_str(object);
    parser.deserialize_map(Search { names, found })?;
    parser.end()
}

struct Search<'a, 's, const N: usize> {
    /// What is left of each name inside this object.
    names: [Option<&'s str>; N],
    found: &'s mut Found<'a, N>,
}

impl<'a, const N: usize> Visitor<'a> for Search<'a, '_, N> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        while let Some((member, value)) = members.next_entry::<&RawValue, &RawValue>()? {
            let (member, value) = (member.get(), value.get());
            // A member whose name is too long, or is no text, cannot be one that was asked for.
            let is_short = member.len() <= ESCAPE_BYTES * NAME_BYTES + 2;
            let Some(Ok(member)) = is_short.then(|| unescape(member)) else { continue };
            let rests = self.names.map(|name| name?.strip_prefix(&*member));
            for index in (0..N).filter(|&index| rests[index] == Some("")) {
                if self.found.values[index].replace(value).is_some_and(|earlier| earlier != value) {
                    self.found.contradicted = Some(index);
                }
            }
            let inner_names = rests.map(|rest| rest?.strip_prefix('.'));
            if value.starts_with('{') && inner_names.iter().any(Option::is_some) {
                search(value, inner_names, self.found).map_err(M::Error::custom)?;
            }
        }
        Ok(())
    }
}
