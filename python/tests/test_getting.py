import gc
from pathlib import Path

import pytest

import firmlog


def bytes_read():
    return int(Path("/proc/thread-self/io").read_text().split()[1])


def test_get_gives_the_record_that_a_reader_gives_and_it_outlives_the_log(path):
    with firmlog.open(path) as log:
        log.append(b"")
        log.append_batch([b"paid", bytes(300_000)], timestamps=[1_700_000_000_000_000_000, None])
        expected = list(log.read())
        records = [log.get(position) for position in range(3)]
    with pytest.raises(firmlog.ClosedError):
        log.get(0)
    del log
    gc.collect()
    assert records == expected
    assert (type(records[1].data), records[1].deliveries) == (bytes, None)


def test_positions_outside_the_log_are_refused(log):
    log.append_batch([b"a", b"b"])
    assert log.get(0).data == b"a"
    with firmlog.open(log.path, "r+") as other:
        other.trim(before=1, exact=True)
    with pytest.raises(firmlog.TrimmedError) as trimmed:
        log.get(0)
    assert (trimmed.value.position, trimmed.value.earliest_position) == (0, 1)
    for position, words in [(2, "next position is 2"), (-1, "negative"), (2**64, "below")]:
        with pytest.raises(ValueError, match=words):
            log.get(position)
    for position in [None, 1.0, "1", True]:
        with pytest.raises(TypeError, match="position must be an integer"):
            log.get(position)


@pytest.mark.parametrize(("options", "reads_each_time"), [({}, False), ({"cache_bytes": 0}, True)])
def test_the_cache_can_be_turned_off(path, options, reads_each_time):
    with firmlog.open(path, **options) as log:
        log.append_batch([bytes(1000)] * 20)
        before = bytes_read()
        assert {log.get(7).position for _ in range(100)} == {7}
        assert (bytes_read() - before >= 100 * 4096) == reads_each_time


@pytest.mark.parametrize(("size", "error"), [(-1, ValueError), (2**40 + 1, ValueError), ("1M", TypeError)])
def test_a_bad_cache_size_is_refused_before_a_log_is_made(path, size, error):
    with pytest.raises(error, match="cache_bytes"):
        firmlog.open(path, cache_bytes=size)
    assert not path.exists()
