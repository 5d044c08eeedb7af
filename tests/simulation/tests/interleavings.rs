//! The writer's threads in seeded interleavings. The `interleaving-soak` binary runs more of the same.

use firmlog_simulation::interleaving::{Counts, run, sharing};
use firmlog_simulation::rogue::{REQUEST, Victim};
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

#[test]
fn processes_that_share_a_log_see_no_error_and_lose_nothing_when_their_hosts_die() {
    let mut counts = sharing::Counts::default();
    // In the last three, a host fails while a handle is being opened.
    (0..200).chain([341, 765, 2013]).for_each(|seed| sharing::run(seed, &mut counts));
    figure(&counts.to_string());
    let sharing::Counts { hosts_killed, failed_waits, timeouts, calls_stopped, lost_races, .. } = counts;
    let cases = [hosts_killed, failed_waits, timeouts, calls_stopped, lost_races];
    assert!(!cases.contains(&0), "some case never comes up: {counts:?}");
}

#[test]
fn a_seed_reproduces_its_hand_overs() {
    let outcome = |seed| {
        let mut counts = sharing::Counts::default();
        sharing::run(seed, &mut counts);
        counts
    };
    for seed in 0..10 {
        assert_eq!(outcome(seed), outcome(seed), "seed {seed} ran differently");
    }
}

#[test]
fn no_bytes_from_a_guest_harm_the_host_or_the_other_guests() {
    let (folder, mut rng) = (firmlog_tests::scratch(), fastrand::Rng::with_seed(1));
    let victim = Victim::open(folder.path());
    let mut taken = 0;
    for _ in 0..2_000 {
        let mut bytes = [REQUEST, REQUEST].concat();
        (0..rng.usize(..4)).for_each(|_| bytes[rng.usize(..2 * REQUEST.len())] = rng.u8(..) >> rng.u8(..8));
        let scribbles: Vec<_> =
            (0..rng.usize(..3)).map(|_| (rng.usize(..40), rng.u64(..) >> rng.u8(..64))).collect();
        taken += victim.endure(&bytes, &scribbles);
    }
    assert!(
        (100..3_000).contains(&taken),
        "{taken} records got in, so the edits are all harmless or all fatal"
    );
}
