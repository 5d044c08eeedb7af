//! The stored table of marks: a run of pages in the control file, each in two copies.

use super::file::LogFile;
use crate::format::BLOCK_BYTES;
use crate::format::control::State;
use crate::format::marks::{self, Marks, PageRun, STRIPE_PAGES};
use crate::format::root::StoredMarks;
use crate::io::disk::Buffer;
use crate::{Result, limits};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Whole,
    /// A page has only one readable copy.
    LacksCopy,
    /// A page has none, so marks are missing or out of date.
    LacksPage,
}

/// The marks that the root stands for.
pub fn load(control: &LogFile, state: &State) -> Result<(Marks, Health)> {
    let (mut table, health) = match &state.root.marks {
        StoredMarks::Inline(table) => (table.clone(), Health::Whole),
        StoredMarks::Paged(run) => read(control, run)?,
    };
    if state.settings.resolved_mark_losses > state.root.absorbed_mark_losses {
        table.raise_all(&state.settings.healed_marks, limits::MARKS_BYTES);
    }
    Ok((table, health))
}

fn read(control: &LogFile, run: &PageRun) -> Result<(Marks, Health)> {
    let (mut table, mut health) = (Marks::default(), Health::Whole);
    for numbers in within_stripes(run.first..run.end) {
        let read_copy = |copy| {
            let mut blocks = buffer(control, numbers.len())?;
            control.read_what_remains(&mut blocks, marks::page_offset(numbers.start, copy)).map(|_| blocks)
        };
        let copies = [read_copy(0)?, read_copy(1)?];
        for (index, number) in numbers.enumerate() {
            let pages =
                copies.each_ref().map(|blocks| run.decode_page(number, &blocks[index * BLOCK_BYTES..]));
            let is_applied = pages[0].or(pages[1]).and_then(|entries| table.apply_encoded(entries)).is_some();
            health = health.max(match pages {
                _ if !is_applied => Health::LacksPage,
                [Some(_), Some(_)] => Health::Whole,
                _ => Health::LacksCopy,
            });
        }
    }
    Ok((table, health))
}

/// Adds `pages` of entries to the end of `run`. The file has room for them, and the caller syncs.
pub fn append(control: &LogFile, run: &mut PageRun, pages: &[Vec<u8>]) -> Result<()> {
    let (first, mut image) = (run.end, Vec::new());
    run.end += pages.len() as u32;
    for numbers in within_stripes(first..run.end) {
        image.clear();
        numbers
            .clone()
            .for_each(|number| run.encode_page(number, &pages[(number - first) as usize], &mut image));
        let mut blocks = buffer(control, numbers.len())?;
        blocks.copy_from_slice(&image);
        (0..2).try_for_each(|copy| control.write(&blocks, marks::page_offset(numbers.start, copy)))?;
    }
    Ok(())
}

/// Splits page numbers into the parts that lie side by side in the file.
fn within_stripes(mut numbers: std::ops::Range<u32>) -> impl Iterator<Item = std::ops::Range<u32>> {
    std::iter::from_fn(move || {
        let part = numbers.start..numbers.end.min((numbers.start + 1).next_multiple_of(STRIPE_PAGES));
        numbers.start = part.end;
        (!part.is_empty()).then_some(part)
    })
}

fn buffer(control: &LogFile, pages: usize) -> Result<Buffer> {
    Buffer::new(pages * BLOCK_BYTES).map_err(|error| control.failed("get memory for", error))
}
