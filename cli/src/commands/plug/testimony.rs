//! What the witness heard. Its size grows with the number of runs, not of records.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use rangemap::RangeSet;

use super::RunId;
use super::message::{self, Event, Message, Start};

/// Runs, plus stretches of positions between lines that the witness missed.
const MAX_PIECES: usize = 1_000_000;

#[derive(Default)]
pub struct Testimony {
    pub logs: BTreeMap<u128, Runs>,
    pub broken_lines: u64,
    pieces: usize,
}

pub type Runs = BTreeMap<RunId, Account>;

/// What one run told.
#[derive(Default)]
pub struct Account {
    pub start: Option<Start>,
    pub acknowledged: RangeSet<u64>,
}

impl Testimony {
    /// The order of the lines makes no difference, nor does a line that comes twice.
    pub fn read(mut input: impl BufRead) -> io::Result<Self> {
        let mut testimony = Self::default();
        while let Some(messages) = message::read_line(&mut input)? {
            for message in messages {
                match message {
                    Some(message) => testimony.hear(&message),
                    None => testimony.broken_lines += 1,
                }
            }
            if testimony.pieces > MAX_PIECES {
                return Err(io::Error::other(format!(
                    "it has more than {MAX_PIECES} runs and gaps; split it"
                )));
            }
        }
        Ok(testimony)
    }

    pub fn hear(&mut self, message: &Message) {
        let account = self.logs.entry(message.log).or_default().entry(message.run).or_insert_with(|| {
            self.pieces += 1;
            Account::default()
        });
        match &message.event {
            Event::Start(start) => account.start = Some(*start),
            Event::Ack { positions, .. } => {
                self.pieces -= account.acknowledged.len();
                account.acknowledged.insert(positions.clone());
                self.pieces += account.acknowledged.len();
            }
            Event::End { .. } => {}
        }
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.logs.values().flat_map(Runs::values)
    }

    /// The same testimony in as few lines as it takes.
    pub fn condensed(&self) -> String {
        let mut lines = String::new();
        for (&log, runs) in &self.logs {
            for (&run, account) in runs {
                let acks = account.acknowledged.iter().cloned();
                let acks = acks.map(|positions| Event::Ack { positions, commit_us: 0 });
                let events = account.start.map(Event::Start).into_iter().chain(acks);
                lines.extend(events.map(|event| Message { log, run, event }.to_string()));
            }
        }
        lines
    }
}

pub fn count(positions: &RangeSet<u64>) -> u64 {
    positions.iter().map(|range| range.end - range.start).sum()
}
