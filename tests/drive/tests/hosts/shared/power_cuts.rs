//! The power is cut under eight writers, while some of them are being killed.

use std::time::Duration;

use firmlog::Trim;
use firmlog_drive::{FileSystem, Spec};
use firmlog_tests::crew::{self, Crew, Tally};
use firmlog_tests::{figure, setting};

use crate::each_backend_on;

const FILE_SYSTEMS: [FileSystem; 3] = [FileSystem::Ext4, FileSystem::Ext4WithoutJournal, FileSystem::Xfs];
/// `make soak` asks for 200, through `FIRMLOG_TEST_CUTS`.
const CUTS: u64 = 6;

#[test]
fn eight_writers_lose_move_and_double_nothing_in_power_cuts() {
    let member = crew::member();
    let cuts_per_drive = setting("FIRMLOG_TEST_CUTS", CUTS).div_ceil(2 * FILE_SYSTEMS.len() as u64);
    let (mut tally, mut cuts, first_seed) = (Tally::default(), 0, setting("FIRMLOG_TEST_SEED", 1));
    for (seed, file_system) in (first_seed..).zip(FILE_SYSTEMS) {
        println!("on {file_system:?}, with seed {seed}:");
        each_backend_on(Spec { seed, bytes: 512 << 20, ..Spec::new(file_system) }, |drive, site| {
            // Without a journal, a cut can spoil a log's creation.
            drop(site.rolling_writer());
            drive.delay_writes(Duration::from_micros(300));
            let (is_cut, mut random) = (|| !drive.has_power(), fastrand::Rng::with_seed(seed + cuts));
            let mut crew = Crew::new(&member, site, random.u64(..), &is_cut, &mut tally);
            for cuts_left in (0..cuts_per_drive).rev() {
                drive.cut_after(random.u32(..[1000, 300, 1000, 40][cuts_left as usize % 4]));
                while drive.has_power() {
                    crew.disturb();
                }
                // Nobody tells them to: each has to get an error.
                crew.await_ends();
                drive.power_on().unwrap();
                cuts += 1;
                // After the other cuts, it is the members who recover the log.
                if cuts_left % 3 == 0 {
                    let log = site.options().tiny_id_list().open(&site.path).unwrap();
                    crew.check(&log);
                    log.trim(Trim::new().max_records(0)).unwrap();
                }
            }
        });
    }
    assert!(tally.acknowledged > 0, "only {tally}");
    figure(&format!("{cuts} power cuts, {tally}"));
}
