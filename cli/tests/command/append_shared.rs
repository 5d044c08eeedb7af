//! `firmlog append --shared`: several commands on one log.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::thread;

use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use crate::common::{Running, Scratch};

const APPEND: &str = "append log --shared --print-positions";

fn events(ids: impl IntoIterator<Item: std::fmt::Display>) -> String {
    ids.into_iter().map(|id| format!("{{\"id\":\"{id}\"}}\n")).collect()
}

/// The first command on a new log. It has appended one record.
fn host(scratch: &Scratch) -> Running {
    let mut host = scratch.start(APPEND);
    assert_eq!(append(&mut host, "host\n"), "0");
    host
}

fn append(command: &mut Running, line: &str) -> String {
    command.send(line);
    command.line()
}

fn pause(command: &Running) {
    command.signal(Signal::SIGSTOP);
    waitpid(Pid::from_raw(command.child.id() as i32), Some(WaitPidFlag::WUNTRACED)).unwrap();
}

/// Runs a command for each input, all at once, and returns the positions that each has printed.
fn append_together(scratch: &Scratch, options: &str, inputs: &[String]) -> Vec<String> {
    let args = format!("{APPEND} {options}");
    thread::scope(|scope| {
        let runs: Vec<_> =
            inputs.iter().map(|input| scope.spawn(|| scratch.feed(&args, input.as_str()))).collect();
        runs.into_iter().map(|run| run.join().unwrap().ends(0, &[])).collect()
    })
}

/// The log holds exactly the lines of the inputs, each at the position that was printed for it.
fn assert_positions_are_true(scratch: &Scratch, inputs: &[String], printed: &[String]) {
    let mut told = BTreeMap::new();
    for (input, positions) in inputs.iter().zip(printed) {
        assert_eq!(input.lines().count(), positions.lines().count());
        for (line, position) in input.lines().zip(positions.lines()) {
            assert_eq!(*told.entry(position.parse::<usize>().unwrap()).or_insert(line), line);
        }
    }
    assert!(scratch.run("read log").text().lines().enumerate().eq(told));
}

#[test]
fn commands_that_start_together_create_one_log_and_print_true_positions() {
    let scratch = Scratch::new();
    let inputs: Vec<_> =
        (0..4).map(|command| events((0..5000).map(|line| format!("{command}-{line}")))).collect();
    let printed = append_together(&scratch, "--segment-bytes 64KiB", &inputs);
    assert_positions_are_true(&scratch, &inputs, &printed);
}

#[test]
fn commands_with_overlapping_ids_append_each_once() {
    let scratch = Scratch::new();
    let inputs = [events(0..2000), events((0..2000).rev()), events(1000..3000), events([7, 7, 2500, 7])];
    let printed = append_together(&scratch, "--id-field id", &inputs);
    assert_positions_are_true(&scratch, &inputs, &printed);
    assert_eq!(scratch.status()["next_position"], 3000);
}

#[test]
fn commands_wait_for_the_archive_together() {
    let scratch = Scratch::with_lines("");
    scratch.run("archive set log vault").success();
    let inputs = [events(0..300), events(200..500), events(400..700)];
    let printed = append_together(&scratch, "--id-field id --wait-archived", &inputs);
    assert_positions_are_true(&scratch, &inputs, &printed);
    assert_eq!(scratch.status()["archive"]["archived_position"], 700);

    // A repeat waits for an original that came from a command which did not.
    let mut waiting = scratch.start(&format!("{APPEND} --id-field id --wait-archived"));
    assert_eq!(append(&mut waiting, &events([700])), "700");
    scratch.feed("append log --shared --id-field id", events([701])).success();
    assert_eq!(append(&mut waiting, &events([701])), "701");
    assert_eq!(scratch.status()["archive"]["archived_position"], 702);
}

#[test]
fn a_killed_host_costs_the_others_nothing() {
    let scratch = Scratch::new();
    let host = host(&scratch);
    let mut guests = [(); 3].map(|()| scratch.start(APPEND));
    let mut inputs = vec![String::new(); 3];
    for round in 0..40 {
        for (number, guest) in guests.iter_mut().enumerate() {
            let lines = events((0..200).map(|line| format!("{number}-{round}-{line}")));
            guest.send(&lines);
            inputs[number] += &lines;
        }
        // More than a pipe holds has been sent, so the guests are at work.
        if round == 25 {
            host.signal(Signal::SIGKILL);
        }
    }
    let mut printed = guests.map(|guest| guest.finish().text()).to_vec();
    inputs.push("host\n".into());
    printed.push("0\n".into());
    assert_positions_are_true(&scratch, &inputs, &printed);
}

#[test]
fn a_paused_host_is_named_at_the_timeout() {
    let scratch = Scratch::new();
    let host = host(&scratch);
    pause(&host);
    let words = [&format!("its host in process {} ", host.child.id()), "--timeout", "nothing was appended"];
    for options in ["", "--id-field id"] {
        let printed =
            scratch.feed(&format!("{APPEND} --timeout 50ms {options}"), events(0..3)).ends(3, &words);
        assert_eq!(printed, "");
    }
    host.signal(Signal::SIGCONT);
    host.finish().success();
    assert_eq!(scratch.run("read log").text(), "host\n");
}

#[test]
fn a_bad_timeout_creates_nothing() {
    let scratch = Scratch::new();
    scratch.run("append log --timeout 5s").ends(2, &["--shared"]);
    scratch.run("append log --shared --timeout 5").ends(2, &["--timeout", "without a unit"]);
    scratch.run("append log --shared --timeout 0").ends(2, &["--timeout is "]);
    assert!(!scratch.path("log").exists());
}

#[test]
fn shared_and_exclusive_commands_say_why_they_keep_each_other_out() {
    let scratch = Scratch::new();
    let host = host(&scratch);
    scratch
        .feed("append log --wait 0", "refused\n")
        .ends(3, &["--shared joins them", "nothing was appended"]);
    host.finish().success();

    let mut exclusive = scratch.start("append log --print-positions");
    assert_eq!(append(&mut exclusive, "exclusive\n"), "1");
    let holder = format!("process {} ", exclusive.child.id());
    scratch.feed("append log --shared --wait 0", "refused\n").ends(3, &[&holder, "does not share"]);
    let mut waiting = scratch.start(&format!("{APPEND} --wait 1h"));
    waiting.send("shared\n");
    exclusive.finish().success();
    assert_eq!(waiting.finish().text(), "2\n");
}

#[test]
fn an_interrupted_run_counts_only_its_own_records() {
    let scratch = Scratch::new();
    let (mut host, mut guest) = (host(&scratch), scratch.start(&format!("{APPEND} --id-field id")));
    assert_eq!(append(&mut guest, &events(["a"])), "1");
    assert_eq!(append(&mut host, "host\n"), "2");
    assert_eq!(append(&mut guest, &events(["b"])), "3");
    assert_eq!(append(&mut guest, &events(["a"])), "1");
    assert_eq!(append(&mut host, "host\n"), "4");
    for (command, summary) in [
        (host, "interrupted; appended 3 records before that, among positions 0 to 4\n"),
        (guest, "interrupted; appended 2 records before that, among positions 1 to 3; skipped 1 repeat "),
    ] {
        command.signal(Signal::SIGINT);
        let outcome = command.wait();
        assert_eq!(outcome.status.signal(), Some(Signal::SIGINT as i32));
        assert!(outcome.stderr.contains(summary), "{}", outcome.stderr);
    }
}
