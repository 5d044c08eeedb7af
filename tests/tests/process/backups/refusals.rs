//! A backup that cannot be made says why, and leaves nothing.

use std::fs;
use std::ops::ControlFlow;

use firmlog::{Batch, ConsumerOptions, Error, Mode};
use firmlog_tests::{assert_fails, each_backend, fill};

use super::{assert_sound, flip_bit, long_log, neighbours, segment};

#[test]
fn it_goes_neither_onto_a_log_nor_into_this_one_or_an_archive() {
    each_backend(|site| {
        let beside = |name| site.beside(name).path;
        let log = site.options().connector(firmlog_archive::connect).open(&site.path).unwrap();
        log.set_archive(beside("vault").to_str()).unwrap();
        fill(&log, 1, 3, 10);
        log.backup(beside("copy")).unwrap();
        fill(&log, 1, 3, 10);
        std::os::unix::fs::symlink(&site.path, beside("link")).unwrap();

        assert_fails!(log.backup(beside("copy")), Error::Exists { .. });
        let refusals = [
            (beside("log"), "the log's own folder"),
            (beside("link/consumers/deep/copy"), "the log's own folder"),
            (beside("vault"), "the log's archive"),
            (beside("copy/../vault/copy"), "the log's archive"),
            (beside("log/.."), "lies inside that folder"),
            ("s3://bucket/copy".into(), "local folder"),
            ("".into(), "empty"),
        ];
        for (path, words) in refusals {
            let refusal = assert_fails!(log.backup(&path), Error::InvalidArgument(_));
            assert!(refusal.contains(words), "{path:?}: {refusal}");
        }
        let copy = assert_sound(&site.beside("copy"), 0..3);
        assert!(
            assert_fails!(copy.backup(beside("vault")), Error::InvalidArgument(_)).contains("an archive")
        );
        assert_fails!(log.backup(beside("copy/firmlog.live/copy")), Error::Io { .. });
        assert_eq!(neighbours(site), ["copy", "link", "log", "vault"]);
        assert_eq!(fs::read_dir(beside("log/consumers")).unwrap().count(), 0);
    });
}

#[test]
fn damage_to_records_bookmarks_or_ids_is_named() {
    each_backend(|site| {
        let log = site.options().segment_bytes(64 << 10).tiny_id_list().open(&site.path).unwrap();
        for id in 0..2000u64 {
            log.submit_batch(Batch::new(&[[7; 100]]).id(&id.to_le_bytes())).unwrap();
        }
        log.consumer("billing", ConsumerOptions::new()).unwrap();
        log.group("auditors", ConsumerOptions::new()).unwrap();
        log.close().unwrap();
        let table =
            site.files().into_iter().find(|file| file.to_str().unwrap().contains("firmlog.ids.")).unwrap();
        let last_page = table.metadata().unwrap().len() as usize - 4096;
        let harms = [
            (segment(site, site.segment_starts()[1]), vec![50_000]),
            (site.path.join("consumers/billing.consumer"), vec![40, 4096 + 40]),
            (table, vec![last_page + 25]),
        ];
        for (file, offsets) in harms {
            offsets.iter().for_each(|&offset| flip_bit(&file, offset));
            let backup = site.open(Mode::Read).backup(site.beside("copy").path);
            assert_fails!(backup, Error::Corrupt { path, .. } if *path == file);
            assert_eq!(neighbours(site), ["log"]);
            offsets.iter().for_each(|&offset| flip_bit(&file, offset));
        }
    });
}

#[test]
fn an_interrupt_a_close_or_a_second_backup_leaves_nothing_half_made() {
    each_backend(|site| {
        let (log, copy) = (long_log(site), site.beside("copy"));
        let stopped = log.backup_with(&copy.path, |done| {
            if done.bytes == 0 {
                return ControlFlow::Continue(());
            }
            assert_fails!(log.backup(&copy.path), Error::Locked { .. });
            ControlFlow::Break(())
        });
        assert_fails!(stopped, Error::Interrupted);
        assert_eq!(neighbours(site), ["log"]);

        fs::create_dir(&copy.path).unwrap();
        let closed = log.backup_with(&copy.path, |done| {
            if done.bytes > 0 {
                log.close().unwrap();
            }
            ControlFlow::Continue(())
        });
        assert_fails!(closed, Error::Closed);
        assert_eq!(copy.files().len(), 0);
        site.open(Mode::Read).backup(&copy.path).unwrap();
        assert_sound(&copy, 0..1200);
    });
}
