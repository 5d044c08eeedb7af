use super::*;

const SEGMENT_BYTES: usize = 1 << 20;
const READY: Space = Space { used: 0, reserved: SEGMENT_BYTES, capacity: SEGMENT_BYTES };
const NONE: Extras = Extras { mark_bytes: 0, ids: 0 };
const SMALL: Request = Request { bytes: 100, extras: NONE };

fn machine(used: usize) -> Machine {
    Machine::new(
        0,
        false,
        Spaces::new(Segment::Active(Space { used, ..READY }), Some(READY), SEGMENT_BYTES, NONE),
    )
}

fn queue(machine: &mut Machine, stays: bool) -> Actions {
    machine.handle(Event::Queued { records: 1, bytes: 100, stays })
}

#[test]
fn every_queued_batch_has_someone_to_commit_it() {
    for (phase_is_idle, stays) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut machine = machine(0);
        if phase_is_idle {
            assert_eq!(queue(&mut machine, stays).wake_committer, !stays);
            continue;
        }
        queue(&mut machine, true);
        machine.handle(Event::CommitBegan);
        queue(&mut machine, stays);
        let actions = machine.handle(Event::CommitEnded { is_durable: true });
        assert_eq!(
            (actions.finished, actions.needs_leader, actions.wake_committer),
            (Some(1), stays.then_some(2), !stays)
        );
    }
}

#[test]
fn a_roll_into_a_prepared_segment_waits_only_for_what_is_queued() {
    let mut machine = machine(SEGMENT_BYTES - 50);
    queue(&mut machine, true);
    assert_eq!(machine.admission(SMALL), Admission::EndSegment);
    assert!(!machine.handle(Event::Space(SpaceEvent::EndWanted)).end_segment);
    assert_eq!(machine.admission(SMALL), Admission::AfterCommit);
    machine.handle(Event::CommitBegan);
    assert!(machine.handle(Event::CommitEnded { is_durable: true }).end_segment);
    assert_eq!(machine.admission(SMALL), Admission::StartSegment);
    assert!(machine.handle(Event::Space(SpaceEvent::Started)).wake_upkeep);
    assert_eq!(machine.admission(SMALL), Admission::Granted);
    assert!(matches!(machine.next_job(), Some(Job::Record { next: Some(_) })));
}

#[test]
fn no_segment_starts_in_a_file_that_the_root_does_not_name_yet() {
    let mut machine = Machine::new(0, false, Spaces::new(Segment::None, None, SEGMENT_BYTES, NONE));
    let job = machine.next_job().unwrap();
    machine.handle(Event::Space(SpaceEvent::JobBegan(job)));
    assert_eq!((machine.admission(SMALL), machine.next_job()), (Admission::AfterUpkeep, None));
    machine.handle(Event::Space(SpaceEvent::JobEnded(JobOutcome {
        next: Some(READY),
        ..JobOutcome::default()
    })));
    assert_eq!(machine.admission(SMALL), Admission::StartSegment);
}

#[test]
fn a_full_disk_is_asked_again_only_for_a_batch() {
    let mut machine = Machine::new(0, false, Spaces::new(Segment::None, None, SEGMENT_BYTES, NONE));
    machine.handle(Event::Space(SpaceEvent::JobBegan(machine.next_job().unwrap())));
    machine
        .handle(Event::Space(SpaceEvent::JobEnded(JobOutcome { is_refused: true, ..JobOutcome::default() })));
    assert_eq!(machine.next_job(), None);
    assert!(machine.handle(Event::Space(SpaceEvent::Wanted { request: SMALL, slack_bytes: 0 })).wake_upkeep);
}

#[test]
fn after_a_failed_commit_nothing_is_written() {
    let mut machine = machine(0);
    queue(&mut machine, true);
    machine.handle(Event::CommitBegan);
    queue(&mut machine, true);
    machine.handle(Event::Space(SpaceEvent::EndWanted));
    assert!(!machine.handle(Event::CommitEnded { is_durable: false }).end_segment);
    assert_eq!(
        (machine.durable_commit, machine.can_commit(), machine.can_stamp(), machine.next_job()),
        (0, false, false, None)
    );
}

#[test]
fn a_request_whose_caller_has_left_does_not_hide_the_next_one() {
    let half = SEGMENT_BYTES / 2;
    let active = Segment::Active(Space { reserved: half, ..READY });
    let mut machine = Machine::new(0, false, Spaces::new(active, Some(READY), SEGMENT_BYTES, NONE));
    let want = |request| Event::Space(SpaceEvent::Wanted { request, slack_bytes: 0 });
    // After a refusal, no job starts unless a batch asks for it.
    machine.handle(Event::Space(SpaceEvent::JobBegan(Job::MakeRoom(Extra::Marks))));
    machine
        .handle(Event::Space(SpaceEvent::JobEnded(JobOutcome { is_refused: true, ..JobOutcome::default() })));
    let large = Request { bytes: half + 1, extras: NONE };
    machine.handle(want(large));
    machine.handle(Event::Space(SpaceEvent::Used { bytes: half, unstored: NONE }));
    assert_eq!(
        (machine.admission(large), machine.admission(SMALL)),
        (Admission::EndSegment, Admission::AfterUpkeep)
    );
    assert!(machine.handle(want(SMALL)).wake_upkeep);
}

#[test]
fn a_batch_that_waits_for_a_larger_segment_hears_of_a_new_segment_size() {
    let mut machine = machine(0);
    let large = Request { bytes: 2 * SEGMENT_BYTES, extras: NONE };
    assert_eq!(machine.admission(large), Admission::AfterUpkeep);
    assert!(machine.handle(Event::Space(SpaceEvent::SegmentBytesChanged(4 * SEGMENT_BYTES))).announce);
    assert_eq!(machine.admission(large), Admission::EndSegment);
}
