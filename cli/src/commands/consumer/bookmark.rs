//! A name on the command line, which may be a consumer's or a group's.

use firmlog::{Consumer, ConsumerOptions, Error, Group, Lag, Log, Result};

pub enum Bookmark {
    Consumer(Consumer),
    Group(Group),
}

impl Bookmark {
    pub fn open(log: &Log, name: &str, is_group: bool, options: ConsumerOptions) -> Result<Self> {
        if is_group {
            log.group(name, options).map(Self::Group)
        } else {
            log.consumer(name, options).map(Self::Consumer)
        }
    }

    /// One that exists, of either kind.
    pub fn find(log: &Log, name: &str, options: ConsumerOptions) -> Result<Self> {
        match Self::open(log, name, false, options.create(false)) {
            // If the name itself is at fault, the second try says the same.
            Err(Error::InvalidArgument(_)) => Self::open(log, name, true, options.create(false)),
            found => found,
        }
    }

    pub fn is_group(&self) -> bool {
        matches!(self, Self::Group(_))
    }

    pub fn position(&self) -> Result<u64> {
        match self {
            Self::Consumer(consumer) => consumer.position(),
            Self::Group(group) => group.position(),
        }
    }

    pub fn hold(&self) -> Result<bool> {
        match self {
            Self::Consumer(consumer) => consumer.hold(),
            Self::Group(group) => group.hold(),
        }
    }

    /// Whether it is ordered, and its limit of deliveries.
    pub fn rules(&self) -> Result<(bool, Option<u32>)> {
        match self {
            Self::Consumer(_) => Ok((false, None)),
            Self::Group(group) => Ok((group.ordered()?, group.max_deliveries()?)),
        }
    }

    pub fn lag(&self) -> Result<Lag> {
        match self {
            Self::Consumer(consumer) => consumer.lag(),
            Self::Group(group) => group.lag(),
        }
    }

    pub fn pending_records(&self) -> Result<u64> {
        match self {
            Self::Consumer(_) => Ok(0),
            Self::Group(group) => Ok((group.pending()?.len() + group.dead()?.len()) as u64),
        }
    }

    pub fn seek(&self, position: u64) -> Result<()> {
        match self {
            Self::Consumer(consumer) => consumer.seek(position),
            Self::Group(group) => group.seek(position),
        }
    }
}
