"""The operator's walk-through in the manual, against MinIO."""

import os
import re
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from s3 import S3Server
from support import PATIENCE_SECONDS, ROOT

STEP = re.compile(r"```sh\n(.*?)```", re.DOTALL)


def run_steps(steps, folder, variables):
    """Runs them in one shell, and checks what they print. Nothing that they start outlives the call."""
    programs = [ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug", Path(sys.executable).parent]
    path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
    environment = {**os.environ, **variables, "PATH": path, "PYTHONWARNINGS": "ignore"}
    script, printed = "".join(steps), folder / "printed"
    with printed.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-exc", script], cwd=folder, env=environment, stdout=output, start_new_session=True
        )
    try:
        assert shell.wait(6 * PATIENCE_SECONDS) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert printed.read_text().splitlines() == re.findall(r"^# (.*)", script, re.MULTILINE)


def test_the_walk_through_prints_what_the_manual_says(scratch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        page = (ROOT / "docs/walk-through.md").read_text().replace(":9188", f":{free.getsockname()[1]}")
    long_ago, *today = STEP.findall(page)
    clock = scratch / "clock.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", clock, Path(__file__).with_name("clock.c")], check=True)
    run_steps([long_ago], scratch, {"LD_PRELOAD": str(clock), "DAYS_AGO": "16"})

    server = S3Server(scratch)
    try:
        server.make_bucket()
        run_steps(today, scratch, server.variables())
    finally:
        server.kill()

    assert "is damaged" in (scratch / "serve.log").read_text()
    # Neither has started over: what they had finished before the first upload was done once.
    for name, finished in [("mailed", 4000), ("packed", 3000)]:
        times = Counter((scratch / name).read_text().splitlines())
        assert times.keys() == {f"order {number}" for number in range(1, 10003)}
        assert all(times[f"order {number}"] == 1 for number in range(1, finished + 1))
