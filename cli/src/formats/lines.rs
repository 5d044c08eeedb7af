//! Lines are bytes up to a newline. A carriage return or a byte order mark is part of its line.

pub struct LineSplitter {
    limit_bytes: usize,
    /// How much of the unfinished line is known to hold no newline, so that it is searched only once.
    searched_bytes: usize,
    count: u64,
}

impl LineSplitter {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, searched_bytes: 0, count: 0 }
    }

    /// How many lines were taken.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Takes a line from the front of `bytes`. At the input's end it needs no newline.
    pub fn next<'a>(&mut self, bytes: &mut &'a [u8], at_end: bool) -> Result<Option<&'a [u8]>, String> {
        let newline = memchr::memchr(b'\n', &bytes[self.searched_bytes..]);
        let length = newline.map_or(bytes.len(), |offset| self.searched_bytes + offset);
        let complete = newline.is_some() || (at_end && length > 0);
        if self.count == 0 && (complete || length >= 4) {
            refuse_wide_text(bytes)?;
        }
        if length > self.limit_bytes {
            return Err(format!(
                "line {} is longer than the limit of {} MiB",
                self.count + 1,
                self.limit_bytes >> 20
            ));
        }
        if !complete {
            self.searched_bytes = length;
            return Ok(None);
        }
        let line = &bytes[..length];
        *bytes = bytes.get(length + 1..).unwrap_or_default();
        self.searched_bytes = 0;
        self.count += 1;
        Ok(Some(line))
    }
}

/// In these encodings a newline is several bytes, and the byte 0x0A occurs inside other characters.
fn refuse_wide_text(start: &[u8]) -> Result<(), String> {
    let encoding = match start {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "UTF-32",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16",
        _ => return Ok(()),
    };
    Err(format!(
        "it starts with a {encoding} byte order mark, and splitting it into lines would cut characters apart; \
         convert it with `iconv -f {encoding} -t UTF-8`, or keep it whole with --format raw"
    ))
}
