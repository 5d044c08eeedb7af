//! Consumers and groups: named, durable bookmarks that any process can use beside a live writer.

pub mod consumer;
pub mod dir;
pub mod group;
mod handle;
pub mod lag;
pub mod opening;

pub(crate) use handle::{BookmarkHandle, delete};

/// How to open a consumer or a group. The defaults create it at the earliest position, without a hold.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct ConsumerOptions {
    create: bool,
    hold: Option<bool>,
    start: Option<u64>,
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        Self { create: true, hold: None, start: None }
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
}
