//! SQLite: a write-ahead log, `synchronous=FULL`, and one connection that the threads take in turn.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use rusqlite::Connection;

use super::{Appender, Plan, Store, cycling};
use crate::payload::Payload;

pub struct Sqlite(Mutex<Connection>);

fn connect(dir: &Path, plan: Plan) -> Result<Connection> {
    let connection = Connection::open(dir.join("log.sqlite"))?;
    // A commit writes whole pages, so only batches gain from large ones.
    let page_bytes = if plan.shape.batch_records == 1 { 4096 } else { 65536 };
    connection.execute_batch(&format!(
        "PRAGMA page_size = {page_bytes}; PRAGMA locking_mode = EXCLUSIVE;
         PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE IF NOT EXISTS log (position INTEGER PRIMARY KEY, data BLOB)"
    ))?;
    Ok(connection)
}

impl Sqlite {
    pub fn open(dir: &Path, plan: Plan) -> Result<Self> {
        let connection = connect(dir, plan)?;
        if plan.room_bytes.is_some() {
            // After a checkpoint its log is overwritten in place, which is quicker than growing it.
            connection.execute_batch(
                "CREATE TABLE lead_in AS SELECT randomblob(1100 * page_size) FROM pragma_page_size;
                 PRAGMA wal_checkpoint(RESTART)",
            )?;
        }
        Ok(Self(Mutex::new(connection)))
    }
}

impl Store for Sqlite {
    fn appender<'a>(&'a self, _thread: usize, payload: &'a Payload) -> Appender<'a> {
        cycling(payload.batches(), |batch| {
            let connection = self.0.lock().expect("nobody panicked");
            connection.prepare_cached("BEGIN")?.execute([])?;
            let mut insert = connection.prepare_cached("INSERT INTO log (data) VALUES (?)")?;
            batch.iter().try_for_each(|record| insert.execute([record]).map(drop))?;
            Ok(connection.prepare_cached("COMMIT")?.execute([]).map(drop)?)
        })
    }
}

pub fn replay(dir: &Path, records: u64, mut visit: impl FnMut(&[u8])) -> Result<()> {
    let connection = connect(dir, Plan::PREPARED)?;
    let mut select = connection.prepare("SELECT data FROM log ORDER BY position LIMIT ?")?;
    let mut rows = select.query([records])?;
    while let Some(row) = rows.next()? {
        visit(row.get_ref(0)?.as_blob()?);
    }
    Ok(())
}
