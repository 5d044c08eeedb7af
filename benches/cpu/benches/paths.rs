//! Encoding, checksums, decoding and seeking, through the public interface.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use firmlog::{Batch, Clock, Log, Mode, Options, Trim};
use firmlog_cpu::MemoryDisk;

/// Name, records in a batch, and bytes in a record.
const SHAPES: [(&str, usize, usize); 3] =
    [("1 x 256 B", 1, 256), ("1000 x 100 B", 1000, 100), ("4 x 1 MiB", 4, 1 << 20)];
const LOG_BYTES: usize = 32 << 20;

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::fill(&mut noise);
    noise
}

fn open(disk: &MemoryDisk, mode: Mode) -> Log {
    Options::new().mode(mode).open_simulated(Box::new(disk.clone())).unwrap()
}

/// A closed log of `LOG_BYTES`, opened again for reading.
fn filled(count: usize, bytes: usize) -> Log {
    let (disk, records) = (MemoryDisk::default(), vec![noise(bytes); count]);
    let log = open(&disk, Mode::Append);
    for _ in 0..LOG_BYTES / (count * bytes) {
        log.append_batch(Batch::new(&records)).unwrap();
    }
    log.close().unwrap();
    open(&disk, Mode::Read)
}

/// Times `write`, which adds `bytes`. Trims bound the memory and feed recycling, off the clock.
fn time_writes(bencher: &mut Bencher<'_>, log: &Log, bytes: usize, mut write: impl FnMut()) {
    bencher.iter_custom(|mut left| {
        let mut elapsed = Duration::ZERO;
        while left > 0 {
            let count = left.min((LOG_BYTES / bytes) as u64);
            let began = Instant::now();
            (0..count).for_each(|_| write());
            elapsed += began.elapsed();
            left -= count;
            log.trim(Trim::new().max_records(1)).unwrap();
        }
        elapsed
    });
}

fn encoding(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("encode");
    for (name, count, bytes) in SHAPES {
        let (log, records) = (open(&MemoryDisk::default(), Mode::Append), vec![noise(bytes); count]);
        group.throughput(Throughput::Bytes((count * bytes) as u64)).bench_function(name, |bencher| {
            time_writes(bencher, &log, count * bytes, || {
                log.append_batch(Batch::new(&records)).unwrap();
            });
        });
    }
    let (log, record) = (open(&MemoryDisk::default(), Mode::Append), noise(100));
    group.throughput(Throughput::Elements(1000)).bench_function("1000 submits of 100 B", |bencher| {
        time_writes(bencher, &log, 1000 * record.len(), || {
            for _ in 0..1000 {
                log.submit(&record).unwrap();
            }
            log.sync().unwrap();
        });
    });
}

/// The bare checksum is the floor under the other paths. A scrub verifies without handing out records.
fn checksums(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("checksum");
    for bytes in [100, 4096, 1 << 20] {
        let data = noise(bytes);
        group.throughput(Throughput::Bytes(bytes as u64)).bench_function(format!("{bytes} B"), |bencher| {
            bencher.iter(|| crc32c::crc32c(black_box(&data)));
        });
    }
    let log = filled(1024, 256);
    group.throughput(Throughput::Bytes(LOG_BYTES as u64)).bench_function("scrub", |bencher| {
        bencher.iter(|| assert!(log.scrub().unwrap().ok()));
    });
}

fn decoding(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("decode");
    for (name, count, bytes) in SHAPES {
        let log = filled(count, bytes);
        let total_bytes = log.next_position().unwrap() * bytes as u64;
        group.throughput(Throughput::Bytes(total_bytes)).bench_function(name, |bencher| {
            bencher.iter(|| {
                let (mut reader, mut read_bytes) = (log.read(None).unwrap(), 0);
                while let Some(record) = reader.next_record().unwrap() {
                    read_bytes += black_box(record).data.len() as u64;
                }
                assert_eq!(read_bytes, total_bytes);
            });
        });
    }
}

fn seeking(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("seek");
    for (name, count, bytes) in SHAPES {
        let log = filled(count, bytes);
        let end = log.next_position().unwrap();
        let arrival_ns = |position| {
            let mut reader = log.read(Some(position)).unwrap();
            let record = reader.next_record().unwrap().unwrap();
            assert_eq!(record.position, position);
            record.arrival_ns
        };
        group.bench_function(format!("position in {name}"), |bencher| {
            bencher.iter(|| arrival_ns(fastrand::u64(..end)));
        });
        let times_ns = arrival_ns(0)..=arrival_ns(end - 1);
        group.bench_function(format!("time in {name}"), |bencher| {
            bencher.iter(|| log.position_at(fastrand::i64(times_ns.clone()), Clock::Arrival).unwrap());
        });
    }
}

criterion_group! {
    name = paths;
    config = Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = encoding, checksums, decoding, seeking
}
criterion_main!(paths);
