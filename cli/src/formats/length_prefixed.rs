//! Any bytes, after their length as a big-endian `u32`.

use std::io::{self, Write};

use firmlog::limits;

pub fn encode(data: &[u8], out: &mut impl Write) -> io::Result<()> {
    let length = u32::try_from(data.len()).expect("the limit on records is below 4 GiB");
    out.write_all(&length.to_be_bytes())?;
    out.write_all(data)
}

/// Takes a record from the front of `bytes`, if all of it is there.
pub fn decode<'a>(bytes: &mut &'a [u8], at_end: bool) -> Result<Option<&'a [u8]>, String> {
    let Some((prefix, rest)) = bytes.split_first_chunk() else {
        return if at_end && !bytes.is_empty() {
            Err("is cut off inside its length".into())
        } else {
            Ok(None)
        };
    };
    let length = u32::from_be_bytes(*prefix) as usize;
    if length > limits::RECORD_BYTES {
        return Err(format!(
            "claims {length} bytes, above the limit of {} MiB; a length is 4 bytes in big-endian order",
            limits::RECORD_BYTES >> 20
        ));
    }
    match rest.split_at_checked(length) {
        Some((data, rest)) => {
            *bytes = rest;
            Ok(Some(data))
        }
        None if at_end => Err(format!("is cut off after {} of its {length} bytes", rest.len())),
        None => Ok(None),
    }
}
