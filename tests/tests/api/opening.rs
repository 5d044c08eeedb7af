//! Opening: modes, folders, stored settings, and what `status` reports.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::sync::Barrier;
use std::thread;

use firmlog::{Batch, Error, Mode, Trim, limits};
use firmlog_tests::{Site, assert_fails, assert_holds, block_on, each_backend, fill, read_all};

#[test]
fn only_a_writer_that_may_create_makes_a_log() {
    each_backend(|site| {
        let assert_no_log = || {
            let options = site.options();
            for options in [
                options.clone().mode(Mode::Read),
                options.clone().mode(Mode::Maintain),
                options.create(false),
            ] {
                assert_fails!(options.open(&site.path), Error::NotFound { path } if *path == site.path);
            }
        };
        assert_no_log();
        assert!(!site.path.exists());
        fs::create_dir(&site.path).unwrap();
        assert_no_log();
        assert!(site.files().is_empty());
        drop(site.writer());
        assert_holds(&site.options().create(false).open(&site.path).unwrap(), 0..0);
    });
}

#[test]
fn missing_parent_folders_are_made_whatever_their_names() {
    each_backend(|site| {
        let site = Site { path: site.path.join(OsStr::from_bytes(b"a b/\xff\n/-c/")), io: site.io };
        fill(&site.writer(), 1, 3, 16);
        assert_holds(&site.open(Mode::Read), 0..3);
    });
}

#[test]
fn a_file_in_place_of_the_folder_is_named_and_left_alone() {
    each_backend(|site| {
        fs::write(&site.path, "a diary").unwrap();
        for mode in [Mode::Append, Mode::Maintain, Mode::Read] {
            let message = assert_fails!(site.options().mode(mode).open(&site.path), _);
            assert!(message.contains(site.path.to_str().unwrap()), "{message}");
        }
        assert_eq!(fs::read(&site.path).unwrap(), b"a diary");
    });
}

#[test]
fn other_files_in_the_folder_are_left_alone() {
    let names: [&[u8]; 7] = [
        b"notes.txt",
        b"1.flog",
        b"+0000000000000000001.flog",
        b"99999999999999999999.flog",
        b"00000000000000000000.flog.bak",
        b"firmlog.control~",
        b"\xff.tmp",
    ];
    each_backend(|site| {
        fs::create_dir_all(site.path.join("lost+found")).unwrap();
        let files = names.map(|name| site.path.join(OsStr::from_bytes(name)));
        files.iter().for_each(|file| fs::write(file, "not the log's").unwrap());
        for round in 1..=2 {
            let log = site.rolling_writer();
            fill(&log, 300, 1, 1000);
            log.trim(Trim::new().max_records(1).exact(true)).unwrap();
            assert_holds(&log, round * 300 - 1..round * 300);
            assert_eq!(log.status().unwrap().damage, [""; 0]);
        }
        files.iter().for_each(|file| assert_eq!(fs::read(file).unwrap(), b"not the log's"));
        assert!(site.path.join("lost+found").is_dir());
    });
}

#[test]
fn only_mode_a_appends_and_mode_r_does_not_trim() {
    each_backend(|site| {
        fill(&site.writer(), 1, 3, 16);
        for mode in [Mode::Read, Mode::Maintain] {
            let log = site.open(mode);
            assert_fails!(log.append(b"x"), Error::InvalidArgument(_));
            assert_fails!(log.submit(b"x"), Error::InvalidArgument(_));
            assert_fails!(log.try_submit_batch(Batch::new(&["x"])), Error::InvalidArgument(_));
            assert_fails!(block_on(log.append_async(b"x")), Error::InvalidArgument(_));
        }
        let trim = Trim::new().before(1).exact(true);
        assert_fails!(site.open(Mode::Read).trim(trim), Error::InvalidArgument(_));
        assert_eq!(site.open(Mode::Maintain).trim(trim).unwrap().removed_records, 1);
    });
}

#[test]
fn reading_a_closed_log_changes_no_byte_of_it() {
    each_backend(|site| {
        fill(&site.rolling_writer(), 100, 1, 1000);
        let before = site.contents();
        let log = site.open(Mode::Read);
        assert_holds(&log, 0..100);
        log.status().unwrap();
        drop(log);
        assert!(site.contents() == before);
    });
}

#[test]
fn a_second_writer_in_the_same_process_is_refused_and_unlocks_nothing() {
    each_backend(|site| {
        let log = site.writer();
        drop(site.open(Mode::Maintain));
        for _ in 0..2 {
            let second = site.options().segment_bytes(1 << 20).open(&site.path);
            assert_fails!(second, Error::Locked { pid, .. } if *pid == Some(std::process::id()));
        }
        fill(&log, 1, 3, 16);
        drop(log);
        assert_eq!(site.writer().status().unwrap().segment_bytes, 64 << 20);
    });
}

#[test]
fn writers_that_race_to_create_a_log_make_one() {
    each_backend(|site| {
        let start = Barrier::new(4);
        let outcomes = thread::scope(|scope| {
            let open = || {
                start.wait();
                site.options().open(&site.path)
            };
            [(); 4].map(|()| scope.spawn(open)).map(|thread| thread.join().unwrap())
        });
        let (winners, losers): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
        assert_eq!(winners.len(), 1);
        for loser in losers {
            assert_fails!(loser, Error::Locked { .. });
        }
        assert_eq!(winners[0].as_ref().unwrap().id(), site.open(Mode::Read).id());
    });
}

#[test]
fn a_log_keeps_its_id_and_its_segment_size() {
    each_backend(|site| {
        let id = site.rolling_writer().id();
        let status = site.writer().status().unwrap();
        assert_eq!((status.id, status.segment_bytes), (id, limits::MIN_SEGMENT_BYTES));
        assert_ne!(site.beside("another").writer().id(), id);
    });
}

#[test]
fn a_log_can_be_copied_and_continued_with_the_other_back_end() {
    each_backend(|site| {
        fill(&site.rolling_writer(), 100, 1, 1000);
        let copy = Site { io: firmlog::Io::Sync, ..site.beside("copy") };
        fs::create_dir(&copy.path).unwrap();
        site.contents().iter().for_each(|(name, bytes)| fs::write(copy.path.join(name), bytes).unwrap());
        fill(&copy.writer(), 100, 1, 1000);
        assert_holds(&Site { io: site.io, ..copy }.writer(), 0..200);
    });
}

#[test]
fn status_describes_the_log_alike_from_every_handle() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let new = log.status().unwrap();
        assert_eq!((new.record_bytes, new.oldest_arrival_ns, new.newest_arrival_ns), (Some(0), None, None));
        fill(&log, 100, 3, 1000);
        log.trim(Trim::new().before(100).exact(true)).unwrap();
        let records = read_all(&log);

        for handle in [&log, &site.open(Mode::Maintain), &site.open(Mode::Read)] {
            let status = handle.status().unwrap();
            assert_eq!((status.earliest_position, status.next_position), (100, 300));
            assert_eq!(status.record_bytes, Some(200_000));
            assert!(status.disk_bytes > 200_000);
            assert_eq!(status.segments, site.segment_starts().len() as u64);
            assert_eq!(status.oldest_arrival_ns, Some(records[0].arrival_ns));
            assert_eq!(status.newest_arrival_ns, Some(records[199].arrival_ns));
            assert_eq!(status.writer_pid, Some(std::process::id()));
            assert_eq!(status.io.backend, site.io);
            assert_eq!((status.unproven_records, status.damage, status.stopped), (0, vec![], None));
        }
        drop(log);
        assert_eq!(site.open(Mode::Read).status().unwrap().writer_pid, None);
    });
}

#[test]
fn an_address_is_not_taken_for_a_folder() {
    for address in
        ["s3://logs/x", "s3:/logs/x", "S3://logs", "https://example.invalid/log", "file:///tmp/log"]
    {
        let opened = firmlog::Log::open(address);
        let scheme = address.split('/').next().unwrap();
        let was_made = std::fs::remove_dir_all(scheme).is_ok();
        let message = assert_fails!(opened, Error::InvalidArgument(_));
        assert!(message.contains("local folder") && !was_made, "{message}");
    }
}
