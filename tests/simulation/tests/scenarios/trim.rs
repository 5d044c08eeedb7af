//! Crashes during a trim.

use std::collections::BTreeSet;

use firmlog::Trim;
use firmlog_simulation::Machine;

use crate::support::*;

#[test]
fn a_crash_at_each_step_of_a_multi_segment_trim_leaves_the_old_start_or_the_new() {
    let all = records(0..5, 40_000);
    let machine = Machine::new(1);
    let log = open(&machine);
    append_each(&log, &all);
    let files = segments(&machine);
    assert_eq!(files.len(), 5);

    // Returns the earliest position.
    let check = |crashed: &Machine, context: &str| {
        // A reader removes no leftovers, and must not need to.
        let reader = open_reader(&crashed.fork(0));
        assert_holds(&reader, &all[reader.earliest_position().unwrap() as usize..], context);
        let log = open(crashed);
        let earliest = log.earliest_position().unwrap() as usize;
        assert_holds(&log, &all[earliest..], context);
        assert_eq!(segments(crashed), files[earliest..], "{context}");
        earliest
    };
    let mut starts = BTreeSet::new();
    let copies = before_each_step(&machine, || _ = log.trim(Trim::new().before(3)).unwrap());
    for (step, (_, copy)) in copies.iter().enumerate() {
        starts.extend(
            after_cuts(copy, 20).map(|(crashed, cut)| check(&crashed, &format!("{cut} at step {step}"))),
        );
        starts.insert(check(copy, &format!("a kill at step {step}")));
    }
    assert_eq!(starts, [0, 3].into());

    let mut leftovers = BTreeSet::new();
    for (crashed, cut) in after_cuts(&machine, 60) {
        leftovers.insert(Vec::from_iter(segments(&crashed).into_iter().filter(|name| *name < files[3])));
        assert_eq!(check(&crashed, &cut), 3, "{cut} after the trim had returned");
    }
    assert_eq!(leftovers.len(), 8, "some subset of the three removals was not tried");
}
