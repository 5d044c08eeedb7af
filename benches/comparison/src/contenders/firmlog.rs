//! firmlog, with default options but for the back end.

use std::path::Path;

use anyhow::Result;
use firmlog::{Batch, Io, Log, Mode, Options};

use super::{Appender, Store, cycling};
use crate::payload::Payload;

impl Store for Log {
    fn appender<'a>(&'a self, _thread: usize, payload: &'a Payload) -> Appender<'a> {
        cycling(payload.batches(), |batch| Ok(self.append_batch(Batch::new(batch)).map(drop)?))
    }

    fn commits(&self) -> Result<Option<u64>> {
        Ok(Some(self.status()?.commits))
    }
}

pub fn replay(dir: &Path, io: Io, records: u64, mut visit: impl FnMut(&[u8])) -> Result<()> {
    let log = Options::new().io(io).mode(Mode::Read).open(dir)?;
    let mut reader = log.read(None)?.until(records);
    while let Some(record) = reader.next_record()? {
        visit(record.data);
    }
    Ok(())
}
