//! Restores that leave out older records.

use std::fs;

use firmlog::{Batch, ConsumerOptions, Error, Moment, Restore, RestoreTo, Trim};
use firmlog_tests::{assert_fails, assert_holds, fill, now_ns, read_all};

use crate::meddling::meddling;
use crate::place::{assert_history, everywhere, fold_tens, on_directory, quietly};

#[test]
fn a_restore_starts_at_any_position_or_instant_and_needs_no_earlier_object() {
    on_directory(|site, place| {
        let log = place.writer(site);
        log.append_batch(Batch::<&[u8]>::new(&[]).mark("orders", 7)).unwrap();
        fold_tens(&log, 4);
        let (records, all) = (read_all(&log), Restore::new(RestoreTo::End));
        fs::write(place.object(1), "damaged").unwrap();
        for start in [20, 25, 39, 40] {
            let (restored, _) = place.rehearsed_and_restored(site, all.start(start));
            assert!(read_all(&restored) == records[start as usize..]);
            assert_eq!(
                (restored.earliest_position().unwrap(), restored.mark("orders").unwrap()),
                (start, Some(7))
            );
            assert_eq!(restored.status().unwrap().record_bytes, Some(100 * (40 - start)));
        }
        for (since_ns, start) in
            [(records[25].arrival_ns, 20), (records[25].arrival_ns + 1, 30), (now_ns(), 40)]
        {
            assert_holds(&place.rehearsed_and_restored(site, all.since(Moment::At(since_ns))).0, start..40);
        }
        for to in [RestoreTo::Before(35), RestoreTo::Until(records[25].arrival_ns)] {
            assert_holds(&place.rehearsed_and_restored(site, Restore::new(to).start(22)).0, 22..30);
        }
        let path = site.beside("refused").path;
        assert_fails!(place.archive().restore_as(&path, all.start(5), quietly), Error::Corrupt { .. });
    });
}

#[test]
fn a_start_that_the_archive_cannot_give_is_refused_also_in_a_dry_run() {
    on_directory(|site, place| {
        let (log, before_ns, path) = (place.writer(site), now_ns(), site.beside("refused").path);
        fold_tens(&log, 2);
        place.archive().prune(std::time::Duration::ZERO, false).unwrap();
        let (take_over, names) = (Restore::new(RestoreTo::TakeOver), place.names());
        for (request, words) in [
            (take_over.start(9), "starts later than that, at position 10"),
            (take_over.since(Moment::At(before_ns)), "starts later than that, at position 10"),
            (take_over.start(21), "ends at position 20"),
            (take_over.start(12).retained(true), "at most one"),
            (Restore::new(RestoreTo::Before(15)).start(12), "would end at position 10"),
        ] {
            for request in [request, request.dry_run(true)] {
                let refusal = place.archive().restore_as(&path, request, quietly).unwrap_err().to_string();
                assert!(refusal.contains(words), "{refusal}");
            }
        }
        assert!(!path.exists() && place.names() == names);
    });
}

#[test]
fn a_take_over_of_the_retained_records_reads_the_others_from_the_archive() {
    everywhere(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 3);
        let follower = log.consumer("follower", ConsumerOptions::new().start(15)).unwrap();
        log.trim(Trim::new().before(15).exact(true)).unwrap();
        log.archive().unwrap();
        // The archive learns of this trim, and not of the commit before it.
        follower.commit(25).unwrap();
        log.trim(Trim::new().before(25).exact(true)).unwrap();
        fill(&log, 1, 10, 100);
        log.wait_archived(39, None).unwrap();

        let (heir, report) =
            place.rehearsed_and_restored(site, Restore::new(RestoreTo::TakeOver).retained(true));
        assert_eq!((report.retained_position, report.left_behind.len()), (15, 0));
        assert_holds(&heir, 15..40);
        fold_tens(&heir, 1);
        assert_history(&heir, 0..50);
        assert!(heir.verify_archive(quietly).unwrap().ok());
    });
}

#[test]
fn a_hold_moves_the_start_back_even_if_it_comes_just_before_the_fence() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 4);
        let idle = log.consumer("idle", ConsumerOptions::new().start(3)).unwrap();
        let audit = log.consumer("audit", ConsumerOptions::new().start(25).hold(true)).unwrap();
        log.archive().unwrap();
        let (_, report) =
            place.rehearsed_and_restored(site, Restore::new(RestoreTo::End).start(35).consumers(true));
        assert_eq!((report.earliest_position, report.held_by.as_deref()), (25, Some("audit")));
        assert_eq!(report.left_behind, [idle.name()]);

        let late = meddling(place, move |_, put| {
            audit.seek(12).and_then(|()| log.archive()).unwrap();
            put()
        });
        let (archive, heir) = (firmlog::Archive::open(&place.url, late).unwrap(), site.beside("heir"));
        archive.restore_as(&heir.path, Restore::new(RestoreTo::TakeOver).start(35), quietly).unwrap();
        let heir = heir.writer();
        assert_holds(&heir, 12..40);
        assert!(heir.scrub().unwrap().ok());
        assert_fails!(heir.consumer("idle", ConsumerOptions::new()).unwrap().read(), Error::Trimmed { .. });
    });
}
