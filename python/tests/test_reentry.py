"""Calls from code that the library itself runs: signal handlers, callbacks, finalizers and generators.

Each runs in a process of its own, because the failure that it guards against is a deadlock or a crash.
"""

import os
import textwrap

import pyarrow as pa
import pytest

from support import data_of, run_script

PRELUDE = """
import faulthandler, gc, os, signal, subprocess, sys, threading, firmlog
faulthandler.dump_traceback_later(20, exit=True)
log = firmlog.open(sys.argv[1], segment_bytes=64 << 10)

def signal_soon(number, handler, seconds=0.2):
    signal.signal(number, lambda *_: handler())
    threading.Timer(seconds, os.kill, (os.getpid(), number)).start()
"""

ARCHIVING = """
log.set_archive(sys.argv[1] + "-archive")
for _ in range(30):
    log.append_batch([bytes(100)] * 100)
outcomes = []

def reenter():
    if not outcomes:
        outcomes.append("began")
        try:
            {inner}
        except (firmlog.Error, ValueError) as refusal:
            assert str(refusal)
        outcomes.append("ended")

signal.signal(signal.SIGTERM, lambda *_: reenter())
log.{outer}(progress=lambda _: {trigger})
print(outcomes, log.archive() == log.next_position(), log.verify_archive().ok)
"""


def run_reentering(script, path, **options):
    return run_script(PRELUDE + textwrap.dedent(script), path, **options)


@pytest.mark.parametrize("trigger", ["reenter()", "signal.raise_signal(signal.SIGTERM)"])
@pytest.mark.parametrize("outer", ["archive", "repair_from_archive"])
@pytest.mark.parametrize(
    "inner", ["log.archive()", "log.wait_archived(log.append(b'last'))", "log.repair_from_archive()"]
)
def test_a_callback_or_sigterm_handler_that_reenters_the_archive_returns(path, trigger, outer, inner):
    script = ARCHIVING.format(trigger=trigger, outer=outer, inner=inner)
    assert run_reentering(script, path) == "['began', 'ended'] True True\n"


@pytest.mark.parametrize("call", ["archive", "scrub", "repair_from_archive"])
def test_a_progress_callback_may_close_the_log(path, call):
    script = f"""
        log.set_archive(sys.argv[1] + "-archive")
        log.append_batch([bytes(1000)] * 1000)
        try:
            log.{call}(progress=lambda _: log.close())
        except firmlog.ClosedError:
            pass
        print(log.closed, firmlog.open(sys.argv[1]).next_position())
    """
    assert run_reentering(script, path) == "True 1000\n"


def test_a_finalizer_may_use_the_reader_whose_error_is_being_raised(path):
    script = """
        log.append_batch([b"a", b"b"])
        reader, refusals = log.read(), []
        # After a trim by this process, the reader would notice before it begins to read.
        trim = ["-m", "firmlog", "trim", sys.argv[1], "--before", "1", "--exact"]
        subprocess.run([sys.executable, *trim], check=True, capture_output=True)

        def read(*_):
            try:
                next(reader)
            except firmlog.Error as error:
                refusals.append(error)

        gc.callbacks.append(read)
        gc.set_threshold(1)
        for _ in range(10):
            read()
        gc.callbacks.remove(read)
        print(len(refusals) > 10, {type(error).__name__ for error in refusals})
    """
    assert run_reentering(script, path) == "True {'TrimmedError'}\n"


def test_a_handler_that_interrupts_a_handler_may_close_the_log_too(path, drive_library):
    script = """
        import ctypes
        sync_ms = ctypes.c_int.in_dll(ctypes.CDLL(None), "sync_ms")
        log.append(b"first")
        sync_ms.value = 1_000_000
        signal_soon(signal.SIGTERM, log.close)
        signal_soon(signal.SIGINT, log.close, 0.5)
        threading.Timer(0.8, setattr, (sync_ms, "value", 0)).start()
        log.wait(log.submit(b"second"))
        print(log.closed, firmlog.open(sys.argv[1]).next_position())
    """
    assert run_reentering(script, path, env={**os.environ, "LD_PRELOAD": str(drive_library)}) == "True 2\n"


def test_a_handler_that_interrupts_a_handler_may_use_its_reader(path):
    script = """
        reader, taken = log.read(follow=True), []

        def take():
            taken.append(next(reader).data)

        def append_and_take():
            log.append_batch([b"a", b"b"])
            take()

        signal_soon(signal.SIGUSR1, take)
        signal_soon(signal.SIGUSR2, append_and_take, 0.5)
        log.group("mailers").claim("worker", timeout=None)
        print(taken)
    """
    assert run_reentering(script, path) == "[b'a', b'b']\n"


@pytest.mark.parametrize(("action", "words"), [("close", "released"), ("read_next_batch", "being read")])
def test_a_handler_that_uses_the_arrow_stream_that_it_interrupts_gets_an_error(path, action, words):
    script = f"""
        import pyarrow as pa
        stream = pa.RecordBatchReader.from_stream(log.read(follow=True, timeout=1))

        def use(method):
            try:
                method()
            except OSError as error:
                print(error)
            except StopIteration:
                pass

        signal_soon(signal.SIGTERM, lambda: use(stream.{action}))
        use(stream.read_next_batch)
    """
    assert words in run_reentering(script, path, env={**os.environ, "MALLOC_PERTURB_": "165"})


def test_a_generator_and_an_arrow_export_may_append_to_the_log_that_consumes_them(log):
    def records():
        log.append(b"from the generator")
        yield b"generated"

    class Column:
        def __arrow_c_array__(self):
            log.append(b"from the export")
            return pa.array([b"exported"]).__arrow_c_array__()

    log.append_batch(records())
    log.append_batch(Column())
    assert data_of(log.read()) == [b"from the generator", b"generated", b"from the export", b"exported"]
