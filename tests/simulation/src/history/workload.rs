//! The batches that histories append.

use std::sync::LazyLock;

use fastrand::Rng;
use firmlog::NO_TIMESTAMP;

use crate::BLOCK_BYTES;
use crate::model::{Batch, Model, SOURCES};

/// What the format adds to a record that is appended alone.
const FRAME_BYTES: usize = 28;

pub const KEYS: [Option<&[u8]>; 5] = [None, Some(b""), Some(b"ada"), Some(b"bob"), Some(&[7; 300])];

/// Records are slices of this, so making and keeping them costs nothing. Its end is zeros, which
/// look like blocks that were never written.
static POOL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut pool = vec![0; 4 << 20];
    Rng::with_seed(0).fill(&mut pool[..15 << 18]);
    pool
});

#[derive(Clone, Copy, Debug)]
pub enum Workload {
    Mixed,
    /// Now and then a batch is large enough to be streamed, and to take recovery several patches.
    Bulky,
    /// Single records of one size, so that stale frames lie just where new ones would.
    Fixed(usize),
}

impl Workload {
    pub fn choose(rng: &mut Rng) -> Self {
        match rng.u8(..16) {
            0 => Self::Bulky,
            1..=3 => Self::Fixed([1, 2, 4][rng.usize(..3)] * BLOCK_BYTES - FRAME_BYTES),
            4 => Self::Fixed(rng.usize(..6000)),
            _ => Self::Mixed,
        }
    }

    /// A batch for the end of `model`. Its mark may be one that the log must refuse.
    pub fn batch(self, model: &Model, now_ns: i64, rng: &mut Rng) -> Batch {
        let (count, lengths) = match (self, rng.u8(..100)) {
            (Self::Fixed(bytes), _) => (1, bytes..=bytes),
            (Self::Bulky, 0..4) => (rng.usize(2..=4), 260_000..=340_000),
            (_, 0..40) => (1, 0..=200),
            (_, 40..60) => (1, 0..=9000),
            (_, 60..80) => (rng.usize(2..8), 0..=4000),
            (_, 80..88) => (rng.usize(20..200), 0..=100),
            (_, 88..94) => (rng.usize(1..3), 10_000..=30_000),
            (_, 94) => (1, 60_000..=80_000),
            _ => (0, 0..=0),
        };
        let records = (0..count).map(|_| record(rng.usize(lengths.clone()), rng)).collect();
        let is_plain = matches!(self, Self::Fixed(_));
        let timestamps = (!is_plain && rng.u8(..4) == 0).then(|| {
            let time =
                |_| if rng.u8(..8) == 0 { NO_TIMESTAMP } else { now_ns + rng.i64(-50_000_000..50_000_000) };
            (0..count).map(time).collect()
        });
        let keys = (!is_plain && rng.u8(..4) == 0)
            .then(|| (0..count).map(|_| KEYS[rng.usize(..KEYS.len())]).collect());
        let mark = (count == 0 || !is_plain && rng.u8(..4) == 0).then(|| {
            let source = SOURCES[rng.usize(..SOURCES.len())];
            (source, (model.submitted_mark(source).unwrap_or(0) + rng.u64(..12)).saturating_sub(1))
        });
        Batch {
            first: model.submitted_end(),
            records,
            timestamps,
            keys,
            mark,
            id: None,
            arrival_ns: model.arrival_at(now_ns),
        }
    }
}

fn record(bytes: usize, rng: &mut Rng) -> &'static [u8] {
    &POOL[rng.usize(..=POOL.len() - bytes)..][..bytes]
}
