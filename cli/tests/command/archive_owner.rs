//! Root sets the archive of a service's log, and the service folds into it.

use std::fs;
use std::os::unix::fs::chown;

use crate::common::{FIRMLOG, Scratch, run};

#[test]
fn a_service_folds_into_the_archive_that_root_set_wherever_that_is() {
    let scratch = Scratch::new();
    let as_service = |args: &str, input: &str| Some(run(&mut scratch.as_nobody(args)?, input).success());
    if as_service("--version", "").is_none() {
        return;
    }
    fs::create_dir(scratch.path("service")).unwrap();
    chown(scratch.path("service"), Some(65534), Some(65534)).unwrap();
    for (log, archive) in [("service/one", "service/backups/one"), ("service/two", "backups/of/two")] {
        as_service(&format!("append {log}"), "a\n");
        let script = format!("umask 077; \"$0\" archive set {log} {archive}; \"$0\" archive {log}");
        run(scratch.program("sh").args(["-ec", &script, FIRMLOG]), "").success();
        as_service(&format!("append {log}"), "b\n");
        as_service(&format!("archive {log}"), "");
        as_service(&format!("archive verify {archive}"), "");
    }
}
