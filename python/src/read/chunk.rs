//! Consecutive records, in the layout that Arrow takes without a copy.

use std::ops::Range;

use firmlog::{NO_TIMESTAMP, Result};

use crate::memory;

pub struct Chunk {
    pub first_position: u64,
    pub arrivals_ns: Vec<i64>,
    /// [`NO_TIMESTAMP`] where a record has none.
    pub timestamps_ns: Vec<i64>,
    /// Where each record starts in `data`, and where the last one ends.
    pub offsets: Vec<i32>,
    pub data: Vec<u8>,
}

impl Chunk {
    pub fn new(first_position: u64) -> Self {
        Self { first_position, arrivals_ns: vec![], timestamps_ns: vec![], offsets: vec![0], data: vec![] }
    }

    pub fn len(&self) -> usize {
        self.arrivals_ns.len()
    }

    pub fn positions(&self) -> Range<u64> {
        self.first_position..self.first_position + self.len() as u64
    }

    #[inline]
    pub fn bytes_of(&self, records: Range<usize>) -> &[u8] {
        &self.data[self.offsets[records.start] as usize..self.offsets[records.end] as usize]
    }

    #[inline]
    pub fn push(&mut self, record: firmlog::Record<'_>) -> Result<()> {
        self.reserve(1, record.data.len())?;
        self.arrivals_ns.push(record.arrival_ns);
        self.timestamps_ns.push(record.timestamp_ns.unwrap_or(NO_TIMESTAMP));
        self.data.extend_from_slice(record.data);
        self.offsets.push(self.data.len().try_into().expect("a chunk ends one record past a batch's limit"));
        Ok(())
    }

    /// Adds the records that come next.
    pub fn extend(&mut self, next: &Self) -> Result<()> {
        self.reserve(next.len(), next.data.len())?;
        let base = self.offsets[self.len()];
        self.arrivals_ns.extend(&next.arrivals_ns);
        self.timestamps_ns.extend(&next.timestamps_ns);
        self.offsets.extend(next.offsets[1..].iter().map(|offset| base + offset));
        self.data.extend(&next.data);
        Ok(())
    }

    /// Makes room for that many more records and bytes. A failure leaves the records as they are.
    #[inline]
    pub fn reserve(&mut self, records: usize, bytes: usize) -> Result<()> {
        self.arrivals_ns.try_reserve(records).map_err(memory::exhausted)?;
        self.timestamps_ns.try_reserve(records).map_err(memory::exhausted)?;
        self.offsets.try_reserve(records).map_err(memory::exhausted)?;
        self.data.try_reserve(bytes).map_err(memory::exhausted)
    }

    pub fn copy_of(&self, records: Range<usize>) -> Result<Self> {
        let base = self.offsets[records.start];
        Ok(Self {
            first_position: self.first_position + records.start as u64,
            arrivals_ns: memory::copy(&self.arrivals_ns[records.clone()])?,
            timestamps_ns: memory::copy(&self.timestamps_ns[records.clone()])?,
            offsets: memory::collect(
                self.offsets[records.start..=records.end].iter().map(|offset| offset - base),
            )?,
            data: memory::copy(self.bytes_of(records))?,
        })
    }

    pub fn truncate(&mut self, records: usize) {
        self.arrivals_ns.truncate(records);
        self.timestamps_ns.truncate(records);
        self.offsets.truncate(records + 1);
        self.data.truncate(self.offsets[records] as usize);
    }
}
