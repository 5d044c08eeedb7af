//! One flipped bit in a closed log, for every bit that means something. There are too many for real
//! files, so these run on the simulated disk.

use std::ops::Range;
use std::thread;

use firmlog::{Batch, Clock, Error, Log, Mode, NO_TIMESTAMP, Options, Trim};
use firmlog_simulation::Machine;
use firmlog_tests::{Stored, figure, payload, read_all};

use crate::layout::{
    BLOCK_BYTES, BOARD, CONTROL, CONTROL_COPIES, FRAMES_START, Frame, PULSE_AT, SLOTS, Segment, envelope,
    segment_name, u32_at,
};
use crate::tour::Tour;

/// Of the other bytes, which are zeros or dead, one bit is flipped about this often in each file.
const PADDING_SAMPLES: usize = 200;

struct Sample {
    machine: Machine,
    segments: Vec<u64>,
    records: Vec<Stored>,
    marks: Vec<(String, u64)>,
}

impl Sample {
    /// A partly trimmed segment and a short one, each sealed by a recovery, and a closed head.
    fn new() -> Self {
        let (mut machine, mut segments) = (Machine::new(1), Vec::new());
        for (round, filler_bytes) in [(0, 440), (1, 0), (2, 440)] {
            let log = machine.spawn().open(&Options::new()).unwrap();
            segments.push(log.append(b"alone").unwrap());
            log.append_batch(Batch::<&[u8]>::new(&[]).mark("refunds", round)).unwrap();
            let batch = Batch::new(&["", "one", "three"]).timestamps(&[900, NO_TIMESTAMP, -4]);
            log.submit_batch(batch.mark("orders", round)).unwrap();
            if filler_bytes > 0 {
                for tag in 0..4 {
                    let records = [payload(tag, filler_bytes), payload(tag, filler_bytes + 70)];
                    log.submit_batch(Batch::new(&records)).unwrap();
                }
            }
            machine.step_clock(1_000_000);
            log.append(b"last").unwrap();
            log.trim(Trim::new().before(1).exact(true)).unwrap();
            if round < 2 {
                machine = machine.fork(round);
                drop(machine.spawn().open(&Options::new().mode(Mode::Read)).unwrap());
            }
        }
        let log = machine.spawn().open(&Options::new().mode(Mode::Read)).unwrap();
        Self { records: read_all(&log), marks: log.status().unwrap().marks, machine, segments }
    }

    fn positions(&self) -> Range<u64> {
        1..1 + self.records.len() as u64
    }

    /// Flips every bit of `meaningful`, and a sample of the rest of the file.
    fn flip_bits(&self, name: &str, meaningful: &[Range<usize>], frames: &[Frame]) {
        let mut file = self.machine.file(name).unwrap();
        let step = (file.len() / PADDING_SAMPLES) | 1;
        let (mut bits, mut padding_bits) = (0, 0);
        for at in 0..file.len() {
            let is_meaningful = meaningful.iter().any(|bytes| bytes.contains(&at));
            let flipped = match is_meaningful {
                true => 0..8,
                false if at % step == 0 => at % 8..at % 8 + 1,
                false => continue,
            };
            // Everything outside the frames' home blocks has a second copy.
            let frame = frames.iter().find(|frame| frame.bytes.contains(&at));
            let lost = frame.map_or(0..0, |frame| frame.positions.start.max(1)..frame.positions.end);
            for bit in flipped {
                let _place = Place(name, at, bit);
                let machine = self.machine.fork(0);
                file[at] ^= 1 << bit;
                machine.set_file(name, &file);
                file[at] ^= 1 << bit;
                self.check(&machine, name, &lost, bit == at % 8);
                *if is_meaningful { &mut bits } else { &mut padding_bits } += 1;
            }
        }
        figure(&format!("{name}: all {bits} meaningful bits, and {padding_bits} of the others"));
    }

    fn check(&self, machine: &Machine, name: &str, lost: &Range<u64>, thoroughly: bool) {
        let log = machine.spawn().open(&Options::new().mode(Mode::Read)).unwrap();
        assert_eq!(log.earliest_position().unwrap()..log.next_position().unwrap(), self.positions());
        self.check_records(&log, name, lost);
        self.marks.iter().for_each(|(source, value)| assert_eq!(log.mark(source).unwrap(), Some(*value)));
        if thoroughly {
            assert_eq!(log.scrub().unwrap().damaged, Tour::of(&log).damaged());
            assert_eq!(log.status().unwrap().marks, self.marks);
            self.check_seek(&log, lost);
            let writer = machine.spawn().open(&Options::new()).unwrap();
            let appended = writer.append_batch(Batch::new(&["more"]).expect_mark("orders", Some(2)));
            assert_eq!(appended.unwrap().start, self.positions().end);
            writer.close().unwrap();
            self.check_records(&log, name, lost);
        }
    }

    fn check_records(&self, log: &Log, name: &str, lost: &Range<u64>) {
        let tour = Tour::of(log);
        let kept = self.records.iter().filter(|record| !lost.contains(&record.position));
        assert!(tour.records.iter().filter(|record| self.positions().contains(&record.position)).eq(kept));
        assert_eq!(tour.damage.len(), usize::from(!lost.is_empty()));
        assert!(tour.damage.iter().all(|(path, positions)| path.ends_with(name) && positions == lost));
    }

    fn check_seek(&self, log: &Log, lost: &Range<u64>) {
        let when_ns = self.records.last().unwrap().arrival_ns;
        let first = self.records.iter().find(|record| record.arrival_ns >= when_ns).unwrap();
        for clock in [Clock::Arrival, Clock::Writer] {
            match log.position_at(when_ns, clock) {
                Err(Error::Corrupt { positions, .. }) => assert_eq!(&positions, lost),
                found => assert_eq!(found.unwrap(), first.position),
            }
        }
    }

    fn flip_segment(&self, number: usize, home_blocks: usize) {
        let name = segment_name(self.segments[number]);
        let file = self.machine.file(&name).unwrap();
        assert_eq!(file.len(), FRAMES_START + home_blocks * BLOCK_BYTES);
        let mut meaningful = envelopes(&file, &SLOTS);
        meaningful.push(FRAMES_START..file.len());
        self.flip_bits(&name, &meaningful, &Segment::parse(&file).frames);
    }
}

fn envelopes(file: &[u8], starts: &[usize]) -> Vec<Range<usize>> {
    starts.iter().map(|&at| at..at + envelope::len(&file[at..])).collect()
}

/// Says which flip a failure belongs to.
struct Place<'a>(&'a str, usize, usize);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("with bit {} of byte {} of {} flipped", self.2, self.1, self.0);
        }
    }
}

#[test]
fn a_bit_of_a_sealed_segment_costs_at_most_its_frame() {
    let sample = Sample::new();
    sample.flip_segment(0, 1);
    sample.flip_segment(1, 0);
}

#[test]
fn a_bit_of_the_closed_head_costs_at_most_its_frame() {
    Sample::new().flip_segment(2, 1);
}

#[test]
fn a_bit_of_the_control_file_costs_nothing() {
    let sample = Sample::new();
    sample.flip_bits(CONTROL, &envelopes(&sample.machine.file(CONTROL).unwrap(), &CONTROL_COPIES), &[]);
}

#[test]
fn a_bit_of_the_board_costs_nothing() {
    let sample = Sample::new();
    let board = sample.machine.file(BOARD).unwrap();
    let notice_end = PULSE_AT + 12 + u32_at(&board, PULSE_AT + 4);
    sample.flip_bits(BOARD, &[0..envelope::len(&board), 512..notice_end], &[]);
}
