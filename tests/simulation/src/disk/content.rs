//! One file's bytes: what reads see, and what a power cut may leave of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use super::{BLOCK_BYTES, Loss, SECTOR_BYTES};

static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

/// Shared between snapshots until it changes. Zeros take no memory.
#[derive(Clone, Default)]
pub struct Block(Option<Arc<[u8]>>);

impl Block {
    pub fn new(bytes: &[u8]) -> Self {
        assert_eq!(bytes.len(), BLOCK_BYTES);
        Self((bytes != ZEROS).then(|| bytes.into()))
    }

    fn bytes(&self) -> &[u8] {
        self.0.as_deref().unwrap_or(&ZEROS)
    }

    fn changed(&self, change: impl FnOnce(&mut [u8])) -> Self {
        let mut bytes: Arc<[u8]> = self.bytes().into();
        change(Arc::get_mut(&mut bytes).expect("it is new"));
        Self(Some(bytes))
    }
}

/// A block whose place on the medium may hold something other than what reads see.
#[derive(Clone)]
struct Doubt {
    /// What it held before, starting with the durable value.
    earlier: Vec<Block>,
    /// The drive was writing to it. Otherwise it was only cut off the file.
    written: bool,
    /// A sync failed, and the kernel took it for clean. Only another write makes a sync save it.
    abandoned: bool,
}

#[derive(Clone, Default)]
pub struct Content {
    len: usize,
    /// What lies past the end of this is zeros.
    blocks: Vec<Block>,
    doubts: BTreeMap<usize, Doubt>,
    /// The lengths since the last sync, starting with the durable one.
    earlier_lens: Vec<usize>,
}

impl Content {
    pub fn durable(bytes: &[u8]) -> Self {
        let mut content = Self::default();
        content.write(bytes, 0);
        content.sync();
        content
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn block_count(&self) -> usize {
        self.len.div_ceil(BLOCK_BYTES)
    }

    pub fn read(&self, buffer: &mut [u8], offset: usize) -> usize {
        let count = buffer.len().min(self.len.saturating_sub(offset));
        let mut done = 0;
        while done < count {
            let (index, within) = ((offset + done) / BLOCK_BYTES, (offset + done) % BLOCK_BYTES);
            let part = (BLOCK_BYTES - within).min(count - done);
            let block = self.blocks.get(index).map_or(&ZEROS[..], Block::bytes);
            buffer[done..done + part].copy_from_slice(&block[within..within + part]);
            done += part;
        }
        count
    }

    pub fn write(&mut self, mut bytes: &[u8], mut offset: usize) {
        self.set_len(self.len.max(offset + bytes.len()));
        while !bytes.is_empty() {
            let (index, within) = (offset / BLOCK_BYTES, offset % BLOCK_BYTES);
            let (part, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - within));
            let block = match part.len() {
                BLOCK_BYTES => Block::new(part),
                len => self.block(index).changed(|block| block[within..within + len].copy_from_slice(part)),
            };
            self.replace(index, block, true);
            (bytes, offset) = (rest, offset + part.len());
        }
    }

    pub fn write_blocks(&mut self, blocks: &[Block], first: usize) {
        self.set_len(self.len.max((first + blocks.len()) * BLOCK_BYTES));
        for (index, block) in (first..).zip(blocks) {
            self.replace(index, block.clone(), true);
        }
    }

    /// The drive has made these blocks durable of its own accord.
    pub fn settle_blocks(&mut self, blocks: Range<usize>) {
        self.doubts.retain(|index, _| !blocks.contains(index));
    }

    pub fn set_len(&mut self, len: usize) {
        if len < self.len {
            for index in len.div_ceil(BLOCK_BYTES)..self.blocks.len() {
                if self.blocks[index].0.is_some() {
                    self.replace(index, Block::default(), false);
                }
            }
            self.clear_last_block_from(len);
        }
        if len != self.len {
            self.earlier_lens.push(std::mem::replace(&mut self.len, len));
        }
    }

    pub fn sync(&mut self) {
        self.doubts.retain(|_, doubt| doubt.abandoned);
        self.earlier_lens.clear();
    }

    pub fn fail_sync(&mut self) {
        self.doubts.values_mut().for_each(|doubt| doubt.abandoned = doubt.written);
    }

    pub fn is_settled(&self) -> bool {
        self.doubts.is_empty() && self.earlier_lens.is_empty()
    }

    /// The blocks that hold something other than zeros.
    pub fn used_blocks(&self) -> impl Iterator<Item = usize> {
        self.blocks.iter().enumerate().filter(|(_, block)| block.0.is_some()).map(|(index, _)| index)
    }

    pub fn flip_bit(&mut self, offset: usize, bit: u8) {
        assert!(offset < self.len, "the bit lies past the file's end");
        let block = self.block(offset / BLOCK_BYTES);
        *block = block.changed(|bytes| bytes[offset % BLOCK_BYTES] ^= 1 << bit);
    }

    pub fn cut_power(&mut self, loss: Loss, rng: &mut Rng) {
        // Crashes that harm little get furthest into recovery, so the rate itself varies.
        let harm_percent = [3, 15, 50, 100][rng.usize(..4)];
        for (index, Doubt { earlier, written, .. }) in std::mem::take(&mut self.doubts) {
            let block = self.block(index);
            match loss {
                Loss::Everything => *block = earlier[0].clone(),
                Loss::Noise if written => *block = block.changed(|bytes| rng.fill(bytes)),
                Loss::Random if rng.u8(..100) < harm_percent => *block = harm(block, &earlier, written, rng),
                _ => {}
            }
        }
        let lens = std::mem::take(&mut self.earlier_lens);
        let choice = match loss {
            Loss::Everything => 0,
            Loss::Random => rng.usize(..=lens.len()),
            Loss::Nothing | Loss::Noise => lens.len(),
        };
        self.len = lens.get(choice).copied().unwrap_or(self.len);
        self.blocks.truncate(self.block_count());
        self.clear_last_block_from(self.len);
        self.doubts.clear();
    }

    fn clear_last_block_from(&mut self, len: usize) {
        let (index, within) = (len / BLOCK_BYTES, len % BLOCK_BYTES);
        if within > 0 {
            let block = self.block(index).changed(|bytes| bytes[within..].fill(0));
            self.replace(index, block, true);
        }
    }

    fn block(&mut self, index: usize) -> &mut Block {
        if index >= self.blocks.len() {
            self.blocks.resize(index + 1, Block::default());
        }
        &mut self.blocks[index]
    }

    fn replace(&mut self, index: usize, block: Block, written: bool) {
        let old = if index >= self.blocks.len() && block.0.is_none() {
            Block::default()
        } else {
            std::mem::replace(self.block(index), block)
        };
        let doubt =
            self.doubts.entry(index).or_insert(Doubt { earlier: Vec::new(), written, abandoned: false });
        doubt.earlier.push(old);
        doubt.written |= written;
        doubt.abandoned = false;
    }
}

/// What a power cut makes of a block that it does not spare.
fn harm(newest: &Block, earlier: &[Block], written: bool, rng: &mut Rng) -> Block {
    match rng.u8(..8) {
        _ if !written => earlier[0].clone(),
        0 | 1 => earlier[0].clone(),
        2 => earlier[rng.usize(..earlier.len())].clone(),
        3 => newest.changed(|bytes| rng.fill(bytes)),
        4 => newest.changed(|bytes| {
            let sector = rng.usize(..BLOCK_BYTES / SECTOR_BYTES) * SECTOR_BYTES;
            rng.fill(&mut bytes[sector..sector + SECTOR_BYTES]);
        }),
        _ => newest.changed(|bytes| {
            for sector in (0..BLOCK_BYTES).step_by(SECTOR_BYTES).map(|at| at..at + SECTOR_BYTES) {
                if rng.bool() {
                    let version = &earlier[rng.usize(..earlier.len())];
                    bytes[sector.clone()].copy_from_slice(&version.bytes()[sector]);
                }
            }
        }),
    }
}
