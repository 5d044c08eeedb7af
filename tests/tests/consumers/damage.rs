//! Bookmarks and records that cannot be read.

use std::fs;

use firmlog::{Error, Mode, Trim};
use firmlog_tests::{assert_fails, each_backend, fill, payload};

use crate::{HOUR, NOW, holding, plain};

#[test]
fn a_damaged_bookmark_blocks_every_trim_until_it_is_deleted() {
    each_backend(|site| {
        let (log, other) = (site.writer(), site.beside("other"));
        other.writer().consumer("billing", plain()).unwrap();
        log.consumer("audit", plain()).unwrap();
        let path = site.path.join("consumers/billing.consumer");
        let of_other_log = fs::read(other.path.join("consumers/billing.consumer")).unwrap();
        let of_other_name = fs::read(site.path.join("consumers/audit.consumer")).unwrap();

        for bytes in [vec![], vec![0xa5; 8192], of_other_log, of_other_name] {
            fill(&log, 1, 1, 100);
            let trim = || log.trim(Trim::new().max_records(0).exact(true));
            log.consumer("billing", holding()).unwrap();
            fs::write(&path, bytes).unwrap();
            let message = assert_fails!(trim(), Error::Corrupt { path: named, .. } if *named == path);
            assert!(message.contains("deleted"), "{message}");
            assert_fails!(log.consumer("billing", plain()), Error::Corrupt { .. });
            assert_eq!((log.status().unwrap().damage, log.scrub().unwrap().ok()), (vec![message], false));
            log.delete_consumer("billing").unwrap();
            assert_eq!(trim().unwrap().removed_records, 1);
        }
    });
}

#[test]
fn one_rotten_copy_of_a_bookmark_costs_nothing_and_a_commit_or_a_scrub_mends_it() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        let (consumer, path) =
            (log.consumer("billing", holding()).unwrap(), site.path.join("consumers/billing.consumer"));
        for (copy, position) in [(0, 3), (4096, 6)] {
            consumer.commit(position).unwrap();
            let mut bytes = fs::read(&path).unwrap();
            bytes[copy + 40] ^= 1;
            fs::write(&path, bytes).unwrap();
            assert_eq!(log.trim(Trim::new().before(10).exact(true)).unwrap().earliest_position, position);
            assert!(!site.open(Mode::Read).scrub().unwrap().ok());
            match copy {
                0 => consumer.commit(position).unwrap(),
                _ => assert!(!log.scrub().unwrap().ok()),
            }
            assert!(log.scrub().unwrap().ok());
            assert_eq!(consumer.position().unwrap(), position);
        }
    });
}

#[test]
fn a_group_stops_at_damage_and_reports_it_once_as_a_gap_when_that_is_accepted() {
    each_backend(|site| {
        let log = site.writer();
        (0..6).for_each(|_| fill(&log, 1, 1, 5000));
        log.close().unwrap();
        let path = site.path.join(format!("{:020}.flog", 0));
        let mut bytes = fs::read(&path).unwrap();
        let at = bytes.windows(64).position(|window| window == &payload(2, 5000)[..64]).unwrap();
        bytes[at] ^= 1;
        fs::write(&path, bytes).unwrap();

        let log = site.open(Mode::Maintain);
        let group = log.group("workers", holding()).unwrap();
        let claim = || {
            group
                .claim("one", 9, HOUR, NOW)
                .map(|claims| Vec::from_iter(claims.iter().map(|claim| claim.position)))
        };
        assert_eq!(claim().unwrap(), [0, 1]);
        assert_fails!(claim(), Error::Corrupt { positions, .. } if *positions == (2..3));
        log.accept_loss(0..6, false).unwrap();
        assert_eq!(group.lag().unwrap().records, 6);
        assert_fails!(claim(), Error::Gap { positions } if *positions == (2..3));
        assert_eq!(claim().unwrap(), [3, 4, 5]);
    });
}

#[test]
fn status_says_that_it_cannot_read_the_bookmarks_and_shows_the_rest() {
    each_backend(|site| {
        let (log, folder) = (site.writer(), site.path.join("consumers"));
        fill(&log, 3, 1, 100);
        // Unlike a lack of permission, this stops root too.
        fs::remove_dir(&folder).unwrap();
        fs::write(&folder, "").unwrap();
        let status = log.status().unwrap();
        assert_eq!(status.next_position, 3);
        assert!(
            matches!(&status.damage[..], [line] if line.contains(folder.to_str().unwrap())),
            "{status:?}"
        );
    });
}
