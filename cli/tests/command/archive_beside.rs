//! Two archivers of one log that race for the same objects in a directory.

use crate::common::{Scratch, numbered_lines};

#[test]
fn every_fold_succeeds_beside_a_running_archiver() {
    let scratch = Scratch::with_lines("");
    scratch.run("archive set log vault").success();
    let _archiver = scratch.start("archive log --follow --interval 1ms");
    let mut writer = scratch.start("append log");
    for round in 0..100 {
        writer.send(&numbered_lines(round * 500..(round + 1) * 500));
        scratch.run("archive log").success();
    }
    writer.finish().success();
    scratch.run("archive log").success();
    assert_eq!(scratch.run("archive verify vault --json").json()["next_position"], 50_000);
}
