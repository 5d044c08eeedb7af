import asyncio
import os
import pickle
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import firmlog
from s3 import KEY, SECRET, S3Server
from support import (
    PATIENCE_SECONDS,
    assert_interruptible,
    data_of,
    eventually,
    in_thread,
    numbered,
    run,
    run_script,
    stored,
)


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory(dir=os.environ.get("FIRMLOG_TEST_DIR", "/var/tmp")) as folder:
        server = S3Server(Path(folder))
        try:
            server.make_bucket()
            # Never undone: an archiver that outlives a failed test must not go looking for credentials.
            os.environ.update(server.variables())
            yield server
        finally:
            server.kill()


@pytest.fixture
def url(server, request):
    return f"s3://logs/{request.node.name}"


@pytest.fixture
def log(path, url):
    with firmlog.open(path) as log:
        log.set_archive(url)
        yield log


@pytest.fixture
def trimmed(log):
    """Ten records, of which only the archive has the first seven."""
    log.append_batch(numbered(range(10)))
    log.trim(before=log.archive() - 3, exact=True)
    return log


def threads_named(name):
    names = []
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            names.append((task / "comm").read_text().strip())
    return names.count(name)


def test_fifty_coroutines_share_uploads_and_need_no_thread(server, log, url):
    async def confirm(data):
        position = await log.append_async(data)
        await log.wait_archived_async(position)
        assert log.archived_position() > position

    async def main():
        threads = threading.active_count()
        with server.frozen():
            confirmed = asyncio.gather(*map(confirm, numbered(range(50))))
            while log.next_position() < 50:
                await asyncio.sleep(0.01)
            assert (log.archived_position(), threading.active_count()) == (0, threads)
        await confirmed

    run(main())
    report = firmlog.verify_archive(url)
    # One object claims the prefix, one may have been packed when the server froze, and one has the rest.
    assert (report.ok, report.next_position) == (True, 50)
    assert report.objects <= 3


def test_a_take_over_fences_the_old_owner(log, url, scratch):
    log.wait_archived(log.append(b"confirmed"))
    report = firmlog.restore(url, scratch / "heir", take_over=True)
    position = log.append(b"too late")
    calls = [
        lambda: run(log.wait_archived_async(position)),
        lambda: log.wait_archived(position),
        lambda: log.append(b"later still"),
        lambda: log.close() or firmlog.open(log.path),
    ]
    for call in calls:
        with pytest.raises(firmlog.FencedError) as raised:
            call()
        assert pickle.loads(pickle.dumps(raised.value)).by == report.id
    with firmlog.open(log.path, "r") as fenced:
        assert fenced.status().fenced_by == report.id
    with firmlog.open(scratch / "heir") as heir:
        heir.wait_archived(heir.append(b"from the heir"))
    firmlog.restore(url, scratch / "drill")
    assert stored(scratch / "drill") == [b"confirmed", b"from the heir"]


def test_wrong_credentials_are_named_but_not_shown_and_nothing_is_trimmed(log, url, scratch, monkeypatch):
    log.append(b"one")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with firmlog.open(log.path, "r+") as operator:
        for call in [operator.archive, lambda: firmlog.restore(url, scratch / "restored")]:
            with pytest.raises(firmlog.ArchiveError, match="refuses the credentials") as raised:
                call()
            assert raised.value.url == url
            shown = f"{raised.value} {operator.status()}"
            assert not any(secret in shown for secret in [KEY, SECRET, "not-the-secret"])
        assert "refuses the credentials" in operator.status().archive.last_error
        assert operator.trim(before=1, exact=True).limited_by == "archive"


def test_every_wait_ends_in_an_outage_and_the_handle_goes_on(server, trimmed, url, scratch):
    log, reader = trimmed, trimmed.read(0, archive=True)
    with server.frozen():
        position = log.append(b"in the outage")
        for wait in [
            log.archive,
            lambda: log.wait_archived(position),
            lambda: firmlog.restore(url, scratch / "restored"),
            reader.__next__,
        ]:
            assert_interruptible(wait)
        with pytest.raises(TimeoutError, match="timed out"):
            log.wait_archived(position, 0.01)
        with pytest.raises(TimeoutError, match="timed out"):
            run(log.wait_archived_async(position, 0.01))
    run(log.wait_archived_async(position))
    assert data_of(reader) == numbered(range(10))
    assert firmlog.restore(url, scratch / "restored").next_position == 11


def test_a_hanging_download_neither_stalls_the_loop_nor_ends_a_follower(server, trimmed):
    async def main():
        with server.frozen():
            reader = trimmed.read(0, follow=True, timeout=0.01, archive=True)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(reader), 0.1)
        return [record.data async for record in reader]

    assert run(main()) == numbered(range(10))


def test_closing_ends_the_waits_of_an_outage(server, trimmed):
    log = trimmed
    with server.frozen():
        position = log.append(b"in the outage")
        readers = [log.read(0, archive=True) for _ in range(2)]
        waits = [in_thread(next, reader) for reader in readers]
        waits += [in_thread(log.wait_archived, position), in_thread(run, log.wait_archived_async(position))]
        eventually(lambda: threads_named("firmlog-fetch") == 2)
        readers[0].close()
        eventually(lambda: waits[0].done() and threads_named("firmlog-fetch") == 1)
        log.close()
        for wait in waits:
            assert isinstance(wait.exception(PATIENCE_SECONDS), firmlog.ClosedError)


def test_fork_and_exit_leave_hanging_requests_behind(server, trimmed, url):
    script = """
        import asyncio, os, sys, threading, time, warnings, firmlog
        warnings.simplefilter("ignore", DeprecationWarning)
        log = firmlog.open(sys.argv[1])
        log.start_archiver()
        position, reader = log.append(b"in the outage"), log.read(0, archive=True)
        waits = [log.archive, lambda: log.wait_archived(position), reader.__next__]
        waits.append(lambda: asyncio.run(log.wait_archived_async(position)))
        for wait in [*waits, lambda: firmlog.verify_archive(sys.argv[2])]:
            threading.Thread(target=wait, daemon=True).start()
        time.sleep(0.2)
        if (pid := os.fork()) == 0:
            for call in [*waits, log.start_archiver]:
                try:
                    call()
                except firmlog.ForkedError:
                    print("refused")
            sys.exit()
        assert os.waitpid(pid, 0)[1] == 0
        log.submit(b"before the exit")
    """
    trimmed.close()
    with server.frozen():
        assert run_script(script, trimmed.path, url) == "refused\n" * 5
    assert stored(trimmed.path)[-2:] == [b"in the outage", b"before the exit"]
