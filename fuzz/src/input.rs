//! Turns the fuzzer's bytes into choices and edits.

use crate::layout::{envelope, set_u32};

/// The bytes that are left. Past their end there are zeros.
pub struct Input<'a>(pub &'a [u8]);

impl Input<'_> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.byte()) % count
    }

    /// Each of the remaining edits, with a byte that says where it goes.
    pub fn edits(mut self) -> impl Iterator<Item = (usize, Edit)> {
        std::iter::from_fn(move || (!self.0.is_empty()).then(|| (self.byte().into(), self.edit())))
    }

    fn edit(&mut self) -> Edit {
        let (shape, low) = (self.byte(), self.byte());
        // Fields crowd the start of everything, so half of all edits stay near it.
        let high = if shape & 0x80 == 0 { 0 } else { self.byte() };
        let width = 1 << (shape & 3);
        let change = match (shape >> 2) & 7 {
            0..=2 => Change::Overwrite((0..width).map(|_| self.byte()).collect()),
            3 | 4 => Change::Add(self.byte() as i8),
            5 => Change::Overwrite([vec![0xff; width - 1], vec![self.byte()]].concat()),
            6 => Change::Insert((0..self.below(40)).map(|_| self.byte()).collect()),
            _ => Change::Remove(self.byte().into()),
        };
        Edit { at: u16::from_le_bytes([low, high]).into(), change }
    }
}

pub struct Edit {
    at: usize,
    change: Change,
}

enum Change {
    Overwrite(Vec<u8>),
    /// To the little-endian number that starts there.
    Add(i8),
    Insert(Vec<u8>),
    Remove(usize),
}

impl Edit {
    pub fn apply(&self, bytes: &mut Vec<u8>) {
        let at = self.at % (bytes.len() + 1);
        let rest = &mut bytes[at..];
        match &self.change {
            Change::Overwrite(new) => rest.iter_mut().zip(new).for_each(|(old, new)| *old = *new),
            Change::Add(step) => {
                let len = rest.len().min(8);
                let mut number = [0; 8];
                number[..len].copy_from_slice(&rest[..len]);
                let sum = u64::from_le_bytes(number).wrapping_add_signed((*step).into());
                rest[..len].copy_from_slice(&sum.to_le_bytes()[..len]);
            }
            Change::Insert(new) => drop(bytes.splice(at..at, new.iter().copied())),
            Change::Remove(len) => drop(bytes.drain(at..bytes.len().min(at + len))),
        }
    }

    /// Edits the envelope at the start of `room`, lets `mend` adjust it, and makes it verify again.
    pub fn apply_to_envelope(&self, room: &mut [u8], mend: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = room[..envelope::len(room).min(room.len())].to_vec();
        let len_before = bytes.len();
        self.apply(&mut bytes);
        mend(&mut bytes);
        bytes.resize(bytes.len().clamp(envelope::HEADER_BYTES, room.len()), 0);
        room[..bytes.len()].copy_from_slice(&bytes);
        if bytes.len() != len_before {
            set_u32(room, envelope::LENGTH_AT, (bytes.len() - envelope::HEADER_BYTES) as u32);
        }
        envelope::repair_checksum(room);
    }
}
