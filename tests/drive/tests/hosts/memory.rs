//! A log far larger than the memory of the process that opens it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use firmlog::{Error, Mode, Trim};
use firmlog_tests::{assert_fails, assert_holds, each_backend, figure, fill, role};
use nix::sys::resource::{Resource, setrlimit};

const MEMORY_BYTES: u64 = 32 << 20;
const RECORD_BYTES: usize = 16 << 10;
const RECORDS: u64 = 20 * MEMORY_BYTES / RECORD_BYTES as u64;

fn limit_memory() {
    setrlimit(Resource::RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES).unwrap();
    assert!(Vec::<u8>::new().try_reserve(MEMORY_BYTES as usize).is_err(), "the limit does not hold");
}

fn own_number(file: &str, key: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/self/{file}")).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn a_crashed_log_twenty_times_the_memory_limit_opens_by_its_tail_and_is_read() {
    let writer = role("writer", |site, parent| {
        let log = site.writer();
        fill(&log, RECORDS / 64, 64, RECORD_BYTES);
        fill(&log, 1, 1, RECORD_BYTES);
        parent.say("written");
        parent.linger();
    });
    let small_host = role("small host", |site, parent| {
        limit_memory();
        let read_before = own_number("io", "rchar:");
        let log = site.writer();
        let read_to_open = own_number("io", "rchar:") - read_before;
        fill(&log, 9, 1, RECORD_BYTES);
        assert_holds(&log, 0..RECORDS + 10);
        log.trim(Trim::new().max_records(10).exact(true)).unwrap();
        assert_holds(&log, RECORDS..RECORDS + 10);
        parent.say(read_to_open);
        parent.say(own_number("status", "VmHWM:"));
    });
    each_backend(|site| {
        writer.start(site).expect("written");
        let small_host = small_host.start(site);
        let (read_bytes, peak_kib): (u64, u64) = (small_host.hear(), small_host.hear());
        small_host.finish();
        assert!((1..4 << 20).contains(&read_bytes), "opening read {read_bytes} bytes");
        assert!(peak_kib << 10 < MEMORY_BYTES, "{peak_kib} KiB were resident");
        figure(&format!("io={}: opening read {read_bytes} bytes; at most {peak_kib} KiB resident", site.io));
    });
}

#[test]
fn a_length_at_its_maximum_is_damage_and_sizes_no_allocation() {
    const FIRST_FRAME: u64 = 32 << 10;
    let small_host = role("small host", |site, _| {
        fill(&site.rolling_writer(), 10, 1, RECORD_BYTES);
        limit_memory();
        let segment = site.path.join(format!("{:020}.flog", 0));
        let segment = File::options().read(true).write(true).open(segment).unwrap();
        // Each word of the frame's header in turn: all ones, and the most that a record may be.
        for offset in (FIRST_FRAME..FIRST_FRAME + 28).step_by(4) {
            let mut intact = [0; 4];
            segment.read_exact_at(&mut intact, offset).unwrap();
            for length in [u32::MAX, 64 << 20] {
                segment.write_all_at(&length.to_le_bytes(), offset).unwrap();
                let log = site.open(Mode::Read);
                let first = log.read(None).and_then(|mut reader| reader.next_record().map(drop));
                assert_fails!(first, Error::Corrupt { .. });
            }
            segment.write_all_at(&intact, offset).unwrap();
        }
        assert_holds(&site.writer(), 0..10);
    });
    each_backend(|site| small_host.start(site).finish());
}
