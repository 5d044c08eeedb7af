//! Tagged sections, which let format 2 grow: a tag (one byte), a length (u32), and that many bytes.
//!
//! A reader skips a tag that it does not know, and a writer drops it. So a new section that older
//! versions must not ignore, or must not drop, comes with a feature flag in its envelope.

use super::fields::{Fields, narrow};

/// Appends a section to `out`, around whatever `body` appends.
pub fn put(out: &mut Vec<u8>, tag: u8, body: impl FnOnce(&mut Vec<u8>)) {
    out.extend([tag, 0, 0, 0, 0]);
    let start = out.len();
    body(out);
    let length = narrow((out.len() - start) as u64);
    out[start - 4..start].copy_from_slice(&length);
}

/// Like [`put`], for a value that may be absent.
pub fn put_some<T>(out: &mut Vec<u8>, tag: u8, value: Option<T>, body: impl FnOnce(T, &mut Vec<u8>)) {
    if let Some(value) = value {
        put(out, tag, |out| body(value, out));
    }
}

pub fn put_u64(out: &mut Vec<u8>, tag: u8, value: Option<u64>) {
    put_some(out, tag, value, |value, out| out.extend(value.to_le_bytes()));
}

/// Bytes that consist of whole sections.
pub struct Sections<'a>(&'a [u8]);

impl<'a> Sections<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = Fields(bytes);
        while !rest.0.is_empty() {
            take(&mut rest)?;
        }
        Some(Self(bytes))
    }

    /// `Some(None)` if there is no such section, and `None` if `decode` refuses it. Bytes that `decode`
    /// leaves are fields of a later version.
    pub fn optional<T>(
        &self,
        tag: u8,
        decode: impl FnOnce(&mut Fields<'a>) -> Option<T>,
    ) -> Option<Option<T>> {
        let mut rest = Fields(self.0);
        match std::iter::from_fn(|| take(&mut rest)).find(|section| section.0 == tag) {
            Some((_, body)) => decode(&mut Fields(body)).map(Some),
            None => Some(None),
        }
    }

    pub fn required<T>(&self, tag: u8, decode: impl FnOnce(&mut Fields<'a>) -> Option<T>) -> Option<T> {
        self.optional(tag, decode)?
    }
}

fn take<'a>(fields: &mut Fields<'a>) -> Option<(u8, &'a [u8])> {
    let (tag, length) = (fields.u8()?, fields.u32()?);
    Some((tag, fields.bytes(length as usize)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_sections_and_fields_are_skipped_and_a_cut_one_is_refused() {
        let mut bytes = Vec::new();
        put(&mut bytes, b'?', |out| out.extend(b"from a later version"));
        put(&mut bytes, b'N', |out| out.extend([7, 0, 99]));
        let sections = Sections::parse(&bytes).unwrap();
        assert_eq!(sections.required(b'N', Fields::u16), Some(7));
        assert_eq!(sections.optional(b'X', Fields::u16), Some(None));
        assert_eq!(sections.optional(b'N', Fields::u64), None);
        assert!(Sections::parse(&bytes[..bytes.len() - 1]).is_none());
    }
}
