"""A process in another container has no process id here, and is alive all the same."""

import subprocess
import sys

import firmlog
from support import PATIENCE_SECONDS, eventually, skip

IN_A_CONTAINER = ["unshare", "--pid", "--fork", "--kill-child"]

WRITER = """
import sys, firmlog
with firmlog.open(sys.argv[1]) as log:
    log.set_archive(sys.argv[1] + "-archive")
    log.start_archiver()
    print("writing", flush=True)
    sys.stdin.read()
"""


def test_a_writer_and_an_archiver_in_another_container_are_alive_without_a_pid(path):
    if subprocess.run([*IN_A_CONTAINER, "true"], capture_output=True, check=False).returncode != 0:
        skip("a namespace of process ids needs root")
    command = [*IN_A_CONTAINER, sys.executable, "-W", "ignore", "-c", WRITER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        assert writer.stdout.readline() == "writing\n"
        with firmlog.open(path, "r") as guest:
            # The archiver is alive once its thread runs, which may be after `start_archiver` has returned.
            eventually(lambda: guest.status().archive.archiver_alive)
            during = guest.status()
            writer.communicate(timeout=PATIENCE_SECONDS)
            after = guest.status()
    assert (during.writer_alive, during.writer_pid) == (True, None)
    assert (during.archive.archiver_alive, during.archive.archiver_pid) == (True, None)
    assert (after.writer_alive, after.archive.archiver_alive) == (False, False)
