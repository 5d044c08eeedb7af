//! Records of seeded noise, and a digest that shows whether they came back.

/// The threads together cycle through about this much, or through one batch if that is more.
const CYCLE_BYTES: usize = 512 << 10;

#[derive(Clone, Copy)]
pub struct Shape {
    pub threads: usize,
    pub batch_records: usize,
    pub record_bytes: usize,
}

impl Shape {
    /// How the logs for reading and reopening are written.
    pub const PREPARED: Self = Self { threads: 1, batch_records: 4096, record_bytes: 256 };

    pub fn batch_bytes(self) -> usize {
        self.batch_records * self.record_bytes
    }
}

/// What one thread appends, over and over.
pub struct Payload {
    shape: Shape,
    noise: Vec<u8>,
}

impl Payload {
    pub fn new(shape: Shape, thread: usize) -> Self {
        let batches = (CYCLE_BYTES / shape.threads / shape.batch_bytes()).max(1);
        let mut noise = vec![0; batches * shape.batch_bytes()];
        fastrand::Rng::with_seed(thread as u64).fill(&mut noise);
        Self { shape, noise }
    }

    pub fn batches(&self) -> Vec<Vec<&[u8]>> {
        let batches = self.noise.chunks(self.shape.batch_bytes());
        batches.map(|batch| batch.chunks(self.shape.record_bytes).collect()).collect()
    }

    pub fn records(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.noise.chunks(self.shape.record_bytes).cycle()
    }
}

/// Depends on the bytes of the records and on their order, at a few nanoseconds a record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    pub records: u64,
    sum: u64,
}

impl Digest {
    #[inline]
    pub fn add(&mut self, record: &[u8]) {
        let (words, _) = record.as_chunks();
        let sum = words.iter().fold(0, |sum: u64, word| sum.wrapping_add(u64::from_le_bytes(*word)));
        self.sum = self.sum.wrapping_mul(31).wrapping_add(sum);
        self.records += 1;
    }
}
