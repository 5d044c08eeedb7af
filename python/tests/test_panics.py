import os
import subprocess
from pathlib import Path

import pytest

import firmlog
from support import PATIENCE_SECONDS, python, run_script

PRELUDE = """
import ctypes, sys, firmlog, firmlog.__main__
is_broken = ctypes.c_int.in_dll(ctypes.CDLL(None), "clock_is_broken")
"""


@pytest.fixture
def with_clock(scratch, path):
    firmlog.open(path).close()
    library = scratch / "clock.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("clock.c")], check=True)
    return {**os.environ, "LD_PRELOAD": str(library)}


def test_a_panic_is_raised_and_prints_nothing(path, with_clock):
    script = """
with firmlog.open(sys.argv[1], "r") as log:
    is_broken.value = True
    try:
        log.status()
    except BaseException as error:
        is_broken.value = False
        print(type(error).__name__)
"""
    assert run_script(PRELUDE + script, path, env=with_clock) == "PanicException\n"


def test_the_command_says_where_it_panicked(path, with_clock):
    script = "is_broken.value = True; firmlog.__main__.main()"
    with python("-c", PRELUDE + script, "status", path, env=with_clock) as command:
        assert "panicked at" in command.communicate(timeout=PATIENCE_SECONDS)[1]
    assert command.returncode != 0
