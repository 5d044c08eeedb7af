//! Keys on records.

use firmlog::{Batch, Chunk, ConsumerOptions, Error, Mode, ReadOptions, limits};
use firmlog_tests::{PATIENCE, assert_fails, each_backend};

#[test]
fn every_way_of_reading_gives_the_keys_and_tells_an_empty_one_from_none() {
    each_backend(|site| {
        let longest = vec![7; limits::KEY_BYTES];
        let keys = [Some(&b"ada"[..]), None, Some(b""), Some(&longest), Some(b"ada")];
        let writer = site.writer();
        for key in keys {
            writer.submit_batch(Batch::new(&["alone"]).keys(&[key])).unwrap();
        }
        writer.append_batch(Batch::new(&["", "b", "", "d", "e"]).keys(&keys)).unwrap();
        for (name, log) in [("writer", &writer), ("other", &site.open(Mode::Read))] {
            let (mut reader, mut chunk) = (log.read(None).unwrap(), Chunk::new(0));
            log.read(None).unwrap().read_chunk(&mut chunk, 10, usize::MAX).unwrap();
            let group = log.group(name, ConsumerOptions::new()).unwrap();
            let claims = group.claim("worker", 10, PATIENCE, None).unwrap();
            for (at, &key) in keys.iter().cycle().take(10).enumerate() {
                let record = log.get(at as u64).unwrap();
                assert_eq!((record.key.as_deref(), record.ends_batch), (key, !(5..9).contains(&at)));
                assert_eq!(reader.next_record().unwrap(), Some(record.as_record()));
                assert_eq!(chunk.split_front(1, 1).unwrap().get(0), Some(record.as_record()));
                assert_eq!((&claims[at].key, claims[at].ends_batch), (&record.key, record.ends_batch));
            }
        }
        let consumer = writer.consumer("empty", ConsumerOptions::new()).unwrap();
        consumer.commit(3).unwrap();
        let mut reader = consumer.read_with(&ReadOptions::new().key("")).unwrap();
        assert_eq!(reader.next_record().unwrap().unwrap().position, 7);
        assert_eq!((reader.next_record().unwrap().is_none(), reader.position()), (true, 10));
    });
}

#[test]
fn bad_keys_are_refused_and_nothing_is_written() {
    each_backend(|site| {
        let (log, too_long) = (site.writer(), vec![0; limits::KEY_BYTES + 1]);
        let append = |keys: &[Option<&[u8]>]| log.append_batch(Batch::new(&["a", "b"]).keys(keys));
        assert!(assert_fails!(append(&[None, Some(&too_long)]), Error::TooLarge { .. }).contains("key"));
        for keys in [&[][..], &[None], &[None; 3]] {
            assert!(assert_fails!(append(keys), Error::InvalidArgument(_)).contains("keys for 2 records"));
        }
        let count = limits::BATCH_BYTES / limits::KEY_BYTES + 1;
        let (records, keys) = (vec![""; count], vec![Some(&too_long[1..]); count]);
        assert_fails!(log.append_batch(Batch::new(&records).keys(&keys)), Error::TooLarge { .. });
        assert_fails!(log.read_with(&ReadOptions::new().key(too_long.clone())), Error::TooLarge { .. });
        assert_eq!(log.append(b"first").unwrap(), 0);
    });
}

#[test]
fn a_key_costs_its_own_bytes_and_one_more() {
    each_backend(|site| {
        for batch_records in [1, 100] {
            let stored_bytes = |key: Option<&[u8]>| {
                let site = site.beside(&format!("{batch_records}-{}", key.is_some()));
                let (log, records, keys) =
                    (site.writer(), vec![[0; 100]; batch_records], vec![key; batch_records]);
                for _ in 0..10_000 / batch_records {
                    // A timestamp keeps lone records from sharing frames, which would depend on timing.
                    let times = vec![1; batch_records];
                    log.submit_batch(
                        Batch::new(&records).keys(&keys).timestamps(&times).expect_mark("m", None),
                    )
                    .unwrap();
                }
                drop(log);
                site.path.join(format!("{:020}.flog", 0)).metadata().unwrap().len()
            };
            let added_bytes = stored_bytes(Some(b"sixteen bytes ok")) - stored_bytes(None);
            // A file ends on a block, and a longer one has a few more index entries.
            assert!(added_bytes <= 10_000 * 17 + 8192, "{added_bytes} bytes in batches of {batch_records}");
        }
    });
}
