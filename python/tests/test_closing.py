"""What a closed handle still holds, and what is heard when a forgotten one fails to close."""

import os
import textwrap

import pytest

from support import PATIENCE_SECONDS, python, run_script

FAILING_DRIVE = """
import ctypes, sys, threading, firmlog

def doomed():
    log = firmlog.open(sys.argv[1])
    log.append(b"kept")
    ctypes.c_int.in_dll(ctypes.CDLL(None), "failing").value = True
    log.submit(b"lost")
    return log
"""


def complaints_of(script, path, drive_library):
    environment = {**os.environ, "LD_PRELOAD": str(drive_library)}
    with python("-c", FAILING_DRIVE + textwrap.dedent(script), path, env=environment) as process:
        complaints = process.communicate(timeout=PATIENCE_SECONDS)[1]
    assert process.returncode == 0, complaints
    return complaints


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
