//! Random histories against the model. The `simulation-soak` binary runs more of the same.

use firmlog_simulation::{Counts, Kind, run};
use firmlog_tests::figure;

/// Runs seeds of one kind until `is_enough`.
fn run_until(kind: Kind, is_enough: fn(&Counts) -> bool) -> Counts {
    let mut counts = Counts::default();
    for seed in (0..).filter(|&seed| Kind::of(seed) == kind) {
        counts += run(seed).0;
        if is_enough(&counts) {
            break;
        }
    }
    figure(&counts.to_string());
    counts
}

#[test]
fn long_histories_survive_crashes_and_failures_at_random_steps() {
    let counts = run_until(Kind::Long, |counts| counts.crashes() >= 6_000);
    assert!(counts.kills > 0 && counts.failures > 0 && counts.refusals > 0, "some faults never strike");
    assert!(counts.repeats > 0, "no batch is sent again");
    assert!(counts.compressions > 0, "no segment is ever compressed");
}

#[test]
fn short_histories_survive_a_crash_at_every_step() {
    run_until(Kind::EveryStep, |counts| counts.power_cuts >= 20_000);
}

#[test]
fn flipped_bits_and_misdirected_writes_never_give_wrong_data() {
    let counts = run_until(Kind::Damage, |counts| counts.damages >= 600);
    assert!(counts.losses > 0, "the damage never hits a record");
}

#[test]
fn a_seed_reproduces_its_run() {
    let outcome = |seed| {
        let (counts, machine) = run(seed);
        let files: Vec<_> =
            machine.file_names().into_iter().map(|name| (machine.file(&name), name)).collect();
        (counts, machine.steps(), files)
    };
    for seed in 0..8 {
        assert!(outcome(seed) == outcome(seed), "seed {seed} ran differently");
    }
}

/// The write of a root goes astray just before a trimmed segment is removed. Closing reports that, and nothing is lost.
#[test]
fn a_log_whose_root_was_misdirected_opens_whole() {
    let counts = run(3_000_055).0;
    assert_eq!((counts.damages, counts.losses), (1, 0));
}
