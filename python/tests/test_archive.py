import asyncio
import os
import pickle
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

import firmlog
from support import (
    NOBODY,
    PATIENCE_SECONDS,
    data_of,
    eventually,
    fill_segments,
    in_thread,
    lose_a_segment,
    numbered,
    run,
    run_script,
    skip,
    stored,
)


@pytest.fixture
def url(scratch):
    return scratch / "archive"


@pytest.fixture
def log(path, url):
    with firmlog.open(path) as log:
        log.set_archive(url)
        yield log


def fold(log, batches, size=10):
    """Archives each batch as an object of its own."""
    for _ in range(batches):
        start = log.next_position()
        log.append_batch(numbered(range(start, start + size)), mark=("orders", start + size))
        assert log.archive() == start + size


def objects(url):
    return sorted(file for file in url.iterdir() if file.name[0].isdigit())


async def collect(items):
    return [item async for item in items]


WAYS_TO_READ = {
    "for": data_of,
    "batches": lambda reader: [record.data for batch in reader.batches(777) for record in batch],
    "arrow": lambda reader: pa.table(reader)["data"].to_pylist(),
    "async for": lambda reader: data_of(run(collect(reader))),
    "async batches": lambda reader: [one.data for batch in run(collect(reader.batches())) for one in batch],
}


def test_a_trim_waits_for_the_archive_until_that_is_unset(log, url):
    fold(log, 1)
    log.append_batch(numbered(range(10, 20)))
    report = log.trim(before=20, exact=True)
    assert (report.earliest_position, report.limited_by, log.archived_position()) == (10, "archive", 10)
    status = log.status()
    assert (status.archive.url, status.archive.lag_records) == (str(url), 10)
    assert pickle.loads(pickle.dumps(status)) == status
    assert (log.problems(), len(log.problems(max_archive_lag=0))) == ([], 1)

    log.set_archive(None)
    status = log.status()
    assert (status.archive, status.former_archive.archived_position) == (None, 10)
    assert log.trim(before=20, exact=True).earliest_position == 20


def test_the_archiver_folds_on_its_cadence(log):
    log.start_archiver(timedelta(milliseconds=100))
    for count in [1, 2]:
        log.append(b"one")
        eventually(lambda count=count: log.archived_position() == count)
    status = log.status().archive
    assert (status.interval, status.archiver_pid) == (timedelta(milliseconds=100), os.getpid())


def test_waiters_in_several_loops_and_threads_do_not_wait_for_the_cadence(log):
    async def confirm():
        for _ in range(10):
            position = log.submit(b"one")
            await log.wait_archived_async(position, float("inf"))
            assert log.archived_position() > position

    log.start_archiver(3600)
    loops = [in_thread(run, confirm()) for _ in range(3)]
    log.wait_archived(position := log.submit(b"one"), PATIENCE_SECONDS)
    assert log.archived_position() > position
    for loop in loops:
        loop.result(PATIENCE_SECONDS)


def test_an_async_wait_outlasts_an_outage_and_a_cancelled_neighbour(log, url):
    async def main():
        url.rename(unmounted := url.with_name("unmounted"))
        cancelled, patient = (asyncio.create_task(log.wait_archived_async(log.append(b""))) for _ in range(2))
        while not log.status().archive.last_error:
            await asyncio.sleep(0.002)
        cancelled.cancel()
        assert not patient.done()
        unmounted.rename(url)
        await patient

    run(main())
    assert log.archived_position() == 2


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_reading_goes_through_the_archive_into_the_log(log, way):
    read, consumer = WAYS_TO_READ[way], log.consumer("late", start=0)
    fold(log, 3, 4000)
    consumer.commit(5)
    log.trim(before=9000, exact=True)
    assert read(log.read(archive=True)) == numbered(range(12_000))
    assert read(log.read(3999, end=4001, archive=True)) == numbered([3999, 4000])
    assert read(consumer.read(archive=True)) == numbered(range(5, 12_000))
    with pytest.raises(firmlog.TrimmedError):
        consumer.read()


def test_batches_from_the_archive_are_full(log):
    fold(log, 3, 4000)
    log.trim(before=9000, exact=True)
    assert [len(batch) for batch in log.read(archive=True).batches(5000)] == [5000, 5000, 2000]


def test_a_follower_that_trims_keep_overtaking_misses_nothing(log):
    async def main():
        follower = asyncio.create_task(collect(log.read(follow=True, end=50, archive=True)))
        for _ in range(5):
            await asyncio.sleep(0.005)
            fold(log, 1)
            log.trim(before=log.next_position(), exact=True)
        return data_of(await follower)

    blocking = in_thread(data_of, log.read(follow=True, end=50, archive=True))
    assert run(main()) == blocking.result(PATIENCE_SECONDS) == numbered(range(50))


def test_a_missing_object_is_found_and_a_reader_stays_before_it(log, url):
    fold(log, 3)
    log.trim(before=30, exact=True)
    lost = objects(url)[2]
    lost.rename(aside := url.with_name("aside"))
    for report in [log.verify_archive(), firmlog.verify_archive(url)]:
        assert (report.ok, report.id) == (False, log.id)
        assert [(found.path, found.positions) for found in report.findings] == [(lost, range(10, 20))]
    assert lost.name in log.status().archive.damage

    reader, seen = log.read(archive=True), []
    for _ in range(2):
        with pytest.raises(firmlog.CorruptError):
            seen.extend(record.data for record in reader)
        assert (seen, reader.position) == (numbered(range(10)), 10)
    aside.rename(lost)
    assert data_of(reader) == numbered(range(10, 30))
    assert log.verify_archive().ok


def test_a_gap_in_the_archive_is_raised_once(path, url):
    lost = lose_a_segment(path)
    with firmlog.open(path) as log:
        log.accept_loss(lost)
        log.set_archive(url)
        log.trim(before=log.archive(), exact=True)
        assert log.verify_archive().gaps == [lost]
        reader, seen = log.read(archive=True), []
        with pytest.raises(firmlog.GapError) as raised:
            seen.extend(record.position for record in reader)
        assert (seen, raised.value.positions) == (list(range(lost.start)), lost)
        assert data_of(reader) == numbered(range(lost.stop, 3000))


def test_a_restore_undoes_a_trim_and_pauses_retention(log, url, scratch):
    log.set_retention(interval=None, max_records=1, exact=True)
    fold(log, 3)
    records, steps = list(log.read()), []
    log.apply_retention()
    report = firmlog.restore(url, scratch / "restored", progress=steps.append)
    assert (report.origin_id, report.next_position, report.retention_paused) == (log.id, 30, True)
    assert (steps[-1].records, steps[-1].total_records) == (30, 30)
    with firmlog.open(scratch / "restored") as restored:
        status = restored.status()
        assert list(restored.read()) == records
    assert (status.id, status.origin.id, status.origin.position) == (report.id, log.id, 30)
    assert (status.retention.paused, status.retention.kept_because, status.archive) == (True, "paused", None)


def test_a_restore_ends_at_a_position_or_an_instant(log, url, scratch):
    fold(log, 3)
    for name, target in {"before": 25, "until": next(log.read(10)).arrival_ns}.items():
        assert firmlog.restore(str(url), scratch / name, **{name: target}).next_position == 20
        with firmlog.open(scratch / name, "r") as restored:
            assert (data_of(restored.read()), restored.mark("orders")) == (numbered(range(20)), 20)


def test_a_restore_that_fails_leaves_no_log_and_spares_an_existing_one(log, url, scratch):
    fold(log, 2)
    with pytest.raises(firmlog.ArchiveError, match="restore to the end") as raised:
        firmlog.restore(url, scratch / "restored", before=21)
    assert pickle.loads(pickle.dumps(raised.value)).url == str(url)
    with pytest.raises(ZeroDivisionError):
        firmlog.restore(url, scratch / "restored", progress=lambda _: 1 / 0)
    with pytest.raises(FileNotFoundError):
        firmlog.open(scratch / "restored", "r")
    with pytest.raises(FileExistsError) as raised:
        firmlog.restore(url, log.path, before=10)
    assert (raised.value.filename, stored(log.path)) == (str(log.path), numbered(range(20)))


def test_a_directory_that_root_makes_for_a_services_archive_goes_to_the_service(path, url):
    if os.geteuid() != 0:
        skip("only root can give a folder away")
    path.mkdir()
    os.chown(path, NOBODY, NOBODY)
    with firmlog.open(path) as log:
        log.set_archive(url)
    assert url.stat().st_uid == NOBODY


def test_position_at_finds_a_time_among_trimmed_records_in_the_archive(log):
    fold(log, 3)
    when = next(log.read(10)).arrival_ns
    log.trim(before=25, exact=True)
    assert log.position_at(when) == 25
    assert log.position_at(when, clock="writer", archive=True) == 10
    assert data_of(log.read(log.position_at(when, archive=True), archive=True)) == numbered(range(10, 30))


def test_a_prune_through_the_log_keeps_what_the_log_has_unless_forced(log):
    fold(log, 5)
    log.trim(before=30, exact=True)
    report = log.prune_archive(max_age=0, dry_run=True)
    assert (report.earliest_position, report.limited_by) == (30, "log")
    assert log.status().archive.earliest_position == 0
    assert log.prune_archive(max_age=0) == report
    assert log.status().archive.earliest_position == 30
    report = log.prune_archive(max_age=0, force=True)
    assert (report.earliest_position, report.limited_by) == (40, None)
    assert (log.status().archive.earliest_position, log.status().archive.pruned_early) == (40, False)


def test_what_a_prune_leaves_still_restores(log, url, scratch):
    fold(log, 3)
    log.trim(before=30, exact=True)
    expected = firmlog.PruneReport(earliest_position=20, removed_objects=3)
    assert firmlog.prune_archive(url, max_age=0, dry_run=True) == expected
    assert firmlog.prune_archive(url, max_age=timedelta(days=1), dry_run=True).earliest_position == 0
    assert firmlog.prune_archive(url, max_age=0) == expected
    firmlog.restore(url, scratch / "restored")
    assert stored(scratch / "restored") == data_of(log.read(archive=True)) == numbered(range(20, 30))
    with pytest.raises(firmlog.TrimmedError) as raised:
        next(log.read(19, archive=True))
    assert raised.value.earliest_position == 20


def test_a_lost_segment_is_healed(path, url):
    segments, steps = fill_segments(path), []
    with firmlog.open(path) as log:
        log.set_archive(url)
        assert log.archive(progress=steps.append) == steps[-1].records == 3000
    segments[1].unlink()
    with firmlog.open(path, "r+") as log:
        expected = firmlog.HealReport(healed=log.scrub().damaged, damaged=[], segments=1)
        assert log.repair_from_archive(dry_run=True) == expected
        assert not log.scrub().ok
        assert log.repair_from_archive() == expected
    assert stored(path) == numbered(range(3000))


def test_bad_input_is_refused_with_the_reason(log, url, scratch):
    def restore(**options):
        return lambda: firmlog.restore(url, scratch / "restored", **options)

    with firmlog.open(scratch / "other") as other:
        refusals = [
            (restore(before=0, until=0), ValueError, "at most one"),
            (restore(before=0, take_over=True), ValueError, "at most one"),
            (restore(until=datetime(2030, 1, 1)), ValueError, "naive"),
            (restore(progress=1), TypeError, "must be a function"),
            (lambda: firmlog.restore(url, ""), ValueError, "not a path"),
            (lambda: firmlog.verify_archive(scratch / "nothing"), firmlog.ArchiveError, "nothing"),
            (lambda: firmlog.prune_archive(url, max_age=None), TypeError, "max_age"),
            (lambda: log.prune_archive(max_age=-1), ValueError, "max_age"),
            (lambda: log.set_archive(""), ValueError, "empty"),
            (lambda: log.start_archiver(0), ValueError, "interval"),
            (lambda: log.wait_archived(0), ValueError, "position"),
            (lambda: run(log.wait_archived_async(-1)), ValueError, "negative"),
            (lambda: run(log.wait_archived_async(0, "1")), TypeError, "timeout"),
            (other.archive, ValueError, "no archive"),
            (lambda: other.set_archive(url), firmlog.ArchiveError, "another log"),
        ]
        for call, kind, reason in refusals:
            with pytest.raises(kind, match=reason):
                call()
    assert not (scratch / "restored").exists()


def test_a_forked_child_reaches_the_archive_by_itself_and_disturbs_no_waiter(path, url):
    script = """
        import asyncio, os, sys, warnings, firmlog
        warnings.simplefilter("ignore", DeprecationWarning)
        path, url = sys.argv[1:]
        log = firmlog.open(path)
        log.set_archive(url)
        log.start_archiver()
        log.wait_archived(log.append(b"one"))
        async def main():
            os.rename(url, url + "-unmounted")
            waiter = asyncio.create_task(log.wait_archived_async(log.append(b"two")))
            await asyncio.sleep(0.01)
            if (pid := os.fork()) == 0:
                print(firmlog.verify_archive(url + "-unmounted").next_position, flush=True)
                waiter.get_coro().close()
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
            os.rename(url + "-unmounted", url)
            await asyncio.wait_for(waiter, 20)
        asyncio.run(main())
        print(log.archived_position())
    """
    assert run_script(script, path, url) == "1\n2\n"


def test_a_take_over_brings_back_consumers_groups_and_ids(log, url, scratch):
    log.set_archive(url)
    for number in range(10):
        log.append(b"record", id=str(number))
    log.consumer("billing").commit(8)
    group = log.group("workers", hold=True)
    group.ack([claim.position for claim in group.claim("one", count=6, lease=3600)][:4])
    log.archive()

    def rehearse(*arguments, **options):
        return firmlog.restore(url, scratch / "heir", *arguments, dry_run=True, **options)

    assert (rehearse(6).earliest_position, rehearse(since=timedelta(0)).earliest_position) == (6, 10)
    assert (rehearse(retained=True).consumers, rehearse(take_over=True, consumers=False).consumers) == (0, 0)
    assert rehearse(before=7, consumers=True).moved_back == ["billing"]
    with pytest.raises(ValueError, match="at most one of start, since and retained"):
        rehearse(start=1, since=timedelta(days=1))
    with pytest.raises(TypeError, match="consumers must be True or False"):
        rehearse(consumers=["billing"])

    report = firmlog.restore(url, scratch / "heir", start=6, take_over=True)
    assert (report.earliest_position, report.held_by, report.consumers) == (4, "workers", 2)
    with firmlog.open(scratch / "heir") as heir:
        assert heir.group("workers").pending() == group.pending()
        assert (heir.consumer("billing").position, heir.append(b"again", id="0")) == (8, 0)
