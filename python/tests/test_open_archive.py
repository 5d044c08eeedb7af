import os
import pickle
import shutil

import pyarrow as pa
import pytest

import firmlog
from support import data_of, numbered, run


@pytest.fixture
def url(path, scratch):
    """Three folds of ten records, whose log is gone. The odd ones have the key "odd"."""
    with firmlog.open(path) as log:
        log.set_archive(scratch / "vault")
        for first in (0, 10, 20):
            log.append_batch(numbered(range(first, first + 10)), keys=[None, "odd"] * 5)
            log.archive()
    shutil.rmtree(path)
    return scratch / "vault"


def test_it_reads_as_a_log_does(url):
    async def read_async(reader):
        return [record async for record in reader]

    with firmlog.open_archive(url) as archive:
        assert (archive.earliest_position(), archive.next_position()) == (0, 30)
        since, until = archive.get(10).arrival_ns, archive.get(20).arrival_ns
        assert archive.position_at(since) == 10
        assert data_of(archive.read()) == numbered(range(30))
        assert data_of(archive.read(since=since, until=until, key="odd")) == numbered(range(11, 20, 2))
        assert data_of(run(read_async(archive.read(last=15, reverse=True)))) == numbered(range(29, 14, -1))
        assert [len(batch) for batch in archive.read().batches(1, whole=True)] == [10, 10, 10]
        table = pa.table(archive.read(5, end=25, columns=["position", "key"]))
        assert table["position"].to_pylist() == list(range(5, 25))
        status = archive.status()
        assert (status.next_position, status.objects, status.damage) == (30, 4, [])

        firmlog.prune_archive(url, max_age=0)
        with pytest.raises(firmlog.TrimmedError):
            archive.read(since=since)


def test_what_cannot_work_is_refused(url, scratch):
    with pytest.raises(firmlog.ArchiveError, match="there is no archive here"):
        firmlog.open_archive(scratch)
    archive = firmlog.open_archive(url)
    with pytest.raises(ValueError, match="cannot be followed"):
        archive.read(follow=True)
    with pytest.raises(ValueError, match="out of range"):
        archive.get(30)
    with pytest.raises(TypeError, match="pass its url"):
        pickle.dumps(archive)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_and_a_close_end_its_readers(url):
    archive = firmlog.open_archive(url)
    reader = archive.read()
    assert next(reader).position == 0

    def all_raise(error):
        for call in (lambda: next(reader), archive.read, archive.next_position, lambda: archive.get(0)):
            with pytest.raises(error):
                call()

    if (child := os.fork()) == 0:
        try:
            all_raise(firmlog.ForkedError)
            archive.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert next(reader).position == 1
    archive.close()
    all_raise(firmlog.ClosedError)
