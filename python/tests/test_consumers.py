import asyncio
import errno
import gc
import os
import pickle

import pyarrow
import pytest

import firmlog
from support import PATIENCE_SECONDS, data_of, numbered, run_script


@pytest.fixture
def consumer(log):
    log.append_batch(numbered(range(10)))
    return log.consumer("billing")


@pytest.fixture(params=["consumer", "group"])
def bookmark(log, request):
    """Opens either kind."""
    return getattr(log, request.param)


def test_only_a_commit_or_a_seek_moves_the_bookmark(consumer):
    assert data_of(consumer.read()) == numbered(range(10))
    assert consumer.position == 0
    consumer.commit(7)
    consumer.commit(3)
    assert data_of(consumer.read()) == numbered(range(7, 10))
    consumer.seek(3)
    for move in [consumer.commit, consumer.seek]:
        with pytest.raises(ValueError, match="next position is 10"):
            move(11)
        with pytest.raises(ValueError, match="negative"):
            move(-1)
        with pytest.raises(TypeError, match="not Record"):
            move(next(consumer.read()))
    assert consumer.position == 3


def test_a_commit_by_a_reading_process_shows_beside_the_writer(consumer, path):
    run_script("import firmlog, sys; firmlog.open(sys.argv[1], 'r').consumer('billing').commit(4)", path)
    assert consumer.position == 4


def test_a_consumers_reader_exports_arrow_and_follows_under_asyncio(log, consumer):
    consumer.commit(8)
    assert pyarrow.table(consumer.read())["position"].to_pylist() == [8, 9]
    assert len(list(consumer.read(follow=True, timeout=0.01))) == 2

    async def follow():
        reader = consumer.read(follow=True, timeout=PATIENCE_SECONDS)
        asyncio.get_running_loop().call_later(0.05, log.submit, b"late")
        return [(await anext(reader)).position for _ in range(3)]

    assert asyncio.run(follow()) == [8, 9, 10]


def test_a_loss_is_exact_and_stays_until_a_seek(log, consumer):
    consumer.commit(2)
    log.trim(before=6, exact=True)
    for _ in range(2):
        with pytest.raises(firmlog.TrimmedError) as raised:
            consumer.read()
        assert (raised.value.position, raised.value.earliest_position) == (2, 6)
    lag = consumer.lag()
    assert (lag.records, lag.bytes, lag.lost_records, lag.seconds_until_loss) == (4, 400, 4, 0)
    consumer.seek(6)
    assert (len(list(consumer.read())), consumer.lag().lost_records) == (4, 0)


def test_lag_counts_down_to_the_age_bound(log, consumer):
    assert consumer.lag().seconds_until_loss is None
    log.set_retention(interval=None, max_age=3600)
    lag = consumer.lag()
    assert 0 < lag.seconds < 1800
    assert lag.seconds + lag.seconds_until_loss == pytest.approx(3600)
    consumer.commit(10)
    assert consumer.lag() == firmlog.Lag(
        records=0, bytes=0, seconds=0, lost_records=0, seconds_until_loss=None
    )


def test_opening_again_keeps_the_position_and_the_hold(log, bookmark):
    log.append_batch(numbered(range(10)))
    bookmark("x", hold=True, start=4)
    again = bookmark("x", start=8)
    assert (again.name, again.position, again.hold) == ("x", 4, True)
    report = log.trim(before=9, exact=True)
    assert (report.earliest_position, report.limited_by) == (4, "consumer:x")
    assert not bookmark("x", hold=False).hold
    assert log.trim(before=9, exact=True).earliest_position == 9


def test_a_missing_one_is_an_error_of_each_fitting_kind(log, bookmark):
    deleted = bookmark("x")
    deleted.delete()
    for call in [deleted.lag, lambda: bookmark("x", create=False), lambda: log.delete_consumer("x")]:
        with pytest.raises(firmlog.NoConsumerError, match='no consumer or group named "x"') as raised:
            call()
        copy = pickle.loads(pickle.dumps(raised.value))
        assert (copy.name, copy.errno, str(copy)) == ("x", errno.ENOENT, str(raised.value))
        assert all(isinstance(copy, kind) for kind in [firmlog.Error, FileNotFoundError, KeyError])


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\0b", 'a"b', "é", "x" * 129])
def test_an_unsafe_name_is_refused(path, name):
    with firmlog.open(path) as log, pytest.raises(ValueError, match="cannot name a consumer"):
        log.consumer(name)


def test_a_group_cannot_take_a_consumers_name(log, consumer):
    with pytest.raises(ValueError, match="is a consumer"):
        log.group(consumer.name)


def test_a_damaged_one_is_deleted_by_name(log, consumer, path):
    (file,) = (path / "consumers").glob("billing*")
    file.write_bytes(b"\xff" * file.stat().st_size)
    with pytest.raises(firmlog.CorruptError):
        log.consumer("billing")
    assert log.problems()
    log.delete_consumer("billing")
    assert log.problems() == log.status().consumers == []


def test_a_consumer_keeps_its_forgotten_log_open(path):
    consumer = firmlog.open(path).consumer("x")
    gc.collect()
    assert list(consumer.read()) == []
    del consumer
    firmlog.open(path).close()


def test_it_goes_with_its_log_through_fork_and_close(log, bookmark):
    opened = bookmark("x")
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(opened)
    if (child := os.fork()) == 0:
        try:
            opened.seek(0)
        except firmlog.ForkedError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    log.close()
    with pytest.raises(firmlog.ClosedError):
        opened.lag()
    assert repr(opened) == f"<firmlog.{bookmark.__name__.title()} 'x' closed>"
