//! A tour of the Rust interface as released in 0.1. `tour` takes an empty folder.

use std::ops::ControlFlow::Continue;
use std::path::Path;
use std::time::Duration;

use firmlog::{
    Archive, Batch, Check, Clock, ConsumerOptions, Error, Io, LimitedBy, Log, MaxLag, Mode, NO_TIMESTAMP,
    Options, Reader, RestoreTo, Result, Retention, Trim,
};

const HOUR: Duration = Duration::from_secs(3600);
const NOON_NS: i64 = 1_772_366_400_000_000_000;

pub fn tour(folder: &Path) -> Result<()> {
    let options = Options::new().io(Io::Auto).segment_bytes(1 << 20).segment_age(HOUR);
    let log = options.connector(firmlog_archive::connect).open(folder.join("log"))?;
    appending(&log)?;
    reading(&Options::new().mode(Mode::Read).open(folder.join("log"))?)?;
    consuming(&log)?;
    trimming(&log)?;
    let archive = archiving(&log, folder)?;
    inspecting(&log)?;
    failing(&log, &archive, folder)?;
    log.close()?;
    assert!(matches!(log.next_position(), Err(Error::Closed)));
    Ok(())
}

fn text(mut reader: Reader) -> Result<String> {
    let mut text = String::new();
    while let Some(record) = reader.next_record()? {
        text += &String::from_utf8_lossy(record.data);
    }
    Ok(text)
}

fn appending(log: &Log) -> Result<()> {
    assert_eq!(log.append(b"a")?, 0);
    let marked = Batch::new(&["b", "c"]).timestamps(&[NOON_NS, NO_TIMESTAMP]).mark("orders", 812);
    assert_eq!(log.append_batch(marked)?, 1..3);
    assert!(matches!(log.append_batch(marked), Err(Error::Conflict { stored: Some(812), .. })));
    assert_eq!((log.mark("orders")?, log.mark("other")?), (Some(812), None));
    log.append_batch(Batch::new(&["d"]).expect_mark("orders", Some(812)).expect_position(3))?;
    log.wait(log.submit(b"e")?, Some(HOUR))?;
    assert_eq!(log.submit_batch(Batch::new(&["f", "g", "h", "i", "j"]))?, 5..10);
    log.sync()
}

fn reading(log: &Log) -> Result<()> {
    assert_eq!((log.earliest_position()?, log.next_position()?), (0, 10));
    assert_eq!(text(log.read(None)?)?, "abcdefghij");
    assert_eq!(text(log.read(Some(1))?.until(3))?, "bc");
    let mut reader = log.read(Some(1))?;
    let record = reader.next_record()?.unwrap();
    assert_eq!((record.position, record.timestamp_ns), (1, Some(NOON_NS)));
    assert!(log.position_at(record.arrival_ns, Clock::Arrival)? <= 1);
    assert!(reader.wait(None)? && reader.position() == 2);
    Ok(())
}

fn consuming(log: &Log) -> Result<()> {
    let billing = log.consumer("billing", ConsumerOptions::new().hold(true))?;
    billing.commit(4)?;
    assert_eq!(text(billing.read()?)?, "efghij");
    billing.seek(2)?;
    assert_eq!((billing.name(), billing.position()?, billing.hold()?), ("billing", 2, true));
    let lag = billing.lag()?;
    assert_eq!((lag.records, lag.bytes, lag.lost_records, lag.until_loss), (8, 8, 0, None));

    let mailers = log.group("mailers", ConsumerOptions::new().start(7))?;
    let claims = mailers.claim("worker", 2, HOUR, Some(Duration::ZERO))?;
    assert_eq!((claims.len(), &claims[1].data[..], claims[1].deliveries), (2, &b"i"[..], 1));
    assert_eq!(mailers.ack(&[7])?, 1);
    assert_eq!(mailers.extend("worker", &[7, 8], HOUR)?, [8]);
    assert_eq!((mailers.pending()?[0].position, mailers.lag()?.records), (8, 2));
    mailers.delete()
}

fn trimming(log: &Log) -> Result<()> {
    let report = log.trim(Trim::new().before(3).exact(true))?;
    assert_eq!((report.earliest_position, report.removed_records), (2, 2));
    assert_eq!(report.limited_by, Some(LimitedBy::Consumer("billing".into())));
    log.delete_consumer("billing")?;
    let mut policy = Retention::new(None);
    (policy.max_records, policy.exact) = (Some(6), true);
    log.set_retention(policy)?;
    assert_eq!(log.apply_retention(false)?.earliest_position, 4);
    log.clear_retention()?;
    assert!(matches!(log.read(Some(1)), Err(Error::Trimmed { position: 1, earliest_position: 4, .. })));
    Ok(())
}

fn archiving(log: &Log, folder: &Path) -> Result<Archive> {
    let url = folder.join("vault").display().to_string();
    log.set_archive(Some(&url))?;
    assert_eq!(log.archive()?, 10);
    log.start_archiver(HOUR)?;
    log.wait_archived(log.append(b"k")?, Some(HOUR))?;
    assert_eq!(log.archived_position()?, 11);
    assert_eq!(log.trim(Trim::new().max_records(5).exact(true))?.earliest_position, 6);
    assert_eq!(text(log.read_archived(Some(4))?)?, "efghijk");
    assert!(log.verify_archive(|_| Continue(()))?.ok());

    let archive = Archive::open(&url, firmlog_archive::connect)?;
    assert_eq!(archive.verify(|_| Continue(()))?.next_position, 11);
    assert_eq!(archive.prune(HOUR, false)?.removed_objects, 0);
    let report = archive.restore(folder.join("drill"), RestoreTo::Before(10))?;
    assert_eq!((report.origin_id, report.earliest_position, report.next_position), (log.id(), 4, 10));
    assert_eq!(text(Log::open(folder.join("drill"))?.read(None)?)?, "efghij");
    Ok(archive)
}

fn inspecting(log: &Log) -> Result<()> {
    let report = log.scrub()?;
    assert!(report.ok() && report.damaged.is_empty());
    assert!(matches!(log.accept_loss(6..11, true), Err(Error::InvalidArgument(_))));
    assert!(log.repair_from_archive(false, |_| Continue(()))?.healed.is_empty());
    let status = log.status()?;
    assert_eq!((status.id, status.earliest_position, status.next_position), (log.id(), 6, 11));
    assert_eq!(status.marks, [("orders".to_owned(), 812)]);
    assert!(status.problems(Check::new().max_lag(MaxLag::Age(HOUR))).is_empty());
    assert_eq!(status.archive.unwrap().archived_position, 11);
    Ok(())
}

fn failing(log: &Log, archive: &Archive, folder: &Path) -> Result<()> {
    assert!(matches!(Log::open(folder.join("log")), Err(Error::Locked { .. })));
    assert!(matches!(Options::new().create(false).open(folder.join("missing")), Err(Error::NotFound { .. })));
    assert!(matches!(archive.restore(folder.join("drill"), RestoreTo::End), Err(Error::Exists { .. })));
    let gone = log.consumer("billing", ConsumerOptions::new().create(false));
    assert!(matches!(gone, Err(Error::NoConsumer { .. })));
    assert!(matches!(log.read(Some(12)), Err(Error::InvalidArgument(_))));
    assert!(matches!(log.append(&vec![0; (64 << 20) + 1]), Err(Error::TooLarge { .. })));
    let heir = archive.restore(folder.join("heir"), RestoreTo::TakeOver)?;
    let fenced = log.append(b"l").and_then(|position| log.wait_archived(position, Some(HOUR)));
    assert!(matches!(fenced, Err(Error::Fenced { by, .. }) if by == heir.id));
    Ok(())
}
