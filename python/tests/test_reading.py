import pickle
import random
import time
from datetime import UTC, datetime

import pytest

import firmlog
from support import PATIENCE_SECONDS, assert_interruptible, data_of, in_thread, numbered


def test_a_read_covers_its_positions_and_no_others(log):
    log.append_batch(numbered(range(10_000)))
    assert [(record.position, record.data) for record in log.read()] == list(
        enumerate(numbered(range(10_000)))
    )
    assert data_of(log.read(4090, end=8200)) == numbered(range(4090, 8200))
    assert data_of(log.read(10_000)) == data_of(log.read(5, end=5)) == []


def test_a_read_ends_where_the_log_did_at_the_call(log):
    log.append_batch([b"a", b"b"])
    for record in log.read():
        log.append(record.data)
    assert log.next_position() == 4


def test_a_reader_knows_its_position_although_it_reads_ahead(log):
    log.append_batch(numbered(range(100)))
    with log.read(10) as reader:
        assert (next(reader).position, reader.position) == (10, 11)
        assert repr(reader) == "<firmlog.Reader position=11>"
    with pytest.raises(firmlog.ClosedError, match="reader"):
        next(reader)


def test_records_are_frozen_values(log):
    before_ns = time.time_ns()
    log.append(bytes(100))
    (record,) = log.read()
    assert before_ns <= record.arrival_ns <= time.time_ns()
    assert {record} == {pickle.loads(pickle.dumps(record))}
    assert record != firmlog.Record(0, b"other", record.arrival_ns)
    assert "position=0" in repr(record)
    assert "(100 bytes)" in repr(record)
    with pytest.raises(AttributeError):
        record.position = 1


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"position": -1}, ValueError, "negative"),
        ({"position": 3}, ValueError, "next position is 2"),
        ({"position": 1.0}, TypeError, "integer, not float"),
        ({"end": 3}, ValueError, "next position is 2"),
        ({"position": 2, "end": 1}, ValueError, "below position 2"),
        ({"follow": True, "timeout": -1}, ValueError, "0 or more"),
        ({"follow": True, "timeout": float("nan")}, ValueError, "0 or more"),
        ({"follow": True, "timeout": "5s"}, TypeError, "seconds or a timedelta"),
    ],
)
def test_a_bad_read_is_refused_at_the_call(log, arguments, error, words):
    log.append_batch([b"a", b"b"])
    with pytest.raises(error, match=words):
        log.read(**arguments)


def test_a_position_is_found_by_either_clock(log):
    days = [datetime(2020, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    log.append_batch([b""] * 3, timestamps=days)
    log.append(b"")
    assert log.position_at(days[1], clock="writer") == 1
    assert log.position_at(days[1]) == 0
    assert log.position_at(next(log.read(3)).arrival_ns) == 3
    with pytest.raises(ValueError, match="naive"):
        log.position_at(datetime(2020, 1, 1))


def test_a_follower_waits_up_to_its_end(log):
    followed = in_thread(data_of, log.read(follow=True, end=50, timeout=float("inf")))
    for record in numbered(range(60)):
        log.append(record)
    assert followed.result(PATIENCE_SECONDS) == numbered(range(50))


def test_a_follower_that_timed_out_can_go_on(log):
    reader = log.read(follow=True, timeout=0.1)
    started = time.monotonic()
    assert data_of(reader) == []
    assert time.monotonic() - started >= 0.1
    log.append(b"late")
    assert data_of(reader) == [b"late"]


def test_threads_that_share_a_follower_get_each_record_once(log):
    reader = log.read(follow=True, end=20_000)
    shares = [in_thread(data_of, reader) for _ in range(4)]
    for start in range(0, 20_000, 500):
        log.append_batch(numbered(range(start, start + 500)))
    assert sorted(data for share in shares for data in share.result(PATIENCE_SECONDS)) == numbered(
        range(20_000)
    )


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_records_and_batches_gives_each_record_once(log, seed):
    choose = random.Random(seed).choice
    records = [b"%d" % position * choose([0, 1, 20, 500]) for position in range(6000)]
    log.append_batch(records)
    reader, seen = log.read(), []
    while (left := records[len(seen) :]) and len(seen) == reader.position:
        if choose([True, False, False]):
            seen.append(next(reader).data)
            continue
        max_records, max_bytes = choose([1, 7, 300]), choose([1, 900, 50_000])
        batch = data_of(next(reader.batches(max_records, max_bytes)))
        assert len(batch) <= max_records
        assert len(batch) == 1 or sum(map(len, batch)) <= max_bytes
        is_full = len(batch) == max_records or sum(map(len, left[: len(batch) + 1])) >= max_bytes
        assert is_full or len(batch) == len(left)
        seen += batch
    assert seen == records
    assert list(reader.batches()) == []


def test_a_batch_is_a_sequence(log):
    log.append_batch([b"a", b"b", b"c", b"d"])
    (batch,) = log.read(1).batches()
    assert (len(batch), batch.positions, batch[-1].data) == (3, range(1, 4), b"d")
    assert batch[::-2] == [batch[2], batch[0]]
    assert list(batch) == list(log.read(1))
    with pytest.raises(IndexError):
        batch[3]
    with pytest.raises(ValueError, match="at least 1"):
        log.read().batches(max_records=0)


def test_a_follower_holds_a_batch_back_until_it_is_full_or_due(log):
    reader = log.read(follow=True)
    full = in_thread(next, reader.batches(max_records=3, max_wait=600))
    for record in [b"a", b"b", b"c", b"d"]:
        log.append(record)
        time.sleep(0.01)
    assert data_of(full.result(PATIENCE_SECONDS)) == [b"a", b"b", b"c"]
    assert data_of(next(reader.batches(max_records=3, max_wait=0.05))) == [b"d"]


def test_none_lifts_a_bound_of_batches(log):
    log.append_batch([bytes(130)] * 70_000)
    assert [len(batch) for batch in log.read().batches(None, None, None)] == [70_000]
    full = in_thread(next, log.read(69_999, follow=True).batches(max_records=2, max_wait=None))
    time.sleep(0.1)
    log.append(b"")
    assert len(full.result(PATIENCE_SECONDS)) == 2
    assert len(next(log.read(70_000, follow=True, timeout=0.05).batches(max_wait=None))) == 1


def test_ctrl_c_loses_nothing_of_a_batch_that_is_held_back(log):
    log.append(b"a")
    batches = log.read(follow=True).batches(max_records=2, max_wait=600)
    assert_interruptible(lambda: next(batches))
    log.append(b"b")
    assert data_of(next(batches)) == [b"a", b"b"]
