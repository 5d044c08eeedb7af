import gc
import os
import pickle
import time
from datetime import timedelta

import pytest

import firmlog
from support import PATIENCE_SECONDS, assert_interruptible, data_of, in_thread, stored


@pytest.mark.parametrize("spell", [str, os.fsencode, lambda path: path])
def test_any_path_like_names_the_log_even_outside_utf8(scratch, spell):
    path = scratch / os.fsdecode(b"caf\xe9\n") / "log"
    with firmlog.open(spell(path)) as log:
        log.append(b"one")
        assert log.path == path
        assert repr(log).isprintable()
    assert stored(path) == [b"one"]


@pytest.mark.parametrize("options", [{"mode": "r"}, {"mode": "r+"}, {"create": False}])
def test_only_mode_a_creates(path, options):
    with pytest.raises(FileNotFoundError) as raised:
        firmlog.open(path, **options)
    assert raised.value.filename == str(path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"mode": "w"}, ValueError, r"a, r\+, r"),
        ({"mode": None}, TypeError, "mode must be a str"),
        ({"io": "aio"}, ValueError, "auto, uring, sync"),
        ({"segment_bytes": 1000}, ValueError, "64 KiB"),
        ({"segment_bytes": "64MiB"}, TypeError, "segment_bytes must be an integer"),
        ({"lock_timeout": -1}, ValueError, "lock_timeout is -1 seconds"),
        ({"lock_timeout": "5s"}, TypeError, "lock_timeout must be seconds or a timedelta"),
    ],
)
def test_a_bad_option_creates_nothing(path, options, error, words):
    with pytest.raises(error, match=words):
        firmlog.open(path, **options)
    assert not path.exists()


def test_what_is_no_folder_is_refused(path):
    path.write_text("a file")
    with pytest.raises(OSError, match=str(path)):
        firmlog.open(path)
    for name in ["", "a\0b"]:
        with pytest.raises(ValueError, match="not a path"):
            firmlog.open(name)


def test_a_second_writer_learns_who_the_first_is(log):
    with pytest.raises(firmlog.LockedError, match=str(os.getpid())) as raised:
        firmlog.open(log.path)
    assert (raised.value.pid, raised.value.path) == (os.getpid(), log.path)


@pytest.mark.parametrize("lock_timeout", [None, 600, float("inf")])
def test_a_second_writer_can_wait_for_the_first_to_leave(log, lock_timeout):
    second = in_thread(lambda: firmlog.open(log.path, lock_timeout=lock_timeout))
    time.sleep(0.5)
    assert not second.done()
    log.append(b"first")
    log.close()
    with second.result(PATIENCE_SECONDS) as successor:
        assert successor.append(b"second") == 1


def test_a_wait_for_the_lock_ends_at_its_timeout_or_at_ctrl_c(log):
    started = time.monotonic()
    with pytest.raises(firmlog.LockedError):
        firmlog.open(log.path, lock_timeout=timedelta(milliseconds=500))
    assert time.monotonic() - started >= 0.5
    assert_interruptible(lambda: firmlog.open(log.path, lock_timeout=None))
    log.close()
    firmlog.open(log.path, lock_timeout=0).close()


def test_other_modes_work_beside_the_writer_and_cannot_append(log):
    log.append_batch([b"one", b"two"])
    with firmlog.open(log.path, "r+") as operator, firmlog.open(log.path, "r") as guest:
        assert log.id == operator.id == guest.id
        assert operator.trim(before=1, exact=True).removed_records == 1
        assert data_of(guest.read()) == [b"two"]
        with pytest.raises(ValueError, match="mode a"):
            operator.append(b"three")
        with pytest.raises(ValueError, match=r"mode a or r\+"):
            guest.trim(before=2)


def test_a_closed_handle_refuses_everything(log):
    log.append_batch([b"one", b"two"])
    reader = log.read()
    next(reader)
    log.close()
    log.close()
    calls = [
        log.read,
        log.sync,
        log.status,
        log.scrub,
        log.next_position,
        log.earliest_position,
        log.__enter__,
    ]
    calls += [
        lambda: log.append(b""),
        lambda: log.submit(b""),
        lambda: log.trim(before=1),
        lambda: next(reader),
    ]
    for call in calls:
        with pytest.raises(firmlog.ClosedError, match="closed"):
            call()
    assert log.closed
    assert repr(log) == f"<firmlog.Log '{log.path}' mode='a' closed>"
    assert stored(log.path) == [b"one", b"two"]


def test_wait_still_answers_after_a_close(log):
    position = log.submit(b"one")
    log.close()
    log.wait(position, 0)
    with pytest.raises(firmlog.ClosedError):
        log.wait(position + 1)


def test_a_forgotten_handle_closes_once_its_readers_are_gone(path):
    log = firmlog.open(path)
    log.append(b"one")
    reader = log.read()
    log.submit(b"two")
    gc.disable()
    try:
        del log
        assert data_of(reader) == [b"one"]
        del reader
        firmlog.open(path).close()
    finally:
        gc.enable()
    assert stored(path) == [b"one", b"two"]


def test_handles_say_why_they_cannot_be_pickled(log):
    for handle in [log, log.read()]:
        with pytest.raises(TypeError, match="path"):
            pickle.dumps(handle)
