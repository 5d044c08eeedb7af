//! `firmlog read`.

mod committer;

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use firmlog::{Clock, Consumer, ConsumerOptions, Error, Log, Mode, Options, Reader};
use nix::poll::PollFlags;

use self::committer::Committer;
use crate::failure::{Failure, Result};
use crate::formats::Format;
use crate::report::consumer::seek_command;
use crate::terminal::{self, Output, Progress, counted};
use crate::values;

/// Print records, oldest first
///
/// Prints the records that are durable when it starts, or with --follow each one as it becomes
/// durable. It needs no write access to the log, except to its consumers folder for --consumer.
#[derive(Args)]
pub struct Read {
    /// The log's folder
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// Start at this position instead of the earliest
    #[arg(long, value_name = "POSITION", value_parser = values::whole_number, allow_hyphen_values = true)]
    from: Option<u64>,

    /// Start at the first record at or after this time: 2026-03-01T12:00:00Z, 2026-03-01 (in UTC),
    /// "90 min ago" or now
    #[arg(long, value_name = "TIME", conflicts_with = "from")]
    #[arg(value_parser = values::instant_ns, allow_hyphen_values = true)]
    since: Option<i64>,

    /// Which time --since looks at: arrival (the default) or writer
    #[arg(long, requires = "since", conflicts_with = "from")]
    clock: Option<Clock>,

    /// Start at this consumer's bookmark, and move it once the output is written; a new name is created
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "since", "clock", "unproven"])]
    consumer: Option<String>,

    /// Stop after N records
    #[arg(long, short = 'n', value_name = "N", value_parser = values::whole_number, allow_hyphen_values = true)]
    count: Option<u64>,

    /// Wait for new records at the end
    #[arg(long, short)]
    follow: bool,

    /// How to print records
    #[arg(long, value_enum, default_value_t = Format::Lines, ignore_case = true)]
    format: Format,

    /// Without write access, also print the last commit of a crashed writer, which a power cut may undo
    #[arg(long)]
    unproven: bool,
}

impl Read {
    pub fn run(self) -> Result<()> {
        let log = Options::new().mode(Mode::Read).read_unproven(self.unproven).open(&self.dir)?;
        let consumer = self.consumer.as_ref().map(|name| open_consumer(&log, name)).transpose()?;
        let mut reader = self.reader(&log, consumer.as_ref())?;
        if !self.unproven {
            note_unproven(&log);
        }
        let mut output = Output::new();
        let mut committer =
            consumer.map(|consumer| Committer::new(consumer, reader.position(), &output)).transpose()?;
        let copied = self.copy(&mut reader, &mut output, &mut committer);
        // The records before a failure are good, so they are printed and committed first.
        let flushed = output.flush();
        let committed = committer.map_or(Ok(()), |committer| committer.finish(reader.position(), &output));
        committed.and(copied).and(flushed)
    }

    fn reader(&self, log: &Log, consumer: Option<&Consumer>) -> Result<Reader> {
        let reader = match (consumer, self.since) {
            (Some(consumer), _) => consumer.read(),
            (None, Some(when_ns)) => {
                log.read(Some(log.position_at(when_ns, self.clock.unwrap_or_default())?))
            }
            (None, None) => log.read(self.from),
        };
        let reader = reader.map_err(|error| self.with_way_on(error))?;
        // Without a fixed end, a busy writer could keep this command running for ever.
        Ok(if self.follow { reader } else { reader.until(log.next_position()?) })
    }

    fn copy(
        &self,
        reader: &mut Reader,
        output: &mut Output,
        committer: &mut Option<Committer>,
    ) -> Result<()> {
        let mut progress = Progress::new(io::stdout().is_terminal() || self.follow);
        let mut watch_for_newline = self.format == Format::Lines;
        let (mut records, mut bytes, mut lost) = (0, 0, 0);
        while self.count != Some(records) {
            let record = match reader.next_record() {
                Ok(Some(record)) => record,
                Ok(None) if !self.follow => break,
                Ok(None) => {
                    wait_for_records(reader, output, committer)?;
                    continue;
                }
                Err(ref gap @ Error::Gap { ref positions }) => {
                    lost += positions.end - positions.start;
                    progress.erase();
                    terminal::note(gap);
                    continue;
                }
                Err(error) => return Err(self.with_way_on(error)),
            };
            if watch_for_newline && memchr::memchr(b'\n', record.data).is_some() {
                watch_for_newline = false;
                progress.erase();
                terminal::note(format!(
                    "the record at position {} holds a newline, so it looks like several; \
                     --format json and --format length-prefixed keep records apart",
                    record.position
                ));
            }
            output.put(|out| self.format.encode(&record, out))?;
            records += 1;
            bytes += record.data.len() as u64;
            progress.update(|| format!("read {}, {}", counted(records, "record"), terminal::size(bytes)));
            if let Some(committer) = committer {
                committer.advance(reader.position(), output)?;
            }
        }
        if lost > 0 {
            Err(Failure::found(format!("the output lacks {}", counted(lost, "lost record"))))
        } else {
            Ok(())
        }
    }

    /// Nothing is skipped unasked, but the message says how to ask.
    fn with_way_on(&self, error: Error) -> Failure {
        let resume = match &error {
            Error::Corrupt { positions, .. } if !positions.is_empty() => positions.end,
            Error::Trimmed { earliest_position, .. } => *earliest_position,
            _ => return error.into(),
        };
        match (&self.consumer, error) {
            (None, error) => Failure::from(error).and(format!("pass --from {resume} for the rest")),
            (Some(name), Error::Trimmed { position, .. }) => Failure::found(format!(
                "consumer {name} lost {} to a trim, at positions {position}..{resume}; to accept that and go on: {}",
                counted(resume - position, "unread record"),
                seek_command(&self.dir, name, "earliest")
            )),
            (Some(name), error) => {
                Failure::from(error).and(format!("to skip them: {}", seek_command(&self.dir, name, resume)))
            }
        }
    }
}

/// A mistyped name reads the whole log again, so a new one is pointed out.
fn open_consumer(log: &Log, name: &str) -> Result<Consumer> {
    match log.consumer(name, ConsumerOptions::new().create(false)) {
        Err(Error::NoConsumer { .. }) => {
            let consumer = log.consumer(name, ConsumerOptions::new())?;
            terminal::note(format!("created consumer {name} at position {}", consumer.position()?));
            Ok(consumer)
        }
        found => Ok(found?),
    }
}

fn wait_for_records(
    reader: &mut Reader,
    output: &mut Output,
    committer: &mut Option<Committer>,
) -> Result<()> {
    output.flush()?;
    if let Some(committer) = committer {
        committer.advance(reader.position(), output)?;
    }
    // A pipe whose reader has gone reports an error, though no event is asked for.
    let events = [(reader.fd()?, PollFlags::POLLIN), (output.as_fd(), PollFlags::empty())];
    let [_, closed] = terminal::wait_for(events, committer.as_ref().and_then(Committer::timeout))?;
    if closed { Err(Failure::OutputClosed) } else { Ok(()) }
}

/// A log that cannot give its status may still have records to read, so that is no failure here.
fn note_unproven(log: &Log) {
    let records = log.status().map_or(0, |status| status.unproven_records);
    if records > 0 {
        terminal::note(format!(
            "leaving out {} that a crashed writer may not have made durable; \
             open the log once with write access to recover it, or pass --unproven",
            counted(records, "record")
        ));
    }
}
