//! The wrapping of everything stored outside frames: magic, version, features, checksum, length.

use std::fmt;

use crc32c::{crc32c, crc32c_append};

use super::fields::{Fields, narrow};

pub const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 24;

const CHECKSUM_AT: usize = 16;
const LENGTH_AT: usize = 20;

pub type Magic = [u8; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    /// It claims a later format. Unless `verified`, a flipped bit could make the same claim.
    Later(LaterFormat),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaterFormat {
    version: u32,
    features: u32,
    pub verified: bool,
}

impl LaterFormat {
    /// Whether the copies of one thing, taken together, come from a later format.
    pub fn among<'a, T: 'a>(copies: impl IntoIterator<Item = &'a Result<T, Unreadable>>) -> Option<Self> {
        let (mut claim, mut any_readable) = (None, false);
        for copy in copies {
            match copy {
                Ok(_) => any_readable = true,
                Err(Unreadable::Later(later)) if later.verified => return Some(*later),
                Err(Unreadable::Later(later)) => claim = Some(*later),
                Err(Unreadable::Damaged) => {}
            }
        }
        claim.filter(|_| !any_readable)
    }
}

impl fmt::Display for LaterFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.version {
            VERSION => write!(f, "uses feature flags {:#x}, which this firmlog does not know", self.features),
            version => write!(f, "is in format {version}, and this firmlog reads format {VERSION}"),
        }
    }
}

/// Appends an envelope to `out`, around whatever `body` appends.
pub fn wrap(magic: &Magic, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend(magic);
    out.extend(VERSION.to_le_bytes());
    out.resize(start + HEADER_BYTES, 0);
    body(out);
    let envelope = &mut out[start..];
    let length = narrow((envelope.len() - HEADER_BYTES) as u64);
    envelope[LENGTH_AT..HEADER_BYTES].copy_from_slice(&length);
    let checksum = checksum(envelope);
    envelope[CHECKSUM_AT..LENGTH_AT].copy_from_slice(&checksum.to_le_bytes());
}

/// How long the envelope at the start of `bytes` says it is. Nothing has checked that yet.
pub fn claimed_bytes(bytes: &[u8]) -> Option<usize> {
    Some(HEADER_BYTES + Fields(bytes.get(LENGTH_AT..)?).u32()? as usize)
}

/// The body of the envelope at the start of `bytes`.
pub fn unwrap<'a>(magic: &Magic, bytes: &'a [u8]) -> Result<&'a [u8], Unreadable> {
    let mut fields = Fields(bytes.strip_prefix(magic).ok_or(Unreadable::Damaged)?);
    let (Some(version), Some(features), Some(stored)) = (fields.u32(), fields.u32(), fields.u32()) else {
        return Err(Unreadable::Damaged);
    };
    let verified =
        claimed_bytes(bytes).and_then(|len| bytes.get(..len)).filter(|whole| checksum(whole) == stored);
    if version != VERSION || features != 0 {
        return Err(Unreadable::Later(LaterFormat { version, features, verified: verified.is_some() }));
    }
    verified.map(|whole| &whole[HEADER_BYTES..]).ok_or(Unreadable::Damaged)
}

fn checksum(envelope: &[u8]) -> u32 {
    crc32c_append(crc32c(&envelope[..CHECKSUM_AT]), &envelope[LENGTH_AT..])
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAGIC: &Magic = b"testtest";

    fn sample() -> Vec<u8> {
        let mut bytes = Vec::new();
        wrap(MAGIC, &mut bytes, |body| body.extend(b"body"));
        bytes
    }

    #[test]
    fn no_flipped_bit_passes_or_outvotes_a_good_copy() {
        let good = sample();
        assert_eq!(unwrap(MAGIC, &good), Ok(&b"body"[..]));
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            let copies = [unwrap(MAGIC, &bad), unwrap(MAGIC, &good)];
            assert!(copies[0].is_err(), "bit {bit}");
            assert_eq!(LaterFormat::among(&copies), None, "bit {bit}");
        }
    }

    #[test]
    fn one_verified_copy_in_a_later_format_is_enough() {
        let (good, mut later) = (sample(), sample());
        later[8] = 2;
        let checksum = checksum(&later);
        later[CHECKSUM_AT..LENGTH_AT].copy_from_slice(&checksum.to_le_bytes());
        let verdict = LaterFormat::among(&[unwrap(MAGIC, &good), unwrap(MAGIC, &later)]).unwrap();
        assert_eq!(verdict.to_string(), "is in format 2, and this firmlog reads format 1");
    }
}
