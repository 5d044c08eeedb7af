//! Prints the position of each record of the input, in the input's order.

use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;

use crate::failure::{Failure, Result};
use crate::terminal::Output;

/// With this many runs of positions waiting, no more input is read. Only repeats start new runs.
const MAX_RUNS: usize = 1 << 16;

pub struct Positions {
    /// `None` if positions are not printed, or after a failure, so that the printed ones never have a gap.
    output: Option<Output>,
    output_closed: bool,
    /// Runs of consecutive positions that are not printed yet.
    waiting: VecDeque<Range<u64>>,
}

impl Positions {
    pub fn new(are_printed: bool) -> Self {
        Self { output: are_printed.then(Output::new), output_closed: false, waiting: VecDeque::new() }
    }

    /// Whether positions were asked for and nobody reads them any more.
    pub fn output_closed(&self) -> bool {
        self.output_closed
    }

    pub fn is_full(&self) -> bool {
        self.output.is_some() && self.waiting.len() >= MAX_RUNS
    }

    pub fn push(&mut self, positions: Range<u64>) {
        match self.waiting.back_mut() {
            _ if self.output.is_none() => {}
            Some(last) if last.end == positions.start => last.end = positions.end,
            _ => self.waiting.push_back(positions),
        }
    }

    /// Prints the waiting positions, and stops at the first that is not below `end`.
    pub fn print_below(&mut self, end: u64) -> Result<()> {
        let Some(mut output) = self.output.take() else { return Ok(()) };
        match self.write_below(end, &mut output) {
            Ok(()) => self.output = Some(output),
            Err(Failure::OutputClosed) => self.output_closed = true,
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    fn write_below(&mut self, end: u64, output: &mut Output) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        while let Some(run) = self.waiting.front_mut().filter(|run| run.start < end) {
            let position = run.start;
            run.start += 1;
            if run.is_empty() {
                self.waiting.pop_front();
            }
            output.put(|out| {
                out.write_all(digits.format(position).as_bytes())?;
                out.write_all(b"\n")
            })?;
        }
        output.flush()
    }
}
