//! The lines that the writer prints for its witness.
//!
//! Each stands alone and ends in a checksum, so a line that the cut left unfinished never passes for
//! one with a smaller number.

use std::fmt;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::RunId;
use super::site::Site;

const PREFIX: &str = "firmlog-plug ";
/// A longer line is not the writer's, and is read in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Message {
    pub log: u128,
    pub run: RunId,
    pub event: Event,
}

#[derive(Clone)]
pub enum Event {
    Start(Start),
    /// These records are durable.
    Ack {
        positions: Range<u64>,
        commit_us: u64,
    },
    /// The writer lived to say that it stops: after an I/O error, or else in good order.
    End {
        io_error: bool,
    },
}

/// What the writer found when it opened the log.
#[derive(Clone, Copy)]
pub struct Start {
    pub next_position: u64,
    /// The run that wrote the last record, or 0.
    pub after: RunId,
    pub site: Site,
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, details) = match &self.event {
            Event::Start(Start { next_position, after, site: Site { place, power } }) => (
                "start",
                format!("next={next_position} after={after:016x} place={place:08x} power={power:08x}"),
            ),
            Event::Ack { positions, commit_us } => {
                ("ack", format!("positions={positions:?} commit_us={commit_us}"))
            }
            Event::End { io_error } => ("end", format!("io_error={io_error}")),
        };
        let body = format!("{kind} {details} run={:016x} log={:032x}", self.run, self.log);
        writeln!(f, "{PREFIX}{body} sum={:08x}", crc32c::crc32c(body.as_bytes()))
    }
}

impl Message {
    /// Reads what follows the prefix, and ignores whatever follows the checksum.
    fn parse(text: &str) -> Option<Self> {
        let (body, sum) = text.split_once(" sum=")?;
        if u32::from_str_radix(sum.get(..8)?, 16).ok()? != crc32c::crc32c(body.as_bytes()) {
            return None;
        }
        let field = |name: &str| body.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        let hex = |name| u64::from_str_radix(field(name)?, 16).ok();
        let event = match body.split(' ').next()? {
            "start" => Event::Start(Start {
                next_position: field("next")?.parse().ok()?,
                after: hex("after")?,
                site: Site { place: hex("place")? as u32, power: hex("power")? as u32 },
            }),
            "ack" => {
                let (first, end) = field("positions")?.split_once("..")?;
                let positions =
                    Some(first.parse().ok()?..end.parse().ok()?).filter(|range| !range.is_empty())?;
                Event::Ack { positions, commit_us: field("commit_us")?.parse().ok()? }
            }
            "end" => Event::End { io_error: field("io_error")?.parse().ok()? },
            _ => return None,
        };
        Some(Self { log: u128::from_str_radix(field("log")?, 16).ok()?, run: hex("run")?, event })
    }
}

/// The messages in the next line of `input`, with `None` for each broken one. Banners have none. A line
/// has several where a later run was appended to one that was cut short.
pub fn read_line(input: &mut impl BufRead) -> io::Result<Option<Vec<Option<Message>>>> {
    let mut line = Vec::new();
    if input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    // Messages are ASCII, so this decodes UTF-16 in either byte order, even where it changes in mid-file.
    line.retain(|&byte| byte != 0);
    Ok(Some(String::from_utf8_lossy(&line).split(PREFIX).skip(1).map(Message::parse).collect()))
}
