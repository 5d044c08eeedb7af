//! Marks: the table in the control file, and the frames that record changes to it.

use std::collections::BTreeMap;

use super::Offset;
use super::fields::{Fields, narrow};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub value: u64,
    /// The position after the batch that set it.
    pub position: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    by_source: BTreeMap<String, Mark>,
    encoded_bytes: usize,
}

impl Marks {
    pub fn entry_bytes(source: &str) -> usize {
        1 + source.len() + 16
    }

    pub fn get(&self, source: &str) -> Option<u64> {
        self.by_source.get(source).map(|mark| mark.value)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Mark)> {
        self.by_source.iter().map(|(source, mark)| (source.as_str(), *mark))
    }

    pub fn encoded_bytes(&self) -> usize {
        self.encoded_bytes
    }

    /// The table's size once it has a mark for `source`.
    pub fn bytes_with(&self, source: &str) -> usize {
        self.encoded_bytes + if self.get(source).is_some() { 0 } else { Self::entry_bytes(source) }
    }

    /// Keeps the higher value. Marks only rise, so tables can be merged in any order.
    pub fn raise(&mut self, source: &str, mark: Mark) {
        match self.by_source.get_mut(source) {
            Some(stored) if stored.value < mark.value => *stored = mark,
            Some(_) => {}
            None => {
                self.by_source.insert(source.to_owned(), mark);
                self.encoded_bytes += Self::entry_bytes(source);
            }
        }
    }

    /// Like `raise`, for a stored mark. `None` if the table would outgrow its limit.
    pub fn try_raise(&mut self, source: &str, mark: Mark) -> Option<()> {
        (self.bytes_with(source) <= crate::limits::MARKS_BYTES).then(|| self.raise(source, mark))
    }

    /// Raises this table by every mark of `other` that it has room for. False if it lacked room.
    pub fn merge(&mut self, other: &Self) -> bool {
        other.iter().filter(|&(source, mark)| self.try_raise(source, mark).is_none()).count() == 0
    }

    /// Forgets the sources that `other` does not have.
    pub fn keep_sources_of(&mut self, other: &Self) {
        self.by_source.retain(|source, _| other.get(source).is_some());
        self.encoded_bytes = self.by_source.keys().map(|source| Self::entry_bytes(source)).sum();
    }

    /// Raises this table by every entry in `bytes`.
    pub fn merge_encoded(&mut self, bytes: &[u8]) -> Option<()> {
        let mut fields = Fields(bytes);
        while !fields.0.is_empty() {
            let (source, mark) = decode_entry(&mut fields)?;
            self.try_raise(source, mark)?;
        }
        Some(())
    }
}

pub fn decode_entry<'a>(fields: &mut Fields<'a>) -> Option<(&'a str, Mark)> {
    let len = fields.u8()?;
    let source = str::from_utf8(fields.bytes(len.into())?).ok()?;
    Some((source, Mark { value: fields.u64()?, position: fields.count()? }))
}

pub fn encode_entries<'a>(marks: impl IntoIterator<Item = (&'a str, Mark)>, out: &mut Vec<u8>) {
    for (source, mark) in marks {
        out.push(u8::try_from(source.len()).expect("names are checked on the way in"));
        out.extend_from_slice(source.as_bytes());
        out.extend(mark.value.to_le_bytes());
        out.extend(mark.position.to_le_bytes());
    }
}

/// The most marks frames that link to one another before one repeats all that changed.
pub const MAX_CHAIN: usize = 64;
/// A marks frame's body starts with the offset of the one before it, or 0.
pub const LINK_BYTES: usize = 4;

pub fn encode_link(previous: Option<Offset>, out: &mut Vec<u8>) {
    out.extend(narrow(previous.map_or(0, |offset| offset.0)));
}

/// Splits a marks frame's body into its link and its entries.
pub fn split_link(body: &[u8]) -> Option<(Option<Offset>, &[u8])> {
    let mut fields = Fields(body);
    Some((Some(fields.offset()?).filter(|offset| offset.0 != 0), fields.0))
}
