import array
import itertools
import mmap
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import firmlog
from support import data_of, numbered, stored

NOON = datetime(2026, 3, 1, 12, 0, 0, 123_457, UTC)
NOON_NS = 1_772_366_400_123_457_000


def test_positions_are_dense_across_every_way_to_append(log):
    assert log.append(b"") == 0
    assert log.append_batch([b"a", b"b"]) == range(1, 3)
    assert log.append_batch([]) == range(3, 3)
    assert log.submit(b"c") == 3
    log.wait(3, timedelta(seconds=60))
    assert log.next_position() == 4
    assert log.submit_batch(record for record in (b"d", b"e")) == range(4, 6)
    log.sync()
    assert data_of(log.read()) == [b"", b"a", b"b", b"c", b"d", b"e"]


def test_any_bytes_like_object_is_a_record(log):
    records = [bytearray(b"ab"), memoryview(b"abcdef")[::2], array.array("i", [1, 2]), np.eye(2).T[:1]]
    expected = [b"ab", b"ace", records[2].tobytes(), records[3].tobytes()]
    for record in records:
        log.append(record)
    log.append_batch(records)
    log.append_batch(np.array([b"x", b"yz"], dtype=object))
    assert data_of(log.read()) == [*expected, *expected, b"x", b"yz"]


def test_a_buffer_that_a_generator_reuses_is_copied_each_time(log):
    def reusing(buffer):
        for buffer[0] in b"abc":
            yield buffer

    log.append_batch(reusing(bytearray(1)))
    assert data_of(log.read()) == [b"a", b"b", b"c"]


def test_close_commits_what_was_submitted(log):
    for record in numbered(range(2000)):
        log.submit(record)
    log.close()
    assert stored(log.path) == numbered(range(2000))


def test_timestamps_come_back_to_the_nanosecond(log):
    log.append(b"", timestamp=NOON.astimezone(timezone(timedelta(hours=-7))))
    before_1970 = datetime(1969, 12, 31, 23, 59, 59, 1, UTC)
    log.append_batch([b""] * 4, timestamps=[NOON_NS + 1, None, before_1970, np.int64(NOON_NS + 2)])
    assert [record.timestamp_ns for record in log.read()] == [
        NOON_NS,
        NOON_NS + 1,
        None,
        -999_999_000,
        NOON_NS + 2,
    ]


def test_a_mark_keeps_a_batch_from_being_applied_twice(log):
    assert log.mark("orders") is None
    log.append_batch([b"a"], mark=("orders", 812))
    with pytest.raises(firmlog.ConflictError) as raised:
        log.append_batch([b"a"], mark=("orders", 812))
    assert (raised.value.stored, log.mark("orders"), log.next_position()) == (812, 812, 1)


@pytest.mark.parametrize(
    ("wrong", "found", "right"),
    [
        ({"mark": ("a", 9), "expect_mark": 4}, 5, {"mark": ("a", 9), "expect_mark": 5}),
        ({"expect_mark": ("a", None)}, 5, {"expect_mark": ("b", None)}),
        ({"expect_mark": ("b", 0)}, None, {"expect_mark": ["a", 5]}),
        ({"expect_position": 0}, 1, {"expect_position": 1}),
    ],
)
def test_a_batch_goes_in_only_if_its_expectation_holds(log, wrong, found, right):
    log.append_batch([b"first"], mark=("a", 5))
    with pytest.raises(firmlog.ConflictError) as raised:
        log.append_batch([b"wrong"], **wrong)
    assert raised.value.stored == found
    log.append_batch([b"right"], **right)
    assert data_of(log.read()) == [b"first", b"right"]


@pytest.mark.parametrize(
    ("data", "options", "error", "words"),
    [
        ("text", {}, TypeError, "encode it"),
        (7, {}, TypeError, "bytes-like, not int"),
        ([b"a"], {}, TypeError, "bytes-like, not list"),
        (np.array([b"a"], dtype=object), {}, TypeError, "addresses"),
        (b"", {"timestamp": datetime(2026, 3, 1)}, ValueError, "naive"),
        (b"", {"timestamp": 1772366400.5}, TypeError, "time_ns"),
        (b"", {"timestamp": 1772366400}, ValueError, "seconds"),
        (b"", {"timestamp": 1772366400123}, ValueError, "milliseconds"),
        (b"", {"timestamp": NOON.date()}, TypeError, "aware datetime"),
        (b"", {"timestamp": NOON.replace(year=2300)}, ValueError, "2261"),
        (b"", {"timestamp": -(2**63)}, ValueError, "1678"),
        (b"", {"timestamp": 10**30}, ValueError, "2261"),
    ],
)
def test_a_bad_record_is_refused_with_the_reason(path, data, options, error, words):
    with firmlog.open(path) as log:
        for append in [log.append, log.submit]:
            with pytest.raises(error, match=words):
                append(data, **options)
    assert stored(path) == []


@pytest.mark.parametrize(
    ("records", "options", "error", "words"),
    [
        (b"bytes", {}, TypeError, "put it in a list"),
        (b"", {}, TypeError, "put it in a list"),
        (np.zeros(3, np.uint8), {}, TypeError, "put it in a list"),
        ("text", {}, TypeError, "encode it"),
        ([b"a", "b"], {}, TypeError, r"records\[1\].*encode it"),
        ({b"key": b"value"}, {}, TypeError, "keys or its values"),
        ({b"a"}, {}, TypeError, "no order"),
        (None, {}, TypeError, "list of records"),
        ([b"a", b"b"], {"timestamps": [NOON]}, ValueError, "1 timestamps for 2"),
        ([b"a"], {"timestamps": itertools.repeat(NOON)}, ValueError, "too many timestamps"),
        ([b"a"], {"timestamps": NOON}, TypeError, "for each record"),
        ([b"a"], {"mark": "ab"}, TypeError, "pair"),
        ([b"a"], {"mark": ("orders", -1)}, ValueError, "negative"),
        ([b"a"], {"mark": ("orders", 2**64)}, ValueError, "2\\*\\*64"),
        ([b"a"], {"mark": ("", 1)}, ValueError, "name"),
        ([b"a"], {"expect_mark": 3}, TypeError, "names no source"),
        ([b"a"], {"expect_position": False}, TypeError, "integer, not bool"),
        (itertools.repeat(bytes(1 << 20)), {}, firmlog.TooLargeError, "batch's size"),
    ],
)
def test_a_bad_batch_is_refused_whole(path, records, options, error, words):
    with firmlog.open(path) as log:
        for append in [log.append_batch, log.submit_batch]:
            with pytest.raises(error, match=words):
                append(records, **options)
    assert stored(path) == []


def test_a_record_past_the_limit_is_refused(log):
    for record in [bytes((64 << 20) + 1), mmap.mmap(-1, (64 << 20) + 1)]:
        with pytest.raises(firmlog.TooLargeError) as raised:
            log.append(record)
        assert (raised.value.size, raised.value.limit) == (len(record), 64 << 20)
    assert log.append(b"") == 0
