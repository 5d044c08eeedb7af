import os
import subprocess
import tempfile
from pathlib import Path

import pytest

import firmlog

pytest.register_assert_rewrite("support")

# No test may use the account of whoever runs it.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]


@pytest.fixture
def scratch():
    """A folder on a real drive that other users can enter."""
    parent = os.environ.get("FIRMLOG_TEST_DIR", "/var/tmp")
    with tempfile.TemporaryDirectory(prefix="firmlog-test-", dir=parent) as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def path(scratch):
    return scratch / "log"


@pytest.fixture(params=["auto", "sync"])
def log(path, request):
    with firmlog.open(path, io=request.param) as log:
        yield log


@pytest.fixture(scope="session")
def drive_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("drive") / "drive.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("drive.c")], check=True)
    return library
