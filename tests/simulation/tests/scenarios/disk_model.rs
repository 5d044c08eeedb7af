//! The simulated disk is as hostile as it claims. Every other test here rests on that.

use std::collections::BTreeSet;
use std::sync::Arc;

use firmlog::disk::{Access, Caching, Disk, File};
use firmlog_simulation::{BLOCK_BYTES, Fault, Loss, Machine, SECTOR_BYTES};

use crate::support::{after_cut, after_cuts};

/// Three durable blocks of ones. A cached file needs no aligned memory.
fn file_of_ones(machine: &Machine) -> Arc<dyn File> {
    machine.set_file("data", &[1; 3 * BLOCK_BYTES]);
    open_cached(&machine.spawn(), "data")
}

fn open_cached(disk: &dyn Disk, name: &str) -> Arc<dyn File> {
    disk.open(name, Access::Create, Caching::Cached).unwrap()
}

/// What each sector of the middle block holds after many cuts: one value, or `None` for noise.
fn outcomes(machine: &Machine) -> BTreeSet<Vec<Option<u8>>> {
    let outcome = |(crashed, _): (Machine, _)| {
        let bytes = crashed.file("data").unwrap();
        let blocks: Vec<_> = bytes.chunks(BLOCK_BYTES).collect();
        assert!(blocks[0] == [1; BLOCK_BYTES] && blocks[2] == [1; BLOCK_BYTES], "a neighbour was harmed");
        let value = |sector: &[u8]| sector.iter().all(|&byte| byte == sector[0]).then_some(sector[0]);
        blocks[1].chunks(SECTOR_BYTES).map(value).collect()
    };
    after_cuts(machine, 300).map(outcome).collect()
}

#[test]
fn an_unsynced_write_is_kept_lost_or_torn_and_a_synced_one_is_kept() {
    let machine = Machine::new(1);
    let file = file_of_ones(&machine);
    file.write_all_at(&[2; BLOCK_BYTES], BLOCK_BYTES as u64).unwrap();
    let unsynced = outcomes(&machine);
    assert!(unsynced.contains(&vec![Some(1); 8]) && unsynced.contains(&vec![Some(2); 8]));
    assert!(unsynced.iter().any(|sectors| sectors[0] == Some(1) && sectors[7] == Some(2)));
    file.sync().unwrap();
    assert_eq!(outcomes(&machine), [vec![Some(2); 8]].into());
}

#[test]
fn a_block_rewritten_with_the_same_bytes_can_become_noise() {
    let machine = Machine::new(1);
    file_of_ones(&machine).write_all_at(&[1; BLOCK_BYTES], BLOCK_BYTES as u64).unwrap();
    let noisy_sectors = |sectors: &Vec<Option<u8>>| sectors.iter().filter(|value| value.is_none()).count();
    assert_eq!(BTreeSet::from_iter(outcomes(&machine).iter().map(noisy_sectors)), [0, 1, 8].into());
}

#[test]
fn after_a_failed_sync_only_writing_again_saves_the_bytes() {
    let machine = Machine::new(1);
    let file = file_of_ones(&machine);
    file.write_all_at(&[2; BLOCK_BYTES], BLOCK_BYTES as u64).unwrap();
    machine.arm(0, Fault::FailedSync);
    file.sync().unwrap_err();
    file.sync().unwrap();
    assert_eq!(machine.file("data").unwrap()[BLOCK_BYTES], 2);
    assert!(outcomes(&machine).contains(&vec![Some(1); 8]));
    file.write_all_at(&[2; BLOCK_BYTES], BLOCK_BYTES as u64).unwrap();
    file.sync().unwrap();
    assert_eq!(outcomes(&machine), [vec![Some(2); 8]].into());
}

#[test]
fn any_subset_of_unsynced_names_and_lengths_is_forgotten() {
    let machine = Machine::new(1);
    let (file, process) = (file_of_ones(&machine), machine.spawn());
    machine.set_file("removed", b"");
    machine.set_file("old name", b"");
    open_cached(&process, "created").sync().unwrap();
    process.rename("old name", "new name").unwrap();
    process.remove("removed").unwrap();
    file.truncate(0).unwrap();
    let state = |(crashed, _): (Machine, _)| (crashed.file_names(), crashed.file("data").unwrap().len());
    assert_eq!(BTreeSet::from_iter(after_cuts(&machine, 300).map(state)).len(), 16);
}

#[test]
fn a_new_folder_is_forgotten_until_its_ancestors_are_synced() {
    let machine = Machine::new(1);
    let process = machine.spawn();
    open_cached(&process, "data");
    process.sync_folder().unwrap();
    assert!(after_cut(&machine, Loss::Everything, 0).file_names().is_empty());
    process.sync_ancestors().unwrap();
    assert_eq!(after_cut(&machine, Loss::Everything, 0).file_names(), ["data"]);
}

#[test]
#[should_panic(expected = "is not aligned")]
fn misaligned_direct_io_is_caught() {
    let process = Machine::new(1).spawn();
    let _ = Disk::open(&process, "data", Access::Create, Caching::Direct).unwrap().write_at(&[0; 512], 0);
}
