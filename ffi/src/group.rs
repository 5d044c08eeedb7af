//! Groups: workers that claim records under a lease.

use std::ffi::{c_char, c_int};
use std::os::fd::AsRawFd;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use firmlog::{Claim, Group, GroupWatch, Pending, Result, limits};

use crate::append::FIRMLOG_NO_TIMESTAMP;
use crate::boundary::pointers::{self, Out, free, handle, null, text};
use crate::boundary::report::{self, Arena};
use crate::boundary::sized::{self, SizedOut};
use crate::boundary::{guard, guard_status, timeout};
use crate::consumer::{firmlog_consumer_options, firmlog_lag};
use crate::log::{LogHandle, hold};
use crate::record::{firmlog_keyed_record, firmlog_record};
use crate::status::firmlog_status::{self, FIRMLOG_END, FIRMLOG_OK};

/// The longest name of a worker, in bytes of UTF-8.
pub const FIRMLOG_MAX_WORKER_NAME_BYTES: usize = 80;
/// The most records of a group that are pending, dead, or waiting behind another with their key.
pub const FIRMLOG_MAX_UNFINISHED_RECORDS: usize = 1_000_000;
/// That limit in a log of format 1.
#[allow(dead_code, reason = "only the header needs it")]
pub const FIRMLOG_MAX_PENDING_RECORDS: usize = 10_000;
const _: () = assert!(
    FIRMLOG_MAX_WORKER_NAME_BYTES == limits::WORKER_NAME_BYTES
        && FIRMLOG_MAX_UNFINISHED_RECORDS == limits::PENDING_RECORDS
);

/// A consumer that workers in any process share, from firmlog_group_open. Each record goes to one of
/// them at a time, and to another if its lease runs out: at least once, across crashes.
pub struct firmlog_group(Group, Mutex<Option<GroupWatch>>);

/// A record that a worker has claimed.
#[repr(C)]
pub struct firmlog_claim {
    /// Here `data` belongs to the firmlog_claims, not to a reader.
    pub record: firmlog_record,
    /// How often it has been handed out, this time included.
    pub deliveries: u64,
}

/// What one claim gave: one record at least.
#[repr(C)]
pub struct firmlog_claims {
    /// How many bytes of this struct the library has. Later versions add fields at the end.
    pub size: usize,
    pub entries: *const firmlog_claim,
    pub count: usize,
    /// The same `count` records in the same order, with their keys.
    pub keyed: *const firmlog_keyed_record,
}

/// A record that was claimed and is not yet acknowledged, or a dead one.
#[repr(C)]
pub struct firmlog_pending_entry {
    pub position: u64,
    /// Who claimed it last.
    pub worker: *const c_char,
    /// When that lease, or the delay after it, ends or ended.
    pub expires_ns: i64,
    /// How often it has been handed out.
    pub deliveries: u32,
    /// 1 if a trim has removed it. Acknowledging it accepts that.
    pub lost: u32,
}

/// A group's pending or dead records, oldest first.
#[repr(C)]
pub struct firmlog_pending {
    /// How many bytes of this struct the library has. Later versions add fields at the end.
    pub size: usize,
    pub entries: *const firmlog_pending_entry,
    pub count: usize,
}

fn hand_out_claims(claims: Vec<Claim>) -> Result<*mut firmlog_claims> {
    let (mut arena, count) = (Arena::default(), claims.len());
    let record = |claim: &Claim| firmlog_record {
        position: claim.position,
        data: claim.data.as_ptr(),
        len: claim.data.len(),
        arrival_ns: claim.arrival_ns,
        timestamp_ns: claim.timestamp_ns.unwrap_or(FIRMLOG_NO_TIMESTAMP),
    };
    let entry = |claim: &Claim| firmlog_claim { record: record(claim), deliveries: claim.deliveries.into() };
    let with_key =
        |claim: &Claim| firmlog_keyed_record::new(record(claim), claim.key.as_deref(), claim.ends_batch);
    let entries = arena.list(report::long_list(claims.iter().map(entry))?);
    let keyed = arena.list(report::long_list(claims.iter().map(with_key))?);
    // The entries point to these bytes.
    arena.list(claims);
    Ok(arena.hand_out(firmlog_claims { size: size_of::<firmlog_claims>(), entries, count, keyed }))
}

fn hand_out_pending(pending: &[Pending]) -> Result<*mut firmlog_pending> {
    let mut arena = Arena::default();
    let describe = |record: &Pending| firmlog_pending_entry {
        position: record.position,
        worker: arena.string(&record.worker),
        expires_ns: record.expires_ns,
        deliveries: record.deliveries,
        lost: record.lost.into(),
    };
    let entries = report::long_list(pending.iter().map(describe))?;
    let entries = arena.list(entries);
    Ok(arena.hand_out(firmlog_pending { size: size_of::<firmlog_pending>(), entries, count: pending.len() }))
}

/// Like firmlog_consumer_open, with the same errors, for a group. Its hold also covers its pending
/// and dead records. Give the handle back with firmlog_group_close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_open(
    log: *mut LogHandle,
    name: *const c_char,
    options: *const firmlog_consumer_options,
    group: *mut *mut firmlog_group,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (log, name, options, out) = unsafe {
            (hold(log)?, text("name", name)?, sized::read(options)?, Out::required("group", group)?)
        };
        let group = log.group(name, options.translate()?)?;
        out.set(Box::into_raw(Box::new(firmlog_group(group, Mutex::default()))));
        Ok(())
    })
}

/// The first position that no claim has come to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_position(
    group: *mut firmlog_group,
    position: *mut u64,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, out) = unsafe { (handle("group", group)?, Out::required("position", position)?) };
        group.0.position().map(|position| out.set(position))
    })
}

/// Leases up to `count` records to `worker` for `lease_ms`, by the system clock: first those whose
/// lease has ended, oldest first, and then new ones. It takes no further record once it has 64 MiB.
/// FIRMLOG_END if there is none within the timeout. With max_deliveries, a record comes alone if its last
/// lease ran out or this is its last delivery.
///
/// The claims and their bytes are the caller's own copy. They are valid until firmlog_claims_free, on
/// any thread and whatever becomes of the lease, the group or the log.
///
/// Errors: FIRMLOG_TRIMMED if the record that is due is gone, until that loss is accepted: with
/// firmlog_group_ack for a pending record, with firmlog_group_seek for unclaimed ones. FIRMLOG_GAP
/// comes once, and the group goes on. FIRMLOG_TOO_LARGE for the worker's name, or while
/// FIRMLOG_MAX_UNFINISHED_RECORDS are pending or dead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_claim(
    group: *mut firmlog_group,
    worker: *const c_char,
    count: usize,
    lease_ms: u64,
    timeout_ms: i64,
    claims: *mut *mut firmlog_claims,
) -> firmlog_status {
    guard_status(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, worker, out) =
            unsafe { (handle("group", group)?, text("worker", worker)?, Out::required("claims", claims)?) };
        let claims = group.0.claim(worker, count, Duration::from_millis(lease_ms), timeout(timeout_ms)?)?;
        if claims.is_empty() {
            return Ok(FIRMLOG_END);
        }
        out.set(hand_out_claims(claims)?);
        Ok(FIRMLOG_OK)
    })
}

/// Frees claims and their bytes, and acknowledges nothing. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_claims_free(claims: *mut firmlog_claims) {
    // SAFETY: the pointer is as the header demands.
    unsafe { report::free(claims) }
}

/// Says durably that these records are finished, whoever has their lease now. `acked_count` gets how
/// many were pending or dead, and may be NULL. So may `positions`, if `count` is 0.
///
/// Errors: FIRMLOG_INVALID_ARGUMENT if one was never claimed, and then none is acknowledged;
/// FIRMLOG_TOO_LARGE for a `count` above FIRMLOG_MAX_BATCH_RECORDS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_ack(
    group: *mut firmlog_group,
    positions: *const u64,
    count: usize,
    acked_count: *mut usize,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, positions, out) = unsafe {
            (handle("group", group)?, pointers::positions(positions, count)?, Out::optional(acked_count))
        };
        group.0.ack(positions).map(|count| out.set(count))
    })
}

/// Ends the leases on these records, whoever has them, and hands them out again after `delay_ms`. One
/// that has had all its deliveries is dead at once. `nacked_count` gets how many were pending, and may
/// be NULL. The errors are those of firmlog_group_ack.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_nack(
    group: *mut firmlog_group,
    positions: *const u64,
    count: usize,
    delay_ms: u64,
    nacked_count: *mut usize,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, positions, out) = unsafe {
            (handle("group", group)?, pointers::positions(positions, count)?, Out::optional(nacked_count))
        };
        group.0.nack(positions, Duration::from_millis(delay_ms)).map(|count| out.set(count))
    })
}

/// Hands these dead records out again, each with all its deliveries. `requeued_count` gets how many
/// were dead, and may be NULL. The errors are those of firmlog_group_ack.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_requeue(
    group: *mut firmlog_group,
    positions: *const u64,
    count: usize,
    requeued_count: *mut usize,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, positions, out) = unsafe {
            (handle("group", group)?, pointers::positions(positions, count)?, Out::optional(requeued_count))
        };
        group.0.requeue(positions).map(|count| out.set(count))
    })
}

/// Makes `worker`'s leases on these records end `lease_ms` from now. `kept_count` gets how many it
/// still has; the others were acknowledged, or went to another worker. Unless NULL, `kept` has room
/// for `count` positions and gets those that it has. It may be `positions` itself.
///
/// Errors: FIRMLOG_TOO_LARGE for the worker's name, or a `count` above FIRMLOG_MAX_BATCH_RECORDS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_extend(
    group: *mut firmlog_group,
    worker: *const c_char,
    positions: *const u64,
    count: usize,
    lease_ms: u64,
    kept: *mut u64,
    kept_count: *mut usize,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, worker, positions, out) = unsafe {
            let (group, worker) = (handle("group", group)?, text("worker", worker)?);
            (group, worker, pointers::positions(positions, count)?, Out::required("kept_count", kept_count)?)
        };
        let renewed = group.0.extend(worker, positions, Duration::from_millis(lease_ms))?;
        if !kept.is_null() {
            // SAFETY: `renewed` is our own, and a selection of the `count` positions that `kept` has room for.
            unsafe { kept.copy_from_nonoverlapping(renewed.as_ptr(), renewed.len()) };
        }
        out.set(renewed.len());
        Ok(())
    })
}

/// The records that are claimed, and neither acknowledged nor dead. The list and all it points to are
/// valid until firmlog_pending_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_pending(
    group: *mut firmlog_group,
    pending: *mut *mut firmlog_pending,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, out) = unsafe { (handle("group", group)?, Out::required("pending", pending)?) };
        hand_out_pending(&group.0.pending()?).map(|pending| out.set(pending))
    })
}

/// Like firmlog_group_pending, for the records that have had all their deliveries. They stay until
/// firmlog_group_ack discards them or firmlog_group_requeue revives them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_dead(
    group: *mut firmlog_group,
    dead: *mut *mut firmlog_pending,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, out) = unsafe { (handle("group", group)?, Out::required("dead", dead)?) };
        hand_out_pending(&group.0.dead()?).map(|dead| out.set(dead))
    })
}

/// Resets and gives a descriptor for an event loop. It becomes readable once a claim may find a record
/// or an error, which can be at once. Then claim with a timeout of 0, and call this again after each
/// FIRMLOG_END. The descriptor is the same each time, and belongs to the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_watch(group: *mut firmlog_group, fd: *mut c_int) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, out) = unsafe { (handle("group", group)?, Out::required("fd", fd)?) };
        let mut watch = group.1.lock().unwrap_or_else(PoisonError::into_inner);
        let watch = match &mut *watch {
            Some(watch) => watch,
            none => none.insert(group.0.watch()?),
        };
        watch.arm().map(|fd| out.set(fd.as_raw_fd()))
    })
}

/// Frees a list of pending records. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_pending_free(pending: *mut firmlog_pending) {
    // SAFETY: the pointer is as the header demands.
    unsafe { report::free(pending) }
}

/// Hands records out from `position` on, and forgets all that are pending or dead.
///
/// Errors: FIRMLOG_TRIMMED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_seek(group: *mut firmlog_group, position: u64) -> firmlog_status {
    // SAFETY: the pointer is as the header demands.
    guard(|| unsafe { handle("group", group) }?.0.seek(position))
}

/// How far behind the group is. Pending and dead records count as unfinished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_lag(
    group: *mut firmlog_group,
    lag: *mut firmlog_lag,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (group, out) =
            unsafe { (handle("group", group)?, SizedOut::new(lag)?.ok_or_else(|| null("lag"))?) };
        group.0.lag().map(|lag| out.set(&lag.into()))
    })
}

/// Removes the group and its hold from the log. The handle still needs firmlog_group_close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_delete(group: *mut firmlog_group) -> firmlog_status {
    // SAFETY: the pointer is as the header demands.
    guard(|| unsafe { handle("group", group) }?.0.delete())
}

/// Frees the handle, before or after its log is closed. Leases run on. No call on it may be under way;
/// firmlog_shutdown ends a claim that waits. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_group_close(group: *mut firmlog_group) {
    // SAFETY: the pointer is as the header demands.
    unsafe { free(group) }
}
