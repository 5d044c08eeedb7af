//! A line on a terminal that shows how far long work has come.

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::{counted, size};

/// Work that ends sooner shows nothing.
const FIRST_DRAW: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    /// `None` where progress is not shown.
    next_draw: Option<Instant>,
    drawn: bool,
}

impl Progress {
    /// `terminal_in_use` says that the command's own input or output would mix with the line.
    pub fn new(terminal_in_use: bool) -> Self {
        let dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let shown = io::stderr().is_terminal() && !terminal_in_use && !dumb;
        Self { next_draw: shown.then(|| Instant::now() + FIRST_DRAW), drawn: false }
    }

    /// For a long call into the engine: "checked 5 of 9 records (3.0 MiB)". The line goes when this is dropped.
    pub fn of(verb: &'static str) -> impl FnMut(firmlog::Progress) -> ControlFlow<()> {
        let mut line = Self::new(false);
        move |done| {
            let total = || counted(done.total_records, "record");
            line.update(|| format!("{verb} {} of {} ({})", done.records, total(), size(done.bytes)));
            ControlFlow::Continue(())
        }
    }

    /// Draws the line if that is due. Cheap enough to call for every record.
    pub fn update(&mut self, describe: impl FnOnce() -> String) {
        if self.next_draw.is_some_and(|due| Instant::now() >= due) {
            draw(&describe());
            self.drawn = true;
            self.next_draw = Some(Instant::now() + REDRAW);
        }
    }

    /// Makes room for a message.
    pub fn erase(&mut self) {
        if std::mem::take(&mut self.drawn) {
            draw("");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}

fn draw(line: &str) {
    let _ = io::stderr().write_all(format!("{ERASE_LINE}{line}").as_bytes());
}
