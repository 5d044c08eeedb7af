//! The copy has all that the log has.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use firmlog::{Batch, Check, Compression, ConsumerOptions, Error, Log, Mode, Retention, Trim};
use firmlog_tests::{Site, assert_fails, each_backend, fill, payload, role};

use super::{assert_sound, flip_bit, long_log, segment};
use crate::permissions::{STRANGER, each_backend_as_root};
use crate::read_only_users::become_stranger;

const HOUR: Duration = Duration::from_secs(3600);

/// Every field of every record, and every gap.
fn records(log: &Log) -> Vec<String> {
    let mut reader = log.read(None).unwrap();
    let next = || match reader.next_record() {
        Err(Error::Gap { positions }) => Some(format!("gap {positions:?}")),
        record => record.unwrap().map(|record| {
            let fields = (record.arrival_ns, record.timestamp_ns, record.key, record.ends_batch);
            format!("{} {fields:?} {}", record.position, crc32c::crc32c(record.data))
        }),
    };
    std::iter::from_fn(next).collect()
}

fn back_up(log: &Log, copy: &Site) -> Log {
    log.backup(&copy.path).unwrap();
    let copy = copy.writer();
    assert_eq!(records(&copy), records(log));
    assert!(copy.scrub().unwrap().ok());
    copy
}

#[test]
fn records_marks_ids_and_settings_are_the_originals() {
    each_backend(|site| {
        let options = site.options().segment_bytes(64 << 10).segment_age(HOUR).id_window(2 * HOUR);
        let log = options.compression(Compression::Zstd).tiny_id_list().open(&site.path).unwrap();
        for number in 0..900u64 {
            let (id, times) = (number.to_le_bytes(), [number as i64, -5]);
            let (data, keys) = ([payload(number, 90), vec![7; 200]], [Some(&id[..]), None]);
            log.submit_batch(
                Batch::new(&data).id(&id).keys(&keys).timestamps(&times).mark("feed", number + 1),
            )
            .unwrap();
        }
        log.append_batch(Batch::<&[u8]>::new(&[]).mark("gone", 1)).unwrap();
        log.append_batch(Batch::<&[u8]>::new(&[]).mark("alone", 7)).unwrap();
        log.delete_mark("gone").unwrap();
        log.compress().unwrap();
        log.trim(Trim::new().before(1001).exact(true)).unwrap();

        let copy = back_up(&log, &site.beside("copy"));
        let describe = |log: &Log| {
            let status = log.status().unwrap();
            let settings = (status.segment_bytes, status.segment_age, status.id_window, status.compression);
            (settings, status.marks, status.record_bytes, status.oldest_arrival_ns, status.newest_arrival_ns)
        };
        assert_eq!(describe(&copy), describe(&log));
        for number in 0..900u64 {
            let retry = Batch::new(&["again"]);
            assert_eq!(
                copy.append_batch(retry.id(&number.to_le_bytes())).unwrap(),
                2 * number..2 * number + 2
            );
        }
        assert_eq!(copy.append_batch(Batch::new(&["new"]).id(b"new")).unwrap(), 1800..1801);
    });
}

#[test]
fn consumers_and_groups_go_on_where_they_were() {
    each_backend(|site| {
        let log = site.writer();
        let keys = [b"a", b"b", b"c", b"d", b"a", b"e", b"f"].map(|key| Some(&key[..]));
        log.append_batch(Batch::new(&["job"; 7]).keys(&keys)).unwrap();
        log.consumer("billing", ConsumerOptions::new().hold(true)).unwrap().commit(2).unwrap();
        let options = ConsumerOptions::new().hold(true).ordered(true).max_deliveries(2);
        let group = log.group("mailers", options).unwrap();
        let claim = |group: &firmlog::Group, count| -> Vec<u64> {
            let claims = group.claim("worker", count, HOUR, Some(Duration::ZERO)).unwrap();
            claims.iter().map(|claim| claim.position).collect()
        };
        assert_eq!(claim(&group, 5), [0, 1, 2, 3, 5]);
        group.ack(&[1]).unwrap();
        group.nack(&[2], Duration::ZERO).unwrap();
        assert_eq!(claim(&group, 1), [2]);
        group.nack(&[2], Duration::ZERO).unwrap();

        let copy = back_up(&log, &site.beside("copy"));
        let describe = |log: &Log| {
            let mut consumers = log.status().unwrap().consumers;
            consumers.iter_mut().flat_map(|consumer| &mut consumer.lag).for_each(|lag| lag.age = HOUR);
            let group = log.group("mailers", ConsumerOptions::new()).unwrap();
            (format!("{consumers:?}"), group.pending().unwrap(), group.dead().unwrap())
        };
        assert_eq!(describe(&copy), describe(&log));
        let group = copy.group("mailers", ConsumerOptions::new()).unwrap();
        assert_eq!((group.dead().unwrap().len(), claim(&group, 9)), (1, vec![6]));
        group.ack(&[0]).unwrap();
        assert_eq!(claim(&group, 9), [4]);
    });
}

#[test]
fn a_group_with_more_pending_records_than_its_first_file_takes_is_whole() {
    let folder = firmlog_tests::scratch();
    let (log, path) = (Log::open(folder.path().join("log")).unwrap(), folder.path().join("copy"));
    log.append_batch(Batch::new(&vec!["job"; 30_000])).unwrap();
    let group = log.group("mailers", ConsumerOptions::new()).unwrap();
    assert_eq!(group.claim("worker", 30_000, HOUR, None).unwrap().len(), 30_000);
    log.backup(&path).unwrap();
    let copied = Log::open(&path).unwrap();
    let copy = copied.group("mailers", ConsumerOptions::new()).unwrap();
    assert!(copy.pending().unwrap() == group.pending().unwrap());
    assert_eq!(copy.ack(&Vec::from_iter(0..30_000)).unwrap(), 30_000);
    assert!(copied.scrub().unwrap().ok());
}

#[test]
fn gaps_at_the_start_in_the_middle_and_at_the_end_stay_gaps() {
    each_backend(|site| {
        drop(long_log(site));
        let starts = site.segment_starts();
        fs::remove_file(segment(site, 0)).unwrap();
        flip_bit(&segment(site, starts[3]), 50_000);
        fs::remove_file(segment(site, starts[starts.len() - 1])).unwrap();
        let log = site.open(Mode::Maintain);
        let gaps = log.accept_loss(0..1200, false).unwrap().gaps;
        assert!(gaps.len() == 3 && gaps[0].start == 0 && gaps[2].end == 1200, "{gaps:?}");

        let copy = back_up(&log, &site.beside("copy"));
        let status = copy.status().unwrap();
        assert_eq!((status.gaps, status.damage), (gaps, Vec::new()));
        assert_eq!(copy.append(b"next").unwrap(), 1200);
        assert_eq!(copy.trim(Trim::new().before(1200).exact(true)).unwrap().earliest_position, 1200);
    });
}

#[test]
fn an_empty_log_keeps_its_position() {
    each_backend(|site| {
        let log = site.writer();
        assert_eq!(back_up(&log, &site.beside("new")).append(b"").unwrap(), 0);
        fill(&log, 1, 5, 10);
        log.trim(Trim::new().before(5).exact(true)).unwrap();
        assert_eq!(back_up(&log, &site.beside("trimmed")).append(b"").unwrap(), 5);
    });
}

#[test]
fn the_copy_expires_nothing_and_is_a_stranger_to_the_archive() {
    each_backend(|site| {
        let (options, copy) = (site.options().connector(firmlog_archive::connect), site.beside("copy"));
        let (log, vault) = (options.open(&site.path).unwrap(), site.beside("vault").path);
        log.set_archive(vault.to_str()).unwrap();
        fill(&log, 1, 10, 10);
        log.archive().unwrap();
        let mut policy = Retention::new(Some(HOUR));
        (policy.max_records, policy.exact) = (Some(1), true);
        log.set_retention(policy).unwrap();
        let report = log.backup(&copy.path).unwrap();
        assert!(report.retention_paused && report.id != log.id());

        let copied = options.open(&copy.path).unwrap();
        let status = copied.status().unwrap();
        assert_eq!(status.problems(Check::new()), [""; 0]);
        assert_eq!(status.origin.map(|origin| (origin.id, origin.position)), Some((log.id(), 10)));
        assert!(status.archive.is_none() && status.former_archive.is_none());
        assert!(assert_fails!(copied.apply_retention(false), Error::InvalidArgument(_)).contains("paused"));
        assert_eq!(copied.retention().unwrap(), Some(policy));
        assert_fails!(copied.set_archive(vault.to_str()), Error::Archive { .. });
        assert_sound(&copy, 0..10);
        log.wait_archived(log.append(b"more").unwrap(), None).unwrap();
    });
}

#[test]
fn a_private_log_gets_a_private_copy() {
    each_backend(|site| {
        let (log, copy) = (site.writer(), site.beside("copy"));
        fill(&log, 1, 1, 10);
        fs::set_permissions(&site.path, Permissions::from_mode(0o700)).unwrap();
        log.backup(&copy.path).unwrap();
        for path in copy.files().iter().chain([&copy.path]) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    });
}

#[test]
fn a_copy_that_gets_another_group_grants_it_nothing() {
    crate::permissions::each_backend_as_root(|site| {
        let (log, copy) = (site.writer(), site.beside("copy"));
        std::os::unix::fs::chown(&site.path, None, Some(crate::permissions::STRANGER)).unwrap();
        fs::set_permissions(&site.path, Permissions::from_mode(0o750)).unwrap();
        log.backup(&copy.path).unwrap();
        assert_eq!(copy.path.metadata().unwrap().permissions().mode() & 0o077, 0);
    });
}

#[test]
fn a_user_who_may_only_read_backs_up_a_live_log() {
    let stranger = role("stranger", |site, _| {
        become_stranger();
        assert_eq!(site.open(Mode::Read).backup(site.beside("own/copy").path).unwrap().consumers, 1);
    });
    each_backend_as_root(|site| {
        let (log, own) = (site.writer(), site.beside("own").path);
        log.append_batch(Batch::new(&[payload(0, 10)]).id(b"first")).unwrap();
        log.group("mailers", ConsumerOptions::new()).unwrap().claim("worker", 1, HOUR, None).unwrap();
        fs::create_dir(&own).unwrap();
        std::os::unix::fs::chown(&own, Some(STRANGER), None).unwrap();
        stranger.start(site).finish();
        let copy = assert_sound(&site.beside("own/copy"), 0..1);
        assert_eq!(
            (copy.position_of(b"first").unwrap(), copy.status().unwrap().consumers[0].pending),
            (Some(0), 1)
        );
    });
}
