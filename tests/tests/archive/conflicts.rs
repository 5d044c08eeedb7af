//! S3 answers 409 to a PUT that meets another, and a store reports that as "the name is taken".

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use firmlog::objects::Store;
use firmlog::{Archive, Error, RestoreTo};
use firmlog_tests::{assert_fails, assert_holds};

use crate::meddling::meddling;
use crate::place::{Place, fold_tens, on_directory};

/// Of every three PUTs, the first two get a conflict.
fn conflicting(
    place: &Place,
) -> impl Fn(&str, bool) -> firmlog::Result<Box<dyn Store>> + Send + Sync + 'static {
    let puts = AtomicU64::new(0);
    meddling(place, move |_, put| puts.fetch_add(1, SeqCst) % 3 == 2 && put())
}

#[test]
fn a_prune_notice_that_gets_a_conflict_is_sent_again() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 3);
        Archive::open(&place.url, conflicting(place)).unwrap().prune(Duration::ZERO, false).unwrap();
        assert_holds(&place.restored(site, RestoreTo::End), 20..30);
    });
}

#[test]
fn a_prune_whose_notice_is_always_refused_deletes_nothing() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 3);
        let archive = Archive::open(&place.url, meddling(place, |_, _| false)).unwrap();
        assert_fails!(archive.prune(Duration::ZERO, false), Error::Archive { .. });
        assert_holds(&place.restored(site, RestoreTo::End), 0..30);
    });
}

#[test]
fn a_claim_a_fold_and_a_fence_get_through_conflicts() {
    on_directory(|site, place| {
        let log = site.options().connector(conflicting(place)).open(&site.path).unwrap();
        log.set_archive(Some(&place.url)).unwrap();
        fold_tens(&log, 2);
        let (archive, new) = (Archive::open(&place.url, conflicting(place)).unwrap(), site.beside("new"));
        archive.restore(&new.path, RestoreTo::TakeOver).unwrap();
        assert_holds(&new.writer(), 0..20);
        assert_fails!(log.archive(), Error::Fenced { .. });
    });
}

#[test]
fn a_conflict_does_not_pass_for_conditional_put() {
    on_directory(|site, place| {
        let puts = AtomicU64::new(0);
        // The claim is the first PUT, and the probe the second.
        let overwriting = meddling(place, move |_, put| {
            put();
            puts.fetch_add(1, SeqCst) != 1
        });
        let log = site.options().connector(overwriting).open(&site.path).unwrap();
        assert!(
            assert_fails!(log.set_archive(Some(&place.url)), Error::Archive { .. })
                .contains("conditional PUT")
        );
    });
}
