//! A shared handle in another process, which appends when the test says so.

use std::ops::Range;

use firmlog::Log;

use crate::{Child, Line, Role, Site, payload, role};

const RECORD_BYTES: usize = 3000;

/// Declares the role of a process that opens the log shared and [`obey`]s.
pub fn puppet() -> Role {
    role("puppet", |site, parent| obey(&site.shared(), parent))
}

/// Appends a record for each tag that the parent says, and answers with the result. Closes at the hang-up.
pub fn obey(log: &Log, parent: &Line) {
    parent.say("open");
    while let Some(tag) = parent.listen() {
        parent.say(format!("{:?}", log.append(&payload(tag.parse().unwrap(), RECORD_BYTES))));
    }
    log.close().unwrap();
}

/// Appends a record at each of `positions`, tagged with it.
#[track_caller]
pub fn append_at(log: &Log, positions: Range<u64>) {
    for position in positions {
        assert_eq!(log.append(&payload(position, RECORD_BYTES)).unwrap(), position);
    }
}

impl Role {
    /// Starts a child that [`obey`]s, and waits until it has the log open.
    #[track_caller]
    pub fn open(&self, site: &Site) -> Child {
        let child = self.start(site);
        child.expect("open");
        child
    }
}

impl Child {
    /// Like [`append_at`], in a child that [`obey`]s.
    #[track_caller]
    pub fn append_at(&self, positions: Range<u64>) {
        for position in positions {
            self.say(position);
            self.expect(&format!("Ok({position})"));
        }
    }

    /// Asserts that the next append of a child that [`obey`]s fails, with an error that contains `words`.
    #[track_caller]
    pub fn expect_refusal(&self, words: &str) {
        self.say(u64::MAX);
        let answer: String = self.hear();
        assert!(answer.starts_with("Err(") && answer.contains(words), "{answer}");
    }
}
