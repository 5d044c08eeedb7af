//! Consumers and groups: named, durable bookmarks that any process can use beside a live writer.

pub mod carried;
pub mod consumer;
pub mod dir;
pub mod group;
mod handle;
pub mod lag;
pub mod opening;
mod stored;
pub mod transfer;

use crate::format::journal::Rules;
pub(crate) use handle::{BookmarkHandle, delete};

/// How to open a consumer or a group. The defaults create it at the earliest position, without a hold.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct ConsumerOptions {
    create: bool,
    hold: Option<bool>,
    start: Option<u64>,
    ordered: Option<bool>,
    max_deliveries: Option<u32>,
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        Self { create: true, hold: None, start: None, ordered: None, max_deliveries: None }
    }
}

impl ConsumerOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether a missing one is created. Otherwise that is [`Error::NoConsumer`](crate::Error::NoConsumer).
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Sets whether no trim may pass it. Without this call an existing one keeps its setting.
    pub fn hold(self, hold: bool) -> Self {
        Self { hold: Some(hold), ..self }
    }

    /// Where a new one starts. An existing one stays where it is.
    pub fn start(self, position: u64) -> Self {
        Self { start: Some(position), ..self }
    }

    /// Sets whether a group hands out a record only when every earlier one with its key is acknowledged or dead.
    /// Records without a key wait for nothing. Without this call an existing group keeps its setting.
    pub fn ordered(self, ordered: bool) -> Self {
        Self { ordered: Some(ordered), ..self }
    }

    /// Sets how often a group hands out a record before that is [dead](crate::Group::dead). Zero removes the limit.
    /// Without this call an existing group keeps its setting.
    pub fn max_deliveries(self, max_deliveries: u32) -> Self {
        Self { max_deliveries: Some(max_deliveries), ..self }
    }

    /// What these options make of a group's rules.
    fn rules(self, stored: Rules) -> Rules {
        Rules {
            ordered: self.ordered.unwrap_or(stored.ordered),
            max_deliveries: self.max_deliveries.unwrap_or(stored.max_deliveries),
        }
    }
}
