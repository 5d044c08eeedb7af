"""Reading by time, by key, from the end and in reverse; seeking; whole batches; the columns of exports."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import polars as pl
import pyarrow as pa
import pytest

import firmlog
from support import PATIENCE_SECONDS, assert_interruptible, in_thread, lose_a_segment, run


def positions(records):
    return [record.position for record in records]


@pytest.fixture
def log(path):
    """Ten batches of three records, of which the first has the key "a" and the others "b"."""
    with firmlog.open(path) as log:
        for _ in range(10):
            log.append_batch([b"x", b"y", b"z"], keys=["a", "b", "b"])
        yield log


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"last": 3}, [27, 28, 29]),
        ({"last": 0}, []),
        ({"last": 2, "key": "a"}, [24, 27]),
        ({"last": 2, "key": b"a", "reverse": True}, [27, 24]),
        ({"last": 2, "end": 10}, [8, 9]),
        ({"position": 2, "reverse": True}, [2, 1, 0]),
        ({"position": 9, "end": 3, "reverse": True, "key": "a"}, [9, 6]),
        ({"since": timedelta(hours=1), "last": 1}, [29]),
        ({"until": timedelta(hours=1)}, []),
        ({"since": datetime(2200, 1, 1, tzinfo=UTC)}, []),
        ({"key": ""}, []),
    ],
)
def test_every_way_of_iterating_gives_the_selected_records(log, arguments, expected):
    async def gather():
        return [record async for record in log.read(**arguments)]

    assert positions(log.read(**arguments)) == positions(run(gather())) == expected
    assert [record.position for batch in log.read(**arguments).batches(2) for record in batch] == expected
    reader = log.read(**arguments)
    assert pl.DataFrame(reader)["position"].to_list() == expected
    next(reader, None)
    assert pl.DataFrame(reader)["position"].to_list() == positions(reader) == expected[1:]


def test_since_includes_its_instant_and_until_does_not(log):
    since, until = log.get(6).arrival_ns, log.get(12).arrival_ns
    assert positions(log.read(since=since, until=until)) == list(range(6, 12))
    log.append_batch(
        [b"", b"", b""], timestamps=[datetime(year, 1, 1, tzinfo=UTC) for year in (2001, 2003, 2002)]
    )
    assert positions(log.read(until=datetime(2003, 1, 1, tzinfo=UTC), clock="writer")) == [30, 32]


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"reverse": True, "follow": True}, ValueError, "reverse and follow"),
        ({"position": 1, "last": 1}, ValueError, "position and last"),
        ({"position": 1, "since": timedelta(1)}, ValueError, "position and since"),
        ({"since": timedelta(1), "until": timedelta(2)}, ValueError, "since is later"),
        ({"since": timedelta(-1)}, ValueError, "0 or more"),
        ({"since": 60}, ValueError, "looks like seconds"),
        ({"last": -1}, ValueError, "negative"),
        ({"key": 7}, TypeError, "bytes or str"),
        ({"key": bytes(65_537)}, firmlog.TooLargeError, "key's size"),
        ({"clock": "wall"}, ValueError, "arrival"),
        ({"columns": "data"}, TypeError, "list of names"),
        ({"columns": []}, ValueError, "is empty"),
        ({"columns": ["data", "data"]}, ValueError, "twice"),
        ({"columns": ["value"]}, ValueError, "choose among position"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(log, arguments, kind, words):
    with pytest.raises(kind, match=words):
        log.read(**arguments)


def test_trimmed_records_are_an_error_or_come_from_the_archive(log, scratch):
    since = log.get(3).arrival_ns
    log.set_archive(scratch / "archive")
    log.archive()
    backwards = log.read(reverse=True)
    assert next(backwards).position == 29
    log.trim(before=27, exact=True)
    assert (next(backwards).position, next(backwards).position) == (28, 27)
    for read in [lambda: next(backwards), lambda: log.read(since=since)]:
        with pytest.raises(firmlog.TrimmedError):
            read()
    assert positions(log.read(since=since, key="a", reverse=True, archive=True)) == list(range(27, 0, -3))
    assert (positions(log.read(last=4)), positions(log.read(last=4, archive=True))[0]) == ([27, 28, 29], 26)


def test_last_with_follow_is_tail_f_and_until_ends_a_follower(log):
    until = time.time_ns() + 300_000_000

    async def follow():
        return [record.position async for record in log.read(last=1, key="a", follow=True, until=until)]

    tail = log.read(last=1, key="a", follow=True, until=until)
    log.append_batch([b"", b""], keys=["b", "a"])
    appended = [31] if log.get(31).arrival_ns < until else []
    blocking = in_thread(positions, tail)
    assert (run(follow()), blocking.result(PATIENCE_SECONDS)) == (appended or [27], [27, *appended])
    assert time.time_ns() >= until


def test_a_search_that_finds_nothing_lets_the_loop_run_and_ends_at_a_timeout_or_ctrl_c(log):
    log.append_batch([bytes(1 << 20)] * 40)

    async def count_turns():
        search, turns = asyncio.ensure_future(anext(log.read(key="c", last=1), None)), 0
        while not search.done():
            turns += 1
            await asyncio.sleep(0)
        return turns

    assert run(count_turns()) > 5
    follower = log.read(key="c", follow=True, timeout=0)
    with pytest.raises(TimeoutError):
        next(follower)
    assert 30 < follower.position < 70
    log.append(b"", key="d")
    with pytest.raises(OSError, match="timeout passed before the search"):
        pa.table(log.read(key="d", follow=True, timeout=0))
    assert pa.table(log.read(key="d"))["position"].to_pylist() == [70]
    assert_interruptible(lambda: next(log.read(key="c", follow=True)))


def test_a_consumer_reads_by_key_and_commits_past_the_other_records(log):
    consumer = log.consumer("export", start=20)
    reader = consumer.read(key="a")
    assert positions(reader) == [21, 24, 27]
    consumer.commit(reader.position)
    assert consumer.lag().records == 0


def test_seek_drops_what_was_read_ahead_and_gets_past_errors(log, scratch):
    reader = log.read()
    next(reader)
    log.trim(before=5, exact=True)
    with pytest.raises(firmlog.TrimmedError):
        next(reader)
    for position in [20, 5]:
        reader.seek(position)
        with pytest.raises(firmlog.TrimmedError):
            reader.seek(4)
        assert (reader.position, positions(reader)) == (position, list(range(position, 30)))
    lost = lose_a_segment(scratch / "damaged")
    with firmlog.open(scratch / "damaged", "r") as damaged:
        reader = damaged.read(lost.stop, reverse=True)
        assert next(reader).position == lost.stop
        with pytest.raises(firmlog.CorruptError) as raised:
            next(reader)
        reader.seek(raised.value.positions.start - 1)
        assert next(reader.batches(3)).positions == range(lost.start - 1, lost.start - 4, -1)


def test_seek_moves_a_follower_that_another_thread_waits_in(log):
    reader = log.read(30, follow=True)
    waiting = in_thread(next, reader)
    reader.seek(7)
    assert waiting.result(PATIENCE_SECONDS).position == 7


def test_whole_batches_are_never_split(log):
    assert [len(batch) for batch in log.read().batches(7, whole=True)] == [6] * 5
    assert [len(batch) for batch in log.read().batches(2, whole=True)] == [3] * 10
    assert [len(batch) for batch in log.read(key="b").batches(5, whole=True)] == [4] * 5
    assert [len(batch) for batch in pa.table(log.read().batches(7, whole=True)).to_batches()] == [6] * 5
    reader = log.read(end=11)
    next(reader)
    assert [batch.positions for batch in reader.batches(5, whole=True)] == [range(1, 6), range(6, 9)]
    assert (reader.position, positions(reader)) == (9, [9, 10])
    with pytest.raises(ValueError, match="reverse"):
        next(log.read(reverse=True).batches(whole=True))
    with pytest.raises(ValueError, match="with last"):
        pa.table(log.read(last=4).batches(whole=True))


def test_exports_take_columns_and_text(log):
    log.append_batch(["é".encode(), b""], keys=[None, ""])
    assert pa.table(log.read()).column_names == ["position", "arrival", "timestamp", "data"]
    expected = {"data": ["z", "é", ""], "key": [b"b", None, b""], "ends_batch": [True, False, True]}
    reader = log.read(last=3, columns=list(expected), text=True)
    for table in [pa.table(reader), pa.table(reader.batches()), pa.table(next(reader.batches()))]:
        table.validate(full=True)
        assert (table.column_names, table.to_pydict()) == (list(expected), expected)

    # Together these two would be a character.
    log.append_batch([b"\xc3", b"\xa9"])
    with pytest.raises(ValueError, match="position 32 is not UTF-8"):
        pa.table(log.read(text=True))
    assert pa.table(log.read(text=True, columns=["position"])).num_rows == 34
