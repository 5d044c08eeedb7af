"""Keys and ids on appends, and the options that the log stores for them."""

import itertools
import pickle
from datetime import timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import firmlog
from support import data_of, numbered, on_test_drive, run, stored


def keys_of(records):
    return [record.key for record in records]


def test_every_kind_of_append_takes_keys_and_every_kind_of_read_gives_them(log):
    log.append(b"", key="é")
    log.submit(b"", key=b"")
    run(log.append_async(b"", key=bytearray(b"c")))
    log.append_batch([b"", b""], keys=[None, memoryview(b"d")])
    log.submit_batch([b""], keys=iter(["e"]))
    run(log.append_batch_async([b""], keys=("f",)))
    records = list(log.read())
    assert keys_of(records) == ["é".encode(), b"", b"c", None, b"d", b"e", b"f"]
    assert [record.position for record in records if not record.ends_batch] == [3]
    for others in [
        [log.get(position) for position in range(7)],
        log.group("workers").claim("one", count=7),
        next(log.consumer("export").read().batches()),
        pickle.loads(pickle.dumps(records)),
    ]:
        assert [(other, other.ends_batch) for other in others] == [(one, one.ends_batch) for one in records]
    assert (repr(records[2]).endswith("key=b'c')"), "key" in repr(records[3])) == (True, False)


@pytest.mark.parametrize(
    "keys",
    [
        pa.array(["a", None, ""]),
        pa.chunked_array([[b"a"], [None, b""]], pa.large_binary()),
        pl.Series(["a", None, ""]),
        np.array(["a", None, ""], dtype=object),
    ],
)
def test_keys_may_be_a_column(path, keys):
    with firmlog.open(path) as log:
        log.append_batch(pl.Series([b"1", b"2", b"3"]), keys=keys)
        assert keys_of(log.read()) == [b"a", None, b""]


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"keys": ["a"]}, ValueError, "1 keys for 2 records"),
        ({"keys": itertools.repeat("a")}, ValueError, "too many keys for 2"),
        ({"keys": pa.array(["a"] * 3)}, ValueError, "too many keys for 2"),
        ({"keys": "ab"}, TypeError, "repeat it for each record"),
        ({"keys": b"ab"}, TypeError, "repeat it for each record"),
        ({"keys": {"a", "b"}}, TypeError, "no order"),
        ({"keys": [1, 2]}, TypeError, "bytes or str, not int"),
        ({"keys": [np.int64(1), None]}, TypeError, "bytes or str, not int64"),
        ({"keys": pl.Series([1, 2])}, TypeError, "binary or string"),
        ({"keys": [None, bytes(65_537)]}, firmlog.TooLargeError, "key's size"),
        ({"id": "é" * 128}, firmlog.TooLargeError, "id's size in bytes is 256"),
        ({"id": ""}, ValueError, "id is empty"),
        ({"id": 812}, TypeError, "id must be bytes or str"),
    ],
)
def test_bad_keys_and_ids_are_refused_and_nothing_is_written(path, arguments, kind, words):
    with firmlog.open(path) as log, pytest.raises(kind, match=words):
        log.append_batch([b"a", b"b"], **arguments)
    assert stored(path) == []


def test_every_kind_of_append_knows_a_repeat_also_after_opening_again(path):
    for _ in range(2):
        with firmlog.open(path) as log:
            for same in ["é", "é".encode()]:
                assert log.append(b"one", id=same) == 0
                assert log.submit(b"other", id=same) == run(log.append_async(b"other", id=same)) == 0
                assert log.append_batch([b"a", b"b"], id="batch") == range(1, 3)
                assert log.submit_batch([b"c"], id="batch") == range(1, 3)
                assert run(log.append_batch_async([b"c"], id="batch")) == range(1, 3)
            assert [log.position_of(name) for name in ["é", b"batch", "unknown"]] == [0, 1, None]
    assert stored(path) == [b"one", b"a", b"b"]


@on_test_drive
def test_an_append_in_doubt_is_there_once_after_a_retry_under_its_id(log, drive):
    log.append(b"sent", id="order 811")
    drive.failing.value = True
    with pytest.raises(firmlog.OutcomeUnknownError):
        log.append(b"paid", id="order 812")
    drive.resume()
    with pytest.raises(firmlog.OutcomeUnknownError):
        log.close()
    with firmlog.open(log.path) as again:
        assert again.append(b"paid", id="order 812") == 3
        assert data_of(again.read(3)) == [b"paid"]


def test_the_id_window_and_the_compression_are_stored(path):
    with firmlog.open(path, segment_bytes=64 << 10) as log:
        status = log.status()
        assert (status.id_window, status.compression) == (timedelta(hours=24), "none")
        assert status.compression_ratio is None
        for start in range(0, 3000, 100):
            log.append_batch(numbered(range(start, start + 100)))
    firmlog.open(path, id_window=90, compression="zstd").close()
    with firmlog.open(path) as log:
        assert (log.status().id_window, log.status().compression) == (timedelta(seconds=90), "zstd")
        log.compress()
        status = log.status()
        assert status.compressed_segments >= 3
        assert status.compression_ratio == status.uncompressed_bytes / status.compressed_bytes > 1
        assert data_of(log.read(reverse=True)) == numbered(reversed(range(3000)))
    for options in [{"compression": "gzip"}, {"id_window": 0}, {"id_window": -1}]:
        with pytest.raises(ValueError, match=r"zstd|window"):
            firmlog.open(path, **options)
