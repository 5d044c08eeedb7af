//! Archives with compressed objects, and repairs of compressed segments.

use std::fs;
use std::ops::ControlFlow;
use std::time::Duration;

use firmlog::{Clock, Compression, Error, Log, Mode, Prune, RestoreTo};
use firmlog_tests::{Site, append_events, assert_events, assert_fails, fill, read_all};

use crate::layout::compressed::{self, blocks, is_compressed, object_blocks};
use crate::layout::{envelope, u32_at};
use crate::place::{Place, everything, flip, on_directory, quietly, segment_of};

fn writer(site: &Site, place: &Place, compression: Compression) -> Log {
    let log = place.options(site).compression(compression).open(&site.path).unwrap();
    log.set_archive(Some(&place.url)).unwrap();
    log
}

fn fold_events(log: &Log, events: u64) {
    append_events(log, events);
    log.archive().unwrap();
}

#[test]
fn a_chain_of_plain_and_compressed_objects_is_read_verified_restored_taken_over_and_pruned() {
    on_directory(|site, place| {
        fold_events(&writer(site, place, Compression::None), 2000);
        let log = writer(site, place, Compression::Zstd);
        (0..2).for_each(|_| fold_events(&log, 2000));
        let [plain, small] = [1, 2].map(|sequence| fs::read(place.object(sequence)).unwrap());
        assert!(!is_compressed(&plain) && is_compressed(&small) && small.len() < plain.len() / 6);

        let records = read_all(&log);
        log.trim(everything()).unwrap();
        assert_events(&mut log.read_archived(None).unwrap(), 0..6000);
        assert_eq!(log.position_at_archived(4321, Clock::Writer).unwrap(), 4321);
        assert!(log.verify_archive(quietly).unwrap().ok());
        assert!(read_all(&place.restored(site, RestoreTo::Before(3000))) == records[..3000]);

        let heir = place.restored(site, RestoreTo::TakeOver);
        assert!(read_all(&heir) == records);
        fold_events(&heir, 2000);
        heir.compress().unwrap();
        assert!(heir.status().unwrap().compression_ratio().unwrap() > 3.0);
        heir.trim(everything()).unwrap();
        heir.prune_archive(Prune::new(Duration::ZERO)).unwrap();
        assert!(!place.object(2).exists());
        assert_events(&mut heir.read_archived(None).unwrap(), 6000..8000);
    });
}

#[test]
fn an_object_that_would_not_shrink_is_stored_as_it_is() {
    on_directory(|site, place| {
        let log = writer(site, place, Compression::Zstd);
        fill(&log, 1, 1, 100_000);
        log.archive().unwrap();
        assert!(!is_compressed(&fs::read(place.object(1)).unwrap()));
    });
}

#[test]
fn a_damaged_block_is_healed_from_compressed_objects_and_compressed_again() {
    on_directory(|site, place| {
        let log = writer(site, place, Compression::Zstd);
        fold_events(&log, 2500);
        log.compress().unwrap();
        let (records, path) = (read_all(&log), segment_of(site, 0));
        flip(&path, blocks(&fs::read(&path).unwrap())[1].start + 100);
        let damaged = log.scrub().unwrap().damaged;
        assert_eq!(damaged.len(), 1);

        assert_eq!(log.repair_from_archive(false, quietly).unwrap().healed, damaged);
        log.compress().unwrap();
        assert!(is_compressed(&fs::read(&path).unwrap()) && log.scrub().unwrap().ok());
        assert!(read_all(&log) == records);
    });
}

#[test]
fn an_object_that_is_damaged_or_claims_a_huge_size_is_refused_with_its_positions() {
    type Edit = fn(&mut [u8]);
    let edits: [(Edit, &str); 3] = [
        (|object| *object.last_mut().unwrap() ^= 1, "fails its checksum"),
        (
            |object| {
                let (_, frames_at, _) = object_blocks(object);
                object[frames_at + envelope::HEADER_BYTES + 5] = 1;
                envelope::repair_checksum(&mut object[frames_at..]);
            },
            "claims more than the 640 MiB",
        ),
        (
            |object| {
                let (salt, frames_at, start) = object_blocks(object);
                let end = start + compressed::HEADER_BYTES + u32_at(object, start + compressed::LENGTH_AT);
                compressed::claim_a_terabyte(&mut object[start..end]);
                compressed::repair_checksum(&mut object[start..end], salt, frames_at);
            },
            "claims more than the 64 KiB",
        ),
    ];
    on_directory(|site, place| {
        let log = writer(site, place, Compression::Zstd);
        fold_events(&log, 1000);
        let good = fs::read(place.object(1)).unwrap();
        for (edit, words) in edits {
            let mut bad = good.clone();
            edit(&mut bad);
            fs::write(place.object(1), bad).unwrap();
            let restored = place.archive().restore(site.beside("restored").path, RestoreTo::End);
            let message =
                assert_fails!(restored, Error::Corrupt { positions, .. } if *positions == (0..1000));
            assert!(message.contains(words), "{message}");
        }
    });
}

#[test]
fn a_fold_goes_on_into_a_segment_that_was_compressed_after_it_began() {
    on_directory(|site, place| {
        let log = place.options(site).segment_bytes(26 << 20).open(&site.path).unwrap();
        log.set_archive(Some(&place.url)).unwrap();
        (0..27).for_each(|_| _ = log.append(&vec![7; 1 << 20]).unwrap());
        drop(log);
        let mut compressed = 0;
        let compress = |_| {
            let options = site.options().mode(Mode::Maintain).compression(Compression::Zstd);
            compressed += options.open(&site.path).unwrap().compress().unwrap();
            ControlFlow::Continue(())
        };
        assert_eq!(place.open(site, Mode::Maintain).archive_with(compress).unwrap(), 27);
        assert_eq!(compressed, 2);
    });
}
