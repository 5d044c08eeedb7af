//! The writer's threads in seeded interleavings. The `interleaving-soak` binary runs more of the same.

use firmlog_simulation::interleaving::{Counts, run};
use firmlog_tests::figure;

#[test]
fn every_call_returns_and_no_acknowledged_record_is_lost_in_any_order_of_the_threads() {
    let mut counts = Counts::default();
    (0..500).for_each(|seed| run(seed, &mut counts));
    figure(&counts.to_string());
    let Counts {
        rolls,
        calls_stopped,
        calls_without_space,
        calls_after_close,
        interrupts,
        dozes,
        repeats,
        ..
    } = counts;
    let cases = [rolls, calls_stopped, calls_without_space, calls_after_close, interrupts, dozes, repeats];
    assert!(!cases.contains(&0), "some case never comes up: {counts:?}");
}

#[test]
fn a_seed_reproduces_its_interleaving() {
    let outcome = |seed| {
        let mut counts = Counts::default();
        run(seed, &mut counts);
        counts
    };
    for seed in 0..20 {
        assert_eq!(outcome(seed), outcome(seed), "seed {seed} ran differently");
    }
}
