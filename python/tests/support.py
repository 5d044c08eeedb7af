"""What the tests share."""

import asyncio
import ctypes
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import pytest

import firmlog

ROOT = Path(__file__).resolve().parents[2]
# No wait in these tests ends by itself, so this only has to tell "ends" from "hangs" on a busy machine.
PATIENCE_SECONDS = 20
NOBODY = 65534
# An example in the manual, and what it prints.
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def skip(reason):
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"CI may not skip a test: {reason}")
    pytest.skip(reason)


def numbered(positions):
    return [b"%099d." % position for position in positions]


def data_of(records):
    return [record.data for record in records]


def stored(path):
    with firmlog.open(path, "r") as log:
        return data_of(log.read())


def fill_segments(path):
    """Writes 3,000 records into several segments, and returns the files."""
    with firmlog.open(path, segment_bytes=64 << 10) as log:
        for start in range(0, 3000, 100):
            log.append_batch(numbered(range(start, start + 100)))
    return sorted(path.glob("*.flog"))


def lose_a_segment(path):
    """Deletes a log's second segment, and returns its positions."""
    segments = fill_segments(path)
    segments[1].unlink()
    return range(int(segments[1].stem), int(segments[2].stem))


def eventually(holds):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE_SECONDS))


def in_thread(function, *arguments):
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def assert_interruptible(wait):
    """Presses Ctrl-C during `wait`, which must not end otherwise."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            timer.start()
            wait()
    finally:
        timer.cancel()


def python(*arguments, **options):
    command = [sys.executable, "-W", "ignore:firmlog is a debug build", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(process, text=None):
    """Returns what the process printed, once it has ended well and without a complaint."""
    with process:
        try:
            printed, complaints = process.communicate(text, timeout=3 * PATIENCE_SECONDS)
        finally:
            process.kill()
    assert (process.returncode, complaints) == (0, ""), complaints
    return printed


def run_script(source, *arguments, **options):
    return finish(python("-c", textwrap.dedent(source), *arguments, **options))


class Drive:
    """The controls of drive.c."""

    def __init__(self):
        names = ["sync_ms", "failing", "syncs_begun"]
        self.sync_ms, self.failing, self.syncs_begun = (
            ctypes.c_int.in_dll(ctypes.CDLL(None), name) for name in names
        )

    def stall(self, log):
        """Submits b"stalled", whose sync lasts until `resume`, and returns its position."""
        self.sync_ms.value = 1_000_000
        begun = self.syncs_begun.value
        position = log.submit(b"stalled")
        eventually(lambda: self.syncs_begun.value > begun)
        return position

    def fill_queue(self, log):
        """Behind a stalled sync, makes the next append wait for room."""
        log.submit(bytes(8 << 20))

    def resume(self, *, failing=False):
        self.failing.value = failing
        self.sync_ms.value = 0


def on_test_drive(test):
    """Runs `test(log, drive)` in a process of its own, with drive.c preloaded."""

    def run(path, drive_library):
        script = f"import support, {test.__module__} as m; support.run_on_drive(m.{test.__name__}.body)"
        environment = {**os.environ, "LD_PRELOAD": str(drive_library), "PYTHONDONTWRITEBYTECODE": "1"}
        run_script(script, path, cwd=Path(__file__).parent, env=environment)

    run.body = test
    return run


def run_on_drive(test):
    drive = Drive()
    log = firmlog.open(sys.argv[1])
    # A segment grows by about what was just committed. So none has to grow behind a stalled sync.
    log.append(bytes(12 << 20))
    log.append(bytes(2 << 20))
    log.trim(before=2, exact=True)
    eventually_idle(drive)
    try:
        test(log, drive)
    finally:
        drive.resume()


def eventually_idle(drive):
    """Outwaits the sync with which an idle log vouches for its last commit."""
    begun = None
    while begun != drive.syncs_begun.value:
        begun = drive.syncs_begun.value
        time.sleep(0.25)
