//! RocksDB through the system's C library: synced writes, no compression, ascending keys.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};

use super::{Appender, Plan, Store, cycling};
use crate::payload::Payload;

const OPTIONS: &str = "create_if_missing=true;compression=kNoCompression;\
    block_based_table_factory={block_size=65536};";
/// RocksDB recycles its log only in this recovery mode, where opening has been seen to hang.
const RECYCLING: &str = "recycle_log_file_num=4;wal_recovery_mode=kSkipAnyCorruptedRecords;";
/// Just under a memtable.
const LEAD_IN_MIB: usize = 56;

type Object = *mut c_void;
type Complaint = *mut *mut c_char;

#[link(name = "rocksdb", kind = "dylib")]
unsafe extern "C" {
    safe fn rocksdb_options_create() -> Object;
    fn rocksdb_get_options_from_string(base: Object, text: *const c_char, new: Object, error: Complaint);
    fn rocksdb_open(options: Object, path: *const c_char, error: Complaint) -> Object;
    fn rocksdb_close(db: Object);
    fn rocksdb_get_latest_sequence_number(db: Object) -> u64;
    safe fn rocksdb_flushoptions_create() -> Object;
    fn rocksdb_flush(db: Object, options: Object, error: Complaint);
    safe fn rocksdb_writeoptions_create() -> Object;
    fn rocksdb_writeoptions_set_sync(options: Object, sync: u8);
    safe fn rocksdb_writebatch_create() -> Object;
    fn rocksdb_writebatch_put(batch: Object, key: *const u8, key_len: usize, value: *const u8, len: usize);
    fn rocksdb_writebatch_clear(batch: Object);
    fn rocksdb_write(db: Object, options: Object, batch: Object, error: Complaint);
}

/// Options, batches and messages are never freed: there are few, and the process is short-lived.
fn checked<T>(call: impl FnOnce(Complaint) -> T) -> Result<T> {
    let mut complaint = ptr::null_mut();
    let value = call(&mut complaint);
    if !complaint.is_null() {
        // SAFETY: RocksDB has stored a C string there.
        bail!("RocksDB: {}", unsafe { CStr::from_ptr(complaint) }.to_string_lossy());
    }
    Ok(value)
}

pub struct RocksDb {
    db: Object,
    synced: Object,
    next_key: AtomicU64,
}

// SAFETY: A database may be used from many threads, and the write options are only read.
unsafe impl Sync for RocksDb {}

struct WriteBatch(Object);

// SAFETY: A batch is plain memory, tied to no thread.
unsafe impl Send for WriteBatch {}

impl RocksDb {
    pub fn open(dir: &Path, plan: Plan) -> Result<Self> {
        let recycles = plan.room_bytes.is_some();
        let text = CString::new([OPTIONS, if recycles { RECYCLING } else { "" }].concat())?;
        let path = CString::new(dir.as_os_str().as_bytes())?;
        let (base, options) = (rocksdb_options_create(), rocksdb_options_create());
        let synced = rocksdb_writeoptions_create();
        // SAFETY: Each object is live and of the kind that the call takes, and the strings end in NUL.
        let store = unsafe {
            rocksdb_writeoptions_set_sync(synced, 1);
            checked(|error| rocksdb_get_options_from_string(base, text.as_ptr(), options, error))?;
            let db = checked(|error| rocksdb_open(options, path.as_ptr(), error))?;
            Self { db, synced, next_key: rocksdb_get_latest_sequence_number(db).into() }
        };
        if recycles {
            store.lead_in()?;
        }
        Ok(store)
    }

    /// Fills and retires two log files, so that the measurement finds them ready for recycling.
    fn lead_in(&self) -> Result<()> {
        let (mut batch, mebibyte) = (WriteBatch(rocksdb_writebatch_create()), vec![1; 1 << 20]);
        for _ in 0..2 {
            (0..LEAD_IN_MIB / 4).try_for_each(|_| self.write(&mut batch, &[&mebibyte[..]; 4]))?;
            // SAFETY: The database is open.
            checked(|error| unsafe { rocksdb_flush(self.db, rocksdb_flushoptions_create(), error) })?;
        }
        Ok(())
    }

    fn write(&self, batch: &mut WriteBatch, records: &[&[u8]]) -> Result<()> {
        let first_key = self.next_key.fetch_add(records.len() as u64, Ordering::Relaxed);
        // SAFETY: The database is open, the batch is this thread's, and `put` copies what it is given.
        unsafe {
            rocksdb_writebatch_clear(batch.0);
            for (key, record) in (first_key..).map(u64::to_be_bytes).zip(records) {
                rocksdb_writebatch_put(batch.0, key.as_ptr(), key.len(), record.as_ptr(), record.len());
            }
            checked(|error| rocksdb_write(self.db, self.synced, batch.0, error))
        }
    }
}

impl Drop for RocksDb {
    fn drop(&mut self) {
        // SAFETY: The database is open.
        unsafe { rocksdb_close(self.db) }
    }
}

impl Store for RocksDb {
    fn appender<'a>(&'a self, _thread: usize, payload: &'a Payload) -> Appender<'a> {
        let mut batch = WriteBatch(rocksdb_writebatch_create());
        cycling(payload.batches(), move |records| self.write(&mut batch, records))
    }
}
