//! Random sequences of calls, checked against a log that is only a vector.
//!
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further than the fixed defaults.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::{env, fs};

use firmlog::{Batch, Clock, Error, LimitedBy, Log, Mode, NO_TIMESTAMP, Trim};
use firmlog_tests::{Site, Stored, assert_fails, each_backend, figure, payload, read_all};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

#[derive(Clone, Debug)]
enum Step {
    Append { len: usize },
    Submit { len: usize },
    Batch { records: Vec<(usize, Option<i64>)>, mark: Option<(&'static str, u64)> },
    Read { from: Index, count: usize, via: Via },
    PositionAt { record: Index, offset_ns: i64, clock: Clock, via: Via },
    Trim { bound: Bound, exact: bool, via: Via },
    Reopen,
    ReopenMaintainer,
}

#[derive(Clone, Copy, Debug)]
enum Via {
    Writer,
    Maintainer,
}

#[derive(Clone, Debug)]
enum Bound {
    Before(Index),
    MaxRecords(usize),
    MaxBytes(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let len = || {
        prop_oneof![
            2 => Just(0),
            8 => 1..300_usize,
            4 => 4000..4200_usize,
            3 => 0..30_000_usize,
            1 => 60_000..90_000_usize,
        ]
    };
    let via = || select(&[Via::Writer, Via::Maintainer]);
    let records = vec((len(), option::of(-50..50_i64)), 0..8);
    let mark = option::of((select(&["orders", "refunds"]), 0..30_u64));
    let clock = select(&[Clock::Arrival, Clock::Writer]);
    let bound = prop_oneof![
        any::<Index>().prop_map(Bound::Before),
        (0..40_usize).prop_map(Bound::MaxRecords),
        (0..300_000_usize).prop_map(Bound::MaxBytes),
    ];
    prop_oneof![
        4 => len().prop_map(|len| Step::Append { len }),
        4 => len().prop_map(|len| Step::Submit { len }),
        4 => (records, mark).prop_map(|(records, mark)| Step::Batch { records, mark }),
        3 => (any::<Index>(), 1..20_usize, via())
            .prop_map(|(from, count, via)| Step::Read { from, count, via }),
        2 => (any::<Index>(), -1..=1_i64, clock, via())
            .prop_map(|(record, offset_ns, clock, via)| Step::PositionAt { record, offset_ns, clock, via }),
        2 => (bound, any::<bool>(), via()).prop_map(|(bound, exact, via)| Step::Trim { bound, exact, via }),
        1 => Just(Step::Reopen),
        1 => Just(Step::ReopenMaintainer),
    ]
}

/// What the log should hold. Trimmed records stay in the vector, so that a position is an index.
#[derive(Default)]
struct Model {
    records: Vec<(Vec<u8>, Option<i64>)>,
    earliest: usize,
    marks: BTreeMap<String, u64>,
}

impl Model {
    fn next(&self) -> u64 {
        self.records.len() as u64
    }

    fn bytes_from(&self, position: usize) -> usize {
        self.records[position..].iter().map(|(data, _)| data.len()).sum()
    }

    fn assert_has(&self, position: usize, record: &Stored) {
        let (data, timestamp_ns) = &self.records[position];
        assert_eq!((record.position, record.timestamp_ns), (position as u64, *timestamp_ns));
        assert!(record.data == *data, "the bytes of record {position} differ");
    }
}

struct Run<'a> {
    site: &'a Site,
    writer: Log,
    maintainer: Log,
    model: Model,
}

impl Run<'_> {
    fn apply(&mut self, step: Step) {
        match step {
            Step::Append { len } => self.add(Log::append, len),
            Step::Submit { len } => self.add(Log::submit, len),
            Step::Batch { records, mark } => self.add_batch(&records, mark),
            Step::Read { from, count, via } => self.read(from, count, via),
            Step::PositionAt { record, offset_ns, clock, via } => {
                self.position_at(record, offset_ns, clock, via)
            }
            Step::Trim { bound, exact, via } => self.trim(bound, exact, via),
            Step::Reopen => {
                self.writer.close().unwrap();
                self.assert_matches(&self.maintainer);
                self.writer = self.site.writer();
                self.assert_matches(&self.writer);
            }
            Step::ReopenMaintainer => self.maintainer = self.site.open(Mode::Maintain),
        }
    }

    /// A handle on which everything submitted is visible.
    fn synced(&self, via: Via) -> &Log {
        self.writer.sync().unwrap();
        self.writer.await_upkeep().unwrap();
        match via {
            Via::Writer => &self.writer,
            Via::Maintainer => &self.maintainer,
        }
    }

    fn add(&mut self, call: fn(&Log, &[u8]) -> firmlog::Result<u64>, len: usize) {
        let data = payload(self.model.next(), len);
        assert_eq!(call(&self.writer, &data).unwrap(), self.model.next());
        self.model.records.push((data, None));
    }

    fn add_batch(&mut self, records: &[(usize, Option<i64>)], mark: Option<(&str, u64)>) {
        let first = self.model.next();
        let data: Vec<_> =
            (first..).zip(records).map(|(position, (len, _))| payload(position, *len)).collect();
        let timestamps: Vec<_> = records.iter().map(|(_, time)| time.unwrap_or(NO_TIMESTAMP)).collect();
        let mut batch = Batch::new(&data).timestamps(&timestamps).expect_position(first);
        if let Some((source, value)) = mark {
            batch = batch.mark(source, value);
            let current = self.model.marks.get(source).copied();
            if current >= Some(value) {
                let refused = self.writer.append_batch(batch);
                assert_fails!(refused, Error::Conflict { stored, .. } if *stored == current);
                return;
            }
            self.model.marks.insert(source.to_owned(), value);
        }
        assert_eq!(self.writer.append_batch(batch).unwrap(), first..first + data.len() as u64);
        self.model.records.extend(data.into_iter().zip(records.iter().map(|(_, time)| *time)));
    }

    fn read(&self, from: Index, count: usize, via: Via) {
        let (earliest, next) = (self.model.earliest, self.model.records.len());
        let from = around(from, earliest, next);
        let reader = self.synced(via).read(Some(from as u64));
        if from < earliest {
            let earliest = earliest as u64;
            assert_fails!(reader, Error::Trimmed { earliest_position, .. } if *earliest_position == earliest);
        } else if from > next {
            assert_fails!(reader, Error::InvalidArgument(_));
        } else {
            let end = next.min(from + count);
            let mut reader = reader.unwrap().until(end as u64);
            for position in from..end {
                self.model.assert_has(position, &reader.next_record().unwrap().unwrap().into());
            }
            assert!(reader.next_record().unwrap().is_none());
        }
    }

    fn position_at(&self, record: Index, offset_ns: i64, clock: Clock, via: Via) {
        let log = self.synced(via);
        let time = |record: &Stored| {
            record.timestamp_ns.filter(|_| clock == Clock::Writer).unwrap_or(record.arrival_ns)
        };
        // Only the log knows the arrival times.
        let times: Vec<_> = read_all(log).iter().map(time).collect();
        let when_ns = if times.is_empty() { 0 } else { record.get(&times) + offset_ns };
        let earlier = times.iter().take_while(|&&time| time < when_ns).count();
        assert_eq!(log.position_at(when_ns, clock).unwrap(), (self.model.earliest + earlier) as u64);
    }

    fn trim(&mut self, bound: Bound, exact: bool, via: Via) {
        let (earliest, next) = (self.model.earliest, self.model.records.len());
        let (trim, eligible) = match bound {
            Bound::Before(index) => {
                let before = around(index, earliest, next);
                (Trim::new().before(before as u64), before)
            }
            Bound::MaxRecords(records) => {
                (Trim::new().max_records(records as u64), next.saturating_sub(records))
            }
            Bound::MaxBytes(bytes) => {
                let first_kept = (earliest..=next).find(|&position| self.model.bytes_from(position) <= bytes);
                (Trim::new().max_bytes(bytes as u64), first_kept.unwrap())
            }
        };
        let log = self.synced(via);
        let starts = self.site.segment_starts();
        let report = log.trim(trim.exact(exact));
        if eligible > next {
            assert_fails!(report, Error::InvalidArgument(_));
            return;
        }

        let report = report.unwrap();
        let (cut, eligible) = (report.earliest_position as usize, eligible.max(earliest));
        let edge = starts.into_iter().rfind(|&start| start <= eligible as u64).unwrap_or(0) as usize;
        // When everything is eligible, the last segment may go too.
        let allowed = if exact || cut == next { eligible } else { edge.max(earliest) };
        assert_eq!(cut, allowed);
        assert_eq!(report.removed_records, (cut - earliest) as u64);
        assert_eq!(report.limited_by, (cut < eligible).then_some(LimitedBy::Segment));
        self.model.earliest = cut;
    }

    fn assert_matches(&self, log: &Log) {
        let Model { earliest, marks, .. } = &self.model;
        let status = log.status().unwrap();
        assert_eq!(status.earliest_position..status.next_position, *earliest as u64..self.model.next());
        assert_eq!(status.record_bytes, Some(self.model.bytes_from(*earliest) as u64));
        assert_eq!(status.marks, Vec::from_iter(marks.clone()));
        assert_eq!(status.damage, [""; 0]);
        let records = read_all(log);
        assert_eq!(earliest + records.len(), self.model.records.len());
        assert!(records.is_sorted_by_key(|record| record.arrival_ns));
        (*earliest..).zip(&records).for_each(|(position, record)| self.model.assert_has(position, record));
    }
}

/// A position in the log, or one step outside it on either side.
fn around(index: Index, earliest: usize, next: usize) -> usize {
    (earliest + index.index(next - earliest + 3)).saturating_sub(1)
}

#[test]
fn any_sequence_of_calls_matches_the_model() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().expect(name));
    let (seed, cases) = (setting("PROPTEST_RNG_SEED", 1), setting("PROPTEST_CASES", 96) as u32);
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_time: 30_000,
        ..Config::default()
    };
    each_backend(|site| {
        let calls = Cell::new(0);
        let outcome = TestRunner::new(config.clone()).run(&vec(step(), 1..120), |steps| {
            fs::remove_dir_all(&site.path).ok();
            calls.set(calls.get() + steps.len());
            let writer = site.rolling_writer();
            let mut run =
                Run { site, writer, maintainer: site.open(Mode::Maintain), model: Model::default() };
            steps.into_iter().chain([Step::Reopen]).for_each(|step| run.apply(step));
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("with PROPTEST_RNG_SEED={seed}: {failure}"));
        figure(&format!("io={}: {cases} sequences, {} steps in all, seed {seed}", site.io, calls.get()));
    });
}
