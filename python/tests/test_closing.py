"""What a closed handle still holds, and what is heard when a forgotten one fails to close."""

import asyncio
import os
import textwrap
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest

import firmlog
from support import PATIENCE_SECONDS, fill_segments, python, run, run_script

FAILING_DRIVE = """
import ctypes, sys, threading, firmlog

def doomed():
    log = firmlog.open(sys.argv[1])
    log.append(b"kept")
    sync_ms, failing = (ctypes.c_int.in_dll(ctypes.CDLL(None), name) for name in ["sync_ms", "failing"])
    sync_ms.value = 1_000_000  # so that no sync in the background stops the log before the submit
    log.submit(b"lost")
    failing.value, sync_ms.value = True, 0
    return log
"""


def descriptors():
    """What each descriptor of this process refers to."""
    targets = {}
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):  # That of the listing itself.
            targets[link.name] = os.readlink(link)
    return targets


def held_since(before, folder):
    mappings = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line]
    return [target for _, target in descriptors().items() - before.items()] + mappings


def complaints_of(script, path, drive_library):
    environment = {**os.environ, "LD_PRELOAD": str(drive_library)}
    with python("-c", FAILING_DRIVE + textwrap.dedent(script), path, env=environment) as process:
        complaints = process.communicate(timeout=PATIENCE_SECONDS)[1]
    assert process.returncode == 0, complaints
    return complaints


def test_339_closed_handles_keep_no_descriptor_and_no_mapping(path):
    before, kept = descriptors(), []
    for number in range(339):
        with firmlog.open(path, ["a", "r+", "r"][number % 3]) as log:
            kept.append(log)
    assert held_since(before, path) == []


def test_closing_a_log_releases_the_files_of_its_readers_streams_and_bookmarks(path, scratch):
    fill_segments(path)
    before = descriptors()
    with firmlog.open(path) as log:
        log.set_archive(scratch / "archive")
        log.wait_archived(2999)
        consumer, group = log.consumer("billing"), log.group("mailers")
        consumer.commit(1)
        group.claim("worker")
        readers = [log.read(), consumer.read(), log.read(2999, follow=True)]
        for reader in readers:
            next(reader)
        stream = pa.RecordBatchReader.from_stream(log.read().batches(max_records=1))
        stream.read_next_batch()
    assert held_since(before, scratch) == []
    for reader in readers:
        with pytest.raises(firmlog.ClosedError):
            next(reader)
    with pytest.raises(OSError, match="closed"):
        stream.read_all()


def test_a_closed_log_keeps_only_the_two_descriptors_that_event_loops_watch(path, scratch):
    async def use(log):
        follower = log.read(follow=True)
        await asyncio.gather(anext(follower), log.append_async(b"a"))
        await log.wait_archived_async(0)
        return follower

    before = descriptors()
    with firmlog.open(path) as log:
        log.set_archive(scratch / "archive")
        follower = run(use(log))
    assert (follower.position, held_since(before, scratch)) == (1, ["anon_inode:[eventfd]"] * 2)


def test_a_finished_reader_stays_finished_after_its_log_is_closed(log):
    log.append(b"a")
    reader = log.read()
    next(reader)
    log.close()
    assert (list(reader), reader.position) == ([], 1)


@pytest.mark.parametrize(
    "script",
    [
        "log = doomed()",
        "cycle = [doomed()]; cycle.append(cycle)",
        "threading.Thread(target=lambda log: threading.Event().wait(), args=[doomed()], daemon=True).start()",
        "stream = doomed().read().__arrow_c_stream__()",
    ],
    ids=["a global", "a cycle", "a daemon thread", "an Arrow stream"],
)
def test_a_forgotten_handle_that_fails_to_close_at_exit_shows_the_real_error(path, drive_library, script):
    complaints = complaints_of(script, path, drive_library)
    assert "Input/output error" in complaints
    assert "ImportError" not in complaints


def test_a_handle_that_fails_to_close_while_an_exception_unwinds_leaves_that_exception(path, drive_library):
    script = """
        try:
            [doomed(), 1 / 0]
        except ZeroDivisionError:
            print("caught", file=sys.stderr)
    """
    complaints = complaints_of(script, path, drive_library)
    assert "OutcomeUnknownError" in complaints
    assert complaints.endswith("caught\n")


def test_a_finalizer_at_exit_gets_real_reports_and_errors(path):
    script = """
        import sys, firmlog

        class Service:
            log = firmlog.open(sys.argv[1])

            def __del__(self):
                self.log.append(b"goodbye")
                print(self.log.trim(before=1, exact=True).removed_records)
                try:
                    self.log.read(0)
                except Exception as error:
                    print(type(error).__name__)

        service = Service()
    """
    assert run_script(script, path) == "1\nTrimmedError\n"
