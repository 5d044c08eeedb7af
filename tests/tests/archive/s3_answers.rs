//! What the S3 store makes of a server's less common answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use firmlog::{Error, Io, RestoreTo};
use firmlog_tests::{S3Server, Site, assert_fails, scratch};

use crate::mock::{self, answer, s3_error};
use crate::place::{Place, assert_history, fold_tens, quietly};
use crate::stores::{connect, names, wait};

fn conflict() -> String {
    s3_error(409, "ConditionalRequestConflict", "")
}

#[test]
fn a_put_that_meets_409_is_sent_again_and_only_412_means_taken() {
    for (last, is_new) in
        [(answer(200, "etag: \"1\"\r\n", ""), true), (s3_error(412, "PreconditionFailed", ""), false)]
    {
        let mut answers = [conflict(), conflict(), last].into_iter();
        let store = connect(&mock::bucket(move |_| answers.next().unwrap()));
        assert_eq!(wait(store.create("name", vec![1])).unwrap(), is_new);
    }
}

#[test]
fn every_call_tries_again_after_409() {
    let Some(server) = S3Server::or_skip() else { return };
    let mut attempts = HashMap::new();
    let place = mock::in_front_of(&Place::on(&server, "logs/a"), move |request| {
        let attempt = attempts.entry(request.to_owned()).or_insert(0);
        *attempt += 1;
        (*attempt % 2 == 1).then(conflict)
    });
    let store = connect(&place);
    assert!(wait(store.create("name", vec![1])).unwrap());
    assert!(!wait(store.create("name", vec![2])).unwrap());
    assert_eq!(wait(store.get("name", 10)).unwrap(), Some(vec![1]));
    assert_eq!(names(&*store), ["name"]);
    wait(store.delete(vec!["name".into()])).unwrap();
    assert_eq!(names(&*store), [""; 0]);
}

#[test]
fn a_prune_whose_notice_meets_409_deletes_nothing_without_it() {
    let Some(server) = S3Server::or_skip() else { return };
    let (folder, refusing) = (scratch(), Arc::new(AtomicBool::new(true)));
    let site = Site { path: folder.path().join("log"), io: Io::Auto };
    let (refuses, mut is_first_try) = (refusing.clone(), true);
    let place = mock::in_front_of(&Place::on(&server, "logs/a"), move |request| {
        let is_notice = request.starts_with("PUT") && request.contains(".pruned");
        (is_notice && (refuses.load(Ordering::SeqCst) || std::mem::take(&mut is_first_try))).then(conflict)
    });
    fold_tens(&place.writer(&site), 3);

    let failure = assert_fails!(place.archive().prune(Duration::ZERO, false), Error::Archive { .. });
    assert!(failure.contains("409") && failure.contains("try again"), "{failure}");
    assert_history(&place.restored(&site, RestoreTo::End), 0..30);

    refusing.store(false, Ordering::SeqCst);
    assert_eq!(place.archive().prune(Duration::ZERO, false).unwrap().earliest_position, 20);
    assert!(place.archive().verify(quietly).unwrap().ok());
    assert_eq!(place.restored(&site, RestoreTo::End).earliest_position().unwrap(), 20);
}

#[test]
fn an_object_in_glacier_is_named_with_the_way_to_get_it_back() {
    let place = mock::bucket(|_| s3_error(403, "InvalidObjectState", "<StorageClass>GLACIER</StorageClass>"));
    let failure = wait(connect(&place).get("7.fold", 10)).unwrap_err().to_string();
    for words in ["7.fold", "Glacier", "restore-object", "lifecycle"] {
        assert!(failure.contains(words), "{failure}");
    }
}

#[test]
fn a_bucket_in_another_region_is_told_which_region_to_set() {
    for refusal in [
        answer(301, "x-amz-bucket-region: eu-west-1\r\n", "<Error><Code>PermanentRedirect</Code></Error>"),
        s3_error(400, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>"),
    ] {
        let store = connect(&mock::bucket(move |_| refusal.clone()));
        for failure in [
            wait(store.list()).unwrap_err(),
            wait(store.get("name", 10)).unwrap_err(),
            wait(store.create("name", vec![1])).unwrap_err(),
            wait(store.delete(vec!["name".into()])).unwrap_err(),
        ] {
            assert!(failure.to_string().contains("set AWS_REGION=eu-west-1"), "{failure}");
        }
    }
    for refusal in [answer(301, "", ""), s3_error(400, "IllegalLocationConstraintException", "")] {
        let failure = wait(connect(&mock::bucket(move |_| refusal.clone())).list()).unwrap_err().to_string();
        assert!(failure.contains("another region") && failure.contains("AWS_REGION"), "{failure}");
    }
}

#[test]
fn a_listing_goes_on_through_every_page() {
    let place = mock::bucket(|request| {
        let (key, more) = match request.contains("continuation-token=more") {
            false => ("a/first", "<NextContinuationToken>more</NextContinuationToken>"),
            true => ("a/second", ""),
        };
        let object =
            format!("<Key>{key}</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified>");
        answer(200, "", &format!("<ListBucketResult><Contents>{object}</Contents>{more}</ListBucketResult>"))
    });
    assert_eq!(names(&*connect(&place)), ["first", "second"]);
}

#[test]
fn a_denied_delete_names_the_permission_that_a_prune_needs() {
    // S3 can deny the whole request, or answer 200 and deny each key in it.
    let denied_key = "<Error><Key>a/name</Key><Code>AccessDenied</Code><Message>No.</Message></Error>";
    for refusal in [
        s3_error(403, "AccessDenied", ""),
        answer(200, "", &format!("<DeleteResult>{denied_key}</DeleteResult>")),
    ] {
        let store = connect(&mock::bucket(move |_| refusal.clone()));
        let failure = wait(store.delete(vec!["name".into()])).unwrap_err().to_string();
        assert!(failure.contains("s3:DeleteObject") && failure.contains("prune again"), "{failure}");
    }
}
