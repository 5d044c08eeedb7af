//! Writers are killed at random, the host included.

use firmlog::Compression;
use firmlog_tests::crew::{self, Crew, Tally};
use firmlog_tests::{each_backend, figure, setting};

/// `make soak` asks for 1,000, through `FIRMLOG_TEST_KILLS`.
const KILLS: u64 = 60;
const KILLS_PER_LOG: u64 = 50;

#[test]
fn eight_writers_that_are_killed_at_random_lose_move_and_double_nothing() {
    let member = crew::member();
    let (kills, mut seed) = (setting("FIRMLOG_TEST_KILLS", KILLS), setting("FIRMLOG_TEST_SEED", 1));
    let mut tally = Tally::default();
    each_backend(|site| {
        let end = tally.kills + kills.div_ceil(2);
        while tally.kills < end {
            println!("with seed {seed}:");
            let (site, logs_end) =
                (site.beside(&format!("log-{seed}")), end.min(tally.kills + KILLS_PER_LOG));
            if seed % 4 == 0 {
                site.options().compression(Compression::Zstd).open(&site.path).unwrap();
            }
            let mut crew = Crew::new(&member, &site, seed, &|| false, &mut tally);
            while crew.tally().kills < logs_end {
                crew.disturb();
            }
            crew.disband();
            crew.check(&site.writer());
            std::fs::remove_dir_all(&site.path).unwrap();
            seed += 1;
        }
    });
    assert!(2 * tally.killed_hosts >= tally.kills && tally.acknowledged > 0, "only {tally}");
    figure(&format!("{tally}"));
}
