//! Takes little-endian fields off the front of untrusted bytes.

/// The bytes that are left. Every method answers `None` when they run out.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn flag(&mut self) -> Option<bool> {
        self.u8().filter(|&byte| byte <= 1).map(|byte| byte == 1)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_le_bytes)
    }

    /// A time that may be absent.
    #[inline]
    pub fn time(&mut self) -> Option<Option<i64>> {
        Some(Some(self.i64()?).filter(|&time_ns| time_ns != crate::NO_TIMESTAMP))
    }

    /// A position, a byte count or a sequence number.
    #[inline]
    pub fn count(&mut self) -> Option<u64> {
        self.u64().filter(|&count| count < super::COUNT_LIMIT)
    }

    pub fn offset(&mut self) -> Option<super::Offset> {
        self.u32().map(|offset| super::Offset(offset.into()))
    }

    /// A flag, and if it is set, a value.
    pub fn optional<T>(&mut self, decode: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.flag()? { decode(self).map(Some) } else { Some(None) }
    }

    /// What [`encode_text`] wrote.
    pub fn text(&mut self, max_bytes: usize) -> Option<String> {
        let len = Some(self.u16()?.into()).filter(|&len| len <= max_bytes)?;
        Some(str::from_utf8(self.bytes(len)?).ok()?.to_owned())
    }

    /// A length of up to four bytes, seven bits each, lowest first.
    #[inline]
    pub fn varint(&mut self) -> Option<usize> {
        let mut value = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.u8()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// Passes `value` on if it used up every byte.
    pub fn finish<T>(self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}

/// Appends as much of `text` as fits in `max_bytes`, behind its length.
pub fn encode_text(text: &str, max_bytes: usize, out: &mut Vec<u8>) {
    let len = (0..=text.len().min(max_bytes)).rfind(|&len| text.is_char_boundary(len)).unwrap_or(0);
    out.extend((len as u16).to_le_bytes());
    out.extend_from_slice(&text.as_bytes()[..len]);
}

/// The four bytes of a number that the segment's size limit keeps within them.
pub fn narrow(value: u64) -> [u8; 4] {
    u32::try_from(value).expect("a segment stays under 4 GiB").to_le_bytes()
}

/// Encodes what [`Fields::varint`] reads, and says how many of the bytes it took.
#[inline]
pub fn varint(mut value: usize) -> ([u8; 4], usize) {
    let mut bytes = [0; 4];
    let mut len = 0;
    while value >= 0x80 {
        bytes[len] = value as u8 | 0x80;
        value >>= 7;
        len += 1;
    }
    bytes[len] = value as u8;
    (bytes, len + 1)
}

#[inline]
pub fn varint_bytes(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_at_every_width_boundary_round_trip() {
        for value in [0, 1, 127, 128, 16_383, 16_384, (1 << 21) - 1, 1 << 21, crate::limits::RECORD_BYTES] {
            let (bytes, len) = varint(value);
            assert_eq!(len, varint_bytes(value));
            assert_eq!(Fields(&bytes[..len]).varint(), Some(value));
            assert_eq!(Fields(&bytes[..len - 1]).varint(), None);
        }
    }

    #[test]
    fn a_length_that_never_ends_is_refused() {
        assert_eq!(Fields(&[0xff; 16]).varint(), None);
    }
}
