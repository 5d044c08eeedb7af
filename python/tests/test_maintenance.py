import os
import pickle
from datetime import timedelta

import pytest

import firmlog
from support import assert_interruptible, data_of, fill_segments, lose_a_segment, numbered, run_script


@pytest.mark.parametrize(
    ("bound", "earliest"),
    [({"before": 7}, 7), ({"max_records": 4}, 6), ({"max_bytes": 250}, 8), ({"max_age": timedelta(0)}, 10)],
)
def test_each_bound_trims(log, bound, earliest):
    log.append_batch(numbered(range(10)))
    expected = firmlog.TrimReport(earliest_position=earliest, removed_records=earliest, limited_by=None)
    assert log.trim(**bound, exact=True, dry_run=True) == expected
    assert log.earliest_position() == 0
    assert log.trim(**bound, exact=True) == expected
    assert data_of(log.read()) == numbered(range(earliest, 10))


def test_a_trim_says_what_limited_it(log):
    log.append_batch(numbered(range(10)))
    assert log.trim(before=5).limited_by == "segment"
    with pytest.raises(ValueError, match="needs a bound"):
        log.trim()


def test_a_reader_that_a_trim_overtakes_stays_where_it_is(log):
    log.append_batch(numbered(range(10)))
    reader = log.read()
    next(reader)
    log.trim(before=5, exact=True)
    for read in [reader.__next__, reader.__next__, lambda: log.read(1)]:
        with pytest.raises(firmlog.TrimmedError) as raised:
            read()
        assert (raised.value.position, raised.value.earliest_position) == (1, 5)


@pytest.mark.parametrize("in_batches", [False, True])
def test_damage_is_raised_after_the_records_before_it(path, in_batches):
    lost = lose_a_segment(path)
    with firmlog.open(path, "r") as log:
        reader, seen = log.read(), []
        for _ in range(2):
            with pytest.raises(firmlog.CorruptError) as raised:  # noqa: PT012
                for item in reader.batches() if in_batches else reader:
                    seen += data_of(item if in_batches else [item])
            assert seen == numbered(range(lost.start))
            assert (raised.value.positions, raised.value.path.parent) == (lost, path)
        assert data_of(log.read(lost.stop)) == numbered(range(lost.stop, 3000))


def test_an_accepted_loss_is_raised_once_and_then_passed(path):
    lost = lose_a_segment(path)
    with firmlog.open(path, "r+") as log:
        report = log.scrub()
        assert (report.ok, report.damaged, report.findings[0].positions) == (False, [lost], lost)
        assert log.accept_loss(range(3000), dry_run=True).gaps == [lost]
        assert log.status().gaps == []
        assert log.accept_loss(lost).gaps == log.status().gaps == [lost]
        assert log.scrub().ok

        reader, seen = log.read(), []
        with pytest.raises(firmlog.GapError) as raised:
            seen.extend(record.position for record in reader)
        assert (seen, raised.value.positions, reader.position) == (list(range(lost.start)), lost, lost.stop)
        assert data_of(reader) == numbered(range(lost.stop, 3000))
        with pytest.raises(ValueError, match="steps of 1"):
            log.accept_loss(range(0, 10, 2))


def test_a_scrub_reports_progress_and_can_be_ended(log):
    for _ in range(8):
        log.append(bytes(256 << 10))
    steps = []
    assert log.scrub(progress=steps.append).checked_records == 8
    assert 0 < steps[0].bytes < steps[-1].bytes
    assert steps[0].total_records == 8
    with pytest.raises(ZeroDivisionError):
        log.scrub(progress=lambda _: 1 / 0)
    assert_interruptible(lambda: log.scrub(max_bytes_per_second=1))


def test_status_describes_the_log(path):
    segments = fill_segments(path)
    with firmlog.open(path, io="sync") as log:
        log.append_batch([], mark=("orders", 7))
        status = log.status()
        assert (status.id, status.next_position, status.record_bytes) == (log.id, 3000, 300_000)
    assert (status.marks, status.writer_pid, status.io.backend) == ({"orders": 7}, os.getpid(), "sync")
    assert (status.segments, status.segment_bytes) == (len(segments), 64 << 10)
    assert pickle.loads(pickle.dumps(status)) == status


def test_exceptions_survive_pickling(path):
    lost = lose_a_segment(path)
    with firmlog.open(path) as log:
        log.trim(before=1, exact=True)
        calls = [
            lambda: log.read(0),
            lambda: list(log.read(lost.start)),
            lambda: log.accept_loss(lost) and list(log.read()),
            lambda: firmlog.open(path),
            lambda: log.append_batch([], expect_position=0),
            lambda: log.mark("x" * 256),
        ]
        for call in calls:
            with pytest.raises(firmlog.Error) as raised:
                call()
            error, copy = raised.value, pickle.loads(pickle.dumps(raised.value))
            assert vars(error)
            assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_no_space_is_an_os_error_after_which_appends_go_on(path):
    script = """
        import errno, pickle, resource, sys, firmlog
        log = firmlog.open(sys.argv[1])
        log.append(b"before")
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, -1))
        try:
            log.append(bytes(16 << 20))
        except firmlog.NoSpaceError as error:
            copy = pickle.loads(pickle.dumps(error))
            print(isinstance(copy, OSError), copy.errno == errno.ENOSPC, log.append(b"after"))
    """
    assert run_script(script, path) == "True True 1\n"
