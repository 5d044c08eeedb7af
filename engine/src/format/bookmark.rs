//! What a consumer or a group stores, in a two-copy file of its own.

use std::collections::BTreeMap;

use super::BLOCK_BYTES;
use super::control::Areas;
use super::envelope::Magic;
use super::fields::Fields;
use crate::{LogId, limits};

pub const MAGIC: &Magic = b"firmlogK";

const GROUP_COPY_BYTES: usize = 1 << 20;
const _: () =
    assert!(BLOCK_BYTES + limits::PENDING_RECORDS * (21 + limits::WORKER_NAME_BYTES) <= GROUP_COPY_BYTES);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Consumer,
    Group,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Consumer => "consumer",
            Self::Group => "group",
        }
    }

    pub fn areas(self) -> Areas {
        Areas { offsets: [0, self.copy_bytes() as u64], bytes: self.copy_bytes() }
    }

    pub fn copy_bytes(self) -> usize {
        match self {
            Self::Consumer => BLOCK_BYTES,
            Self::Group => GROUP_COPY_BYTES,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bookmark {
    pub log_id: LogId,
    /// The next record to read, or to hand out for the first time.
    pub position: u64,
    pub hold: bool,
    /// A group's claimed records, by position.
    pub pending: BTreeMap<u64, Lease>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub worker: String,
    pub expires_ns: i64,
    pub deliveries: u32,
}

impl Bookmark {
    /// Every record before this is finished.
    pub fn floor(&self) -> u64 {
        self.pending.keys().next().copied().unwrap_or(self.position)
    }

    /// The name is stored too, so that a write meant for another bookmark does not pass.
    pub fn encode(&self, name: &str) -> Vec<u8> {
        let mut out = self.log_id.0.to_vec();
        encode_name(name, &mut out);
        out.extend(self.position.to_le_bytes());
        out.push(self.hold.into());
        for (position, lease) in &self.pending {
            out.extend(position.to_le_bytes());
            out.extend(lease.expires_ns.to_le_bytes());
            out.extend(lease.deliveries.to_le_bytes());
            encode_name(&lease.worker, &mut out);
        }
        out
    }

    pub fn decode(bytes: &[u8], log_id: LogId, name: &str, kind: Kind) -> Option<Self> {
        let fields = &mut Fields(bytes);
        if (LogId(fields.array()?), decode_name(fields)?) != (log_id, name) {
            return None;
        }
        let mut bookmark =
            Self { log_id, position: fields.count()?, hold: fields.flag()?, pending: BTreeMap::new() };
        while !fields.0.is_empty() && kind == Kind::Group && bookmark.pending.len() < limits::PENDING_RECORDS
        {
            let position = fields.count().filter(|&position| position < bookmark.position)?;
            let (expires_ns, deliveries) = (fields.i64()?, fields.u32()?);
            let worker =
                decode_name(fields).filter(|worker| worker.len() <= limits::WORKER_NAME_BYTES)?.to_owned();
            bookmark.pending.insert(position, Lease { worker, expires_ns, deliveries });
        }
        fields.0.is_empty().then_some(bookmark)
    }
}

fn encode_name(name: &str, out: &mut Vec<u8>) {
    out.push(u8::try_from(name.len()).expect("names are checked on the way in"));
    out.extend_from_slice(name.as_bytes());
}

fn decode_name<'a>(fields: &mut Fields<'a>) -> Option<&'a str> {
    let len = fields.u8()?;
    str::from_utf8(fields.bytes(len.into())?).ok()
}
