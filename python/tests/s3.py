"""A real S3 server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager

from support import ROOT, eventually, skip

KEY, SECRET = "firmlog-test-key", "firmlog-test-secret"


class S3Server:
    """MinIO, with the bucket `logs`."""

    def __init__(self, folder):
        program = shutil.which("minio") or shutil.which(ROOT / "target/minio/bin/minio")
        if not program:
            skip("it needs minio, which scripts/install-test-tools installs")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "UPDATE": "off", "BROWSER": "off"}
        environment = {f"MINIO_{name}": value for name, value in settings.items()}
        # The server goes with this process, even if that is killed.
        command = ["setpriv", "--pdeathsig", "KILL", program, "server", "--quiet", "--address", self.address]
        self.process = subprocess.Popen(
            [*command, folder / "objects"],
            env={**environment, "PATH": os.environ["PATH"], "HOME": str(folder)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def make_bucket(self):
        command = ["curl", "--silent", "--fail", "--noproxy", "*", "--request", "PUT"]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY}:{SECRET}"]
        command += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", f"http://{self.address}/logs"]
        eventually(lambda: subprocess.run(command).returncode == 0)

    def variables(self):
        """What a client needs. With these it never asks a metadata service for credentials."""
        return {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "NO_PROXY": "127.0.0.1",
        }

    @contextmanager
    def frozen(self):
        """An outage in which every request hangs."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()
