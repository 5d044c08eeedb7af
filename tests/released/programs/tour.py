"""A tour of the Python interface as released in 0.1. Run it in an empty folder; it prints "ok"."""

import asyncio
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import firmlog

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
NOON_NS = 1_772_366_400_000_000_000


@contextmanager
def raises(kind):
    caught = SimpleNamespace()
    try:
        yield caught
    except kind as error:
        caught.error = error
    else:
        raise AssertionError(f"no {kind.__name__}")


def text(records):
    return b"".join(record.data for record in records)


def appending(log):
    assert log.append(b"a", timestamp=NOON) == 0
    assert log.append_batch([b"b", b"c"], timestamps=[NOON_NS, None], mark=("orders", 812)) == range(1, 3)
    with raises(firmlog.ConflictError) as caught:
        log.append_batch([b"again"], mark=("orders", 812))
    assert caught.error.stored == log.mark("orders") == 812
    assert log.mark("other") is None
    assert log.append_batch([b"d"], mark=("orders", 813), expect_mark=812, expect_position=3) == range(3, 4)
    log.wait(log.submit(b"e"), timeout=60)
    assert log.submit_batch([b"f", b"g", b"h"]) == range(5, 8)
    log.sync()

    async def in_a_loop():
        assert await log.append_async(b"i") == 8
        assert await log.append_batch_async([b"j"]) == range(9, 10)
        assert [record.data async for record in log.read(8)] == [b"i", b"j"]

    asyncio.run(in_a_loop())


def reading():
    with firmlog.open("log", "r") as log:
        assert (log.earliest_position(), log.next_position()) == (0, 10)
        assert text(log.read()) == b"abcdefghij"
        second, third = log.read(1, end=3)
        assert (second.position, second.timestamp_ns, third.timestamp_ns) == (1, NOON_NS, None)
        assert log.position_at(second.arrival_ns) <= 1
        assert log.position_at(NOON, clock="writer") == 0
        assert text(log.read(9, follow=True, timeout=0.01)) == b"j"
        assert [len(batch) for batch in log.read().batches(max_records=6)] == [6, 4]
        assert "arrow_array_stream" in repr(log.read().__arrow_c_stream__())


def consuming(log):
    billing = log.consumer("billing", hold=True)
    assert text(billing.read()) == b"abcdefghij"
    billing.commit(4)
    billing.commit(1)
    assert (billing.position, billing.hold) == (4, True)
    billing.seek(2)
    lag = billing.lag()
    assert (lag.records, lag.bytes, lag.lost_records, lag.seconds_until_loss) == (8, 8, 0, None)

    mailers = log.group("mailers", start=7)
    claimed = mailers.claim("worker", count=2, lease=timedelta(hours=1), timeout=0)
    assert [(record.data, record.deliveries) for record in claimed] == [(b"h", 1), (b"i", 1)]
    assert mailers.ack([7]) == 1
    assert mailers.extend("worker", [7, 8], lease=3600) == [8]
    assert [(pending.position, pending.worker) for pending in mailers.pending()] == [(8, "worker")]
    assert (mailers.position, mailers.lag().records) == (9, 2)
    log.delete_consumer("mailers")


def trimming(log):
    report = log.trim(before=3, exact=True)
    assert (report.earliest_position, report.removed_records) == (2, 2)
    assert report.limited_by == "consumer:billing"
    log.consumer("billing", create=False).delete()
    log.set_retention(interval=None, max_records=6, max_age=timedelta(days=30), exact=True)
    assert log.status().retention.max_records == 6
    assert log.apply_retention(dry_run=True).removed_records == 2
    assert log.apply_retention().earliest_position == 4
    log.clear_retention()
    with raises(firmlog.TrimmedError) as caught:
        log.read(1)
    assert (caught.error.position, caught.error.earliest_position) == (1, 4)


def archiving(log):
    log.set_archive("vault")
    assert log.trim(max_records=0, exact=True).limited_by == "archive"
    assert log.archive() == 10
    log.start_archiver(interval=3600)
    log.wait_archived(log.append(b"k"), timeout=60)
    assert log.archived_position() == 11
    assert log.trim(before=6, exact=True).earliest_position == 6
    assert text(log.read(4, archive=True)) == b"efghijk"
    assert log.verify_archive().ok
    assert firmlog.verify_archive("vault").next_position == 11
    assert firmlog.prune_archive("vault", max_age=timedelta(days=1)).removed_objects == 0
    report = firmlog.restore("vault", "drill", before=10)
    assert (report.origin_id, report.earliest_position, report.next_position) == (log.id, 4, 10)
    with firmlog.open("drill", "r+") as drill:
        assert (text(drill.read()), drill.mark("orders")) == (b"efghij", 813)


def inspecting(log):
    report = log.scrub()
    assert (report.ok, report.damaged) == (True, [])
    with raises(ValueError):
        log.accept_loss(range(6, 11), dry_run=True)
    assert log.repair_from_archive().healed == []
    status = log.status()
    assert (status.id, status.earliest_position, status.next_position) == (log.id, 6, 11)
    assert (status.marks, status.retention, status.archive.archived_position) == ({"orders": 813}, None, 11)
    assert log.problems(max_lag=3600) == []


def failing(log):
    with raises(firmlog.LockedError):
        firmlog.open("log")
    with raises(FileNotFoundError):
        firmlog.open("missing", create=False)
    with raises(FileExistsError):
        firmlog.restore("vault", "drill")
    with raises(firmlog.NoConsumerError):
        log.consumer("billing", create=False)
    with raises(ValueError):
        log.read(12)
    with raises(firmlog.TooLargeError):
        log.append(bytes((64 << 20) + 1))
    heir = firmlog.restore("vault", "heir", take_over=True)
    with raises(firmlog.FencedError) as caught:
        log.wait_archived(log.append(b"l"), timeout=60)
    assert caught.error.by == heir.id
    for name in ["Archive", "Corrupt", "Forked", "Gap", "NoSpace", "OutcomeUnknown", "Stopped"]:
        assert issubclass(getattr(firmlog, f"{name}Error"), firmlog.Error)
    assert not issubclass(firmlog.OutcomeUnknownError, OSError)


with firmlog.open("log", mode="a", create=True, segment_bytes=1 << 20, segment_age=3600, io="auto") as log:
    appending(log)
    reading()
    consuming(log)
    trimming(log)
    archiving(log)
    inspecting(log)
    failing(log)
with raises(firmlog.ClosedError):
    log.next_position()
print("ok")
