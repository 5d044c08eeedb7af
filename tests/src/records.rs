//! Records that can be checked without remembering them.

use std::ops::Range;

use firmlog::{Batch, Log, Reader, Record};

/// `len` bytes that begin with `tag` and go on with noise that depends on both.
pub fn payload(tag: u64, len: usize) -> Vec<u8> {
    let mut data = Vec::with_capacity(len + 8);
    data.extend_from_slice(&tag.to_le_bytes());
    let mut noise = tag.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ len as u64;
    while data.len() < len {
        noise = (noise ^ (noise >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9).wrapping_add(1);
        data.extend_from_slice(&noise.to_le_bytes());
    }
    data.truncate(len);
    data
}

/// The tag of a [`payload`] of 8 bytes or more. Panics unless the rest is intact.
#[track_caller]
pub fn tag_of(data: &[u8]) -> u64 {
    let tag = u64::from_le_bytes(*data.first_chunk().expect("a payload long enough for its tag"));
    assert!(data == payload(tag, data.len()), "the {} bytes tagged {tag} are not intact", data.len());
    tag
}

/// Appends `batches` of `records` of `len` bytes, each tagged with its position, and waits for
/// them and for their files' names.
pub fn fill(log: &Log, batches: u64, records: u64, len: usize) {
    let start = log.next_position().unwrap();
    for first in (0..batches).map(|batch| start + batch * records) {
        let positions = first..first + records;
        let data: Vec<_> = positions.clone().map(|position| payload(position, len)).collect();
        assert_eq!(log.submit_batch(Batch::new(&data)).unwrap(), positions);
    }
    log.sync().unwrap();
    log.await_upkeep().unwrap();
}

/// Asserts that the log holds exactly `positions`, each record tagged with its own.
#[track_caller]
pub fn assert_holds(log: &Log, positions: Range<u64>) {
    assert_eq!(log.earliest_position().unwrap()..log.next_position().unwrap(), positions);
    let mut reader = log.read(None).unwrap();
    for position in positions {
        let record = reader.next_record().unwrap().expect("a record below the next position");
        assert_eq!((record.position, tag_of(record.data)), (position, position));
    }
    assert!(reader.next_record().unwrap().is_none(), "a record at the next position");
}

/// A [`Record`] that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub position: u64,
    pub data: Vec<u8>,
    pub arrival_ns: i64,
    pub timestamp_ns: Option<i64>,
}

impl From<Record<'_>> for Stored {
    fn from(record: Record<'_>) -> Self {
        let Record { position, data, arrival_ns, timestamp_ns, .. } = record;
        Self { position, data: data.to_vec(), arrival_ns, timestamp_ns }
    }
}

/// Every record from the earliest on.
pub fn read_all(log: &Log) -> Vec<Stored> {
    let mut reader = log.read(None).unwrap();
    std::iter::from_fn(|| reader.next_record().unwrap().map(Stored::from)).collect()
}

/// A line of JSON that compresses as real events do, and that depends only on `position`.
pub fn event(position: u64) -> Vec<u8> {
    let noise = position.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
    let kind = ["paid", "refunded", "shipped"][(noise % 3) as usize];
    let (customer, cents) = (noise % 5000, (noise >> 16) % 20_000);
    format!(
        r#"{{"order":{position},"type":"order.{kind}","customer":"cus_{customer}","amount":{cents},"currency":"EUR","source":"checkout","tags":["web","card"]}}"#
    )
    .into_bytes()
}

/// Appends so many more [`event`]s, and waits for them and for their files' names. Each gets a frame of its own, as
/// if it were appended alone, since it has a timestamp: its position.
pub fn append_events(log: &Log, count: u64) {
    let start = log.next_position().unwrap();
    for position in start..start + count {
        log.submit_batch(Batch::new(&[event(position)]).timestamps(&[position as i64])).unwrap();
    }
    log.sync().unwrap();
    log.await_upkeep().unwrap();
}

/// Asserts that `reader` gives the [`event`]s at `positions` next.
#[track_caller]
pub fn assert_events(reader: &mut Reader, positions: Range<u64>) {
    for position in positions {
        let record = reader.next_record().unwrap().expect("another event");
        assert_eq!((record.position, record.data), (position, &event(position)[..]));
    }
}
