import signal
import threading
import time
from datetime import UTC, datetime

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import firmlog
from support import (
    PATIENCE_SECONDS,
    assert_interruptible,
    data_of,
    in_thread,
    lose_a_segment,
    numbered,
    run_script,
)

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
NOON_NS = 1_772_366_400_000_000_000
TEXTS = ["skipped", "", "twelve bytes", "thirteen byte", "ü" * 500]


@pytest.fixture
def events(path):
    """Every third record has a timestamp, and there are more than one Arrow batch takes."""
    with firmlog.open(path) as log:
        timestamps = [None if position % 3 else NOON_NS + position for position in range(100_000)]
        log.append_batch(numbered(range(100_000)), timestamps=timestamps)
        yield log


def test_pyarrow_gets_every_field_of_every_record(events):
    table = pa.table(events.read(5))
    table.validate(full=True)
    instant = pa.timestamp("ns", "UTC")
    assert table.column_names == ["position", "arrival", "timestamp", "data"]
    assert table.schema.types == [pa.uint64(), instant, instant, pa.binary()]
    assert table["data"].num_chunks > 1
    columns = [column.cast(pa.int64()) if column.type == instant else column for column in table.columns]
    rows = list(zip(*(column.to_pylist() for column in columns), strict=True))
    assert rows == [(r.position, r.arrival_ns, r.timestamp_ns, r.data) for r in events.read(5)]


def test_polars_takes_readers_batches_and_one_batch(events):
    frame = pl.DataFrame(events.read())
    assert frame["data"].to_list() == numbered(range(100_000))
    assert frame["timestamp"].head(2).to_list() == [NOON, None]
    assert pl.DataFrame(events.read().batches(max_records=999)).equals(frame)
    assert pl.concat(pl.DataFrame(batch) for batch in events.read().batches()).equals(frame)
    assert pl.DataFrame(events.read(100_000)).schema == frame.schema


def test_duckdb_can_query_one_reader_again_and_join_it_with_itself(events):
    reader = events.read(end=90_000)  # noqa: F841
    for _ in range(2):
        counts = duckdb.sql(
            "select count(*), count(timestamp), sum(octet_length(data)) from reader"
        ).fetchall()
        assert counts == [(90_000, 30_000, 9_000_000)]
    pairs = duckdb.sql("select count(*) from reader a join reader b on a.position = b.position + 1")
    assert pairs.fetchall() == [(89_999,)]
    batch = next(events.read(7).batches(max_records=3))  # noqa: F841
    assert duckdb.sql("select position from batch where timestamp is not null").fetchall() == [(9,)]


def test_an_export_starts_where_the_reader_is_and_leaves_it_there(events):
    reader = events.read(end=10)
    next(reader)
    assert pa.table(reader)["position"].to_pylist() == list(range(1, 10))
    assert next(reader).position == 1


def test_a_column_outlives_its_table_and_its_log(events):
    column = pa.table(events.read())["data"]
    events.close()
    assert column[-1].as_py() == numbered([99_999])[0]


@pytest.mark.parametrize(
    "consume", [pa.table, pl.DataFrame, lambda reader: duckdb.sql("select max(data) from reader").fetchall()]
)
def test_damage_fails_the_consumer_rather_than_shorten_its_table(path, consume):
    lose_a_segment(path)
    with firmlog.open(path, "r") as log, pytest.raises(Exception, match="is damaged"):
        consume(log.read())


@pytest.mark.parametrize("consume", [pa.table, pl.DataFrame])
def test_a_followers_stream_lets_threads_run_and_hears_ctrl_c(log, consume):
    def consume_for_ever():
        try:
            consume(log.read(follow=True))
        except Exception:
            log.next_position()

    reader = log.read(follow=True, end=20)
    in_thread(lambda: [log.append(b"") for _ in range(20)])
    assert len(consume(reader)) == 20
    assert_interruptible(consume_for_ever)


@pytest.mark.parametrize("consume", [pa.table, pl.DataFrame])
@pytest.mark.parametrize("exception", [SystemExit(3), KeyboardInterrupt(), LookupError("a handler's own")])
def test_what_a_signal_handler_raises_in_a_stream_is_raised_behind_it(log, consume, exception):
    def handler(*_):
        calls.append(1)
        raise exception

    def consume_for_ever():
        try:
            consume(log.read(follow=True))
        except Exception as error:
            if error is exception:
                raise
            log.next_position()

    calls, previous = [], signal.signal(signal.SIGUSR1, handler)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGUSR1]).start()
    with pytest.raises(type(exception)) as raised:
        consume_for_ever()
    signal.signal(signal.SIGUSR1, previous)
    assert (raised.value, calls) == (exception, [1])


@pytest.mark.parametrize("export", [lambda reader: reader, lambda reader: reader.batches()])
@pytest.mark.parametrize("what", ["log", "reader"])
def test_close_ends_a_followers_stream(log, what, export):
    reader = log.read(follow=True)
    table = in_thread(pa.RecordBatchReader.from_stream(export(reader)).read_all)
    time.sleep(0.1)
    {"log": log, "reader": reader}[what].close()
    assert f"the {what} is closed" in str(table.exception(PATIENCE_SECONDS))


def test_streaming_a_log_takes_far_less_memory_than_it_holds(path):
    script = """
        import sys, firmlog, pyarrow as pa
        def peak_mib():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
        log = firmlog.open(sys.argv[1], "r")
        before = peak_mib()
        rows = sum(len(batch) for batch in pa.RecordBatchReader.from_stream(log.read()))
        print(rows, peak_mib() - before)
    """
    with firmlog.open(path) as log:
        for _ in range(16):
            log.append_batch([bytes(16 << 10)] * 1024)
    rows, grown_mib = map(int, run_script(script, path).split())
    assert rows == 16 << 10
    assert grown_mib < 96


@pytest.mark.parametrize(
    "kind",
    [pa.binary(), pa.large_binary(), pa.binary_view(), pa.string(), pa.large_string(), pa.string_view()],
)
def test_a_slice_of_any_binary_or_string_array_is_a_batch(log, kind):
    assert log.append_batch(pa.array([None, *TEXTS], kind)[2:]) == range(4)
    assert data_of(log.read()) == [text.encode() for text in TEXTS[1:]]


def test_chunked_fixed_and_polars_columns_are_batches(log):
    log.append_batch(pa.chunked_array([[b"a"], [], [b"b"]], pa.binary()))
    log.append_batch(pa.array([b"no", b"cd"], pa.binary(2))[1:])
    log.append_batch(pl.Series(TEXTS)[1:])
    log.append_batch(pl.Series([]))
    assert data_of(log.read()) == [b"a", b"b", b"cd", *(text.encode() for text in TEXTS[1:])]


def test_a_log_is_copied_through_arrow_with_its_timestamps(events, scratch):
    frame = pl.DataFrame(events.read(end=1000))
    with firmlog.open(scratch / "copy") as copy:
        copy.append_batch(frame["data"], timestamps=frame["timestamp"])
        assert pl.DataFrame(copy.read()).drop("arrival").equals(frame.drop("arrival"))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_arrow_timestamps_of_any_unit_become_nanoseconds(log, unit):
    log.append_batch([b""], timestamps=pa.array([NOON], pa.timestamp(unit, "+09:00")))
    assert next(log.read()).timestamp_ns == NOON_NS


@pytest.mark.parametrize(
    ("records", "timestamps", "error", "words"),
    [
        (pa.array([b"a", None]), None, ValueError, r"records\[1\] is null"),
        (pa.array([None]), None, ValueError, "null"),
        (pa.array([1]), None, TypeError, "binary or string"),
        (pa.array(["a"]).dictionary_encode(), None, TypeError, "dictionary"),
        (pl.DataFrame({"data": [b"a"]}), None, TypeError, "give one binary or string column"),
        ([b"a"], pa.array([datetime(2026, 3, 1)]), ValueError, "naive"),
        ([b"a"], pa.array([1772366400]), ValueError, "seconds"),
        ([b"a"], pa.array([2**62], pa.timestamp("s", "UTC")), ValueError, "2261"),
    ],
)
def test_a_bad_column_is_refused_whole(log, records, timestamps, error, words):
    with pytest.raises(error, match=words):
        log.append_batch(records, timestamps=timestamps)
    assert log.append(b"") == 0


@pytest.mark.parametrize(
    "call",
    [
        "copy.append_batch(rows())",
        "copy.append_batch([b'a', b'b'], timestamps=(None for _ in rows()))",
        "source.archive(progress=lambda _: copy.next_position() or copy.append_batch(list(rows())))",
    ],
    ids=["records", "timestamps", "progress"],
)
def test_a_stream_may_be_read_by_code_that_firmlog_calls(scratch, call):
    script = f"""
        import firmlog, pyarrow as pa

        def rows():
            for batch in pa.RecordBatchReader.from_stream(source.read()):
                yield from batch["data"].to_pylist()

        with firmlog.open("source") as source, firmlog.open("copy") as copy:
            source.set_archive("vault")
            source.append_batch([b"a", b"b"])
            {call}
            print([record.data for record in copy.read()])
    """
    assert run_script(script, cwd=scratch) == "[b'a', b'b']\n"
