"""python/examples: webhooks go through receiver.py and workers.py to a service that the test runs."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import firmlog
from support import PATIENCE_SECONDS, ROOT, eventually, in_thread

EXAMPLES = ROOT / "python" / "examples"
CUSTOMERS = ["ada", "bob", "cy", "dee", "eve", "flo"]
POISON = "ada-5"


@contextmanager
def running(folder, *arguments, **options):
    """Runs Python in a process group of its own, and kills that group afterwards."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "no_proxy": "*"}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=folder, env=environment, process_group=0, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Receiver:
    def __init__(self, process, address):
        self.process, self.address = process, address

    def post(self, event):
        with closing(HTTPConnection(*self.address, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("POST", "/events", json.dumps(event), {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.load(response)

    def deliver(self, event):
        """Repeats only a request whose worker was killed. Any answer must be a good one."""
        for _ in range(10):
            with suppress(ConnectionError, HTTPException, json.JSONDecodeError):
                status, answer = self.post(event)
                assert status == 200
                return answer["position"]
        pytest.fail("the receiver does not answer")


@pytest.fixture
def receiver(scratch, workers):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--workers", workers, "--bind", f"fd://{listener.fileno()}", "--no-control-socket"]
        arguments = ["-m", "gunicorn", *options, "--pythonpath", EXAMPLES, "receiver:app"]
        with running(scratch, *arguments, pass_fds=[listener.fileno()]) as process:
            yield Receiver(process, listener.getsockname())


class Billing(BaseHTTPRequestHandler):
    """Fails the first attempt at every tenth event, and every attempt at one that is in `poison`."""

    def do_POST(self):
        event, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        is_first_attempt = event not in server.attempts
        server.attempts.append(event)
        fails = event["id"] in server.poison or (is_first_attempt and event["number"] % 10 == 3)
        self.send_response_only(500 if fails else 204)
        self.end_headers()


@pytest.fixture
def billing():
    with ThreadingHTTPServer(("127.0.0.1", 0), Billing) as server:
        server.attempts, server.poison = [], {POISON}
        server.url = f"http://127.0.0.1:{server.server_port}/"
        in_thread(server.serve_forever, 0.01)
        yield server
        server.shutdown()


def event_of(customer, number):
    return {"id": f"{customer}-{number}", "customer": customer, "number": number}


def send_while_hosts_are_killed(receiver, log):
    """Every customer sends each event twice. Returns the events by the position that they were told."""
    told, is_over = {}, threading.Event()

    def send(customer):
        for number in itertools.count():
            event = event_of(customer, number)
            position = receiver.deliver(event)
            assert (receiver.deliver(event), told.setdefault(position, event)) == (position, event)
            if number >= 20 and is_over.is_set():
                return

    senders = [in_thread(send, customer) for customer in CUSTOMERS]
    for _ in range(3):
        enough = len(told) + 30
        eventually(lambda enough=enough: len(told) > enough or any(sender.done() for sender in senders))
        host = log.status().writer_pid
        assert os.getpgid(host) == receiver.process.pid
        os.kill(host, signal.SIGKILL)
    is_over.set()
    for sender in senders:
        sender.result(3 * PATIENCE_SECONDS)
    return told


@pytest.mark.parametrize("workers", [4])
def test_each_event_is_stored_once_and_passed_on_in_its_customer_s_order(scratch, receiver, billing):
    for bad in [[], {"id": 7, "customer": "ada"}, event_of("", 0) | {"id": ""}, event_of("x" * 300, 0)]:
        assert receiver.post(bad)[0] == 400

    with firmlog.open(scratch / "webhooks", "r+") as log:
        group = log.group("billing")
        with running(scratch, EXAMPLES / "workers.py", billing.url):
            told = send_while_hosts_are_killed(receiver, log)
            assert {record.position: json.loads(record.data) for record in log.read()} == told
            assert len({event["id"] for event in told.values()}) == len(told)
            eventually(lambda: group.position == len(told) and group.lag().records == 1 and group.dead())

        for customer in CUSTOMERS:
            count = sum(event["customer"] == customer for event in told.values())
            events = [event_of(customer, number) for number in range(count)]
            tries = [
                4 if event["id"] == POISON else 2 if event["number"] % 10 == 3 else 1 for event in events
            ]
            expected = [event for event, times in zip(events, tries, strict=True) for _ in range(times)]
            assert [event for event in billing.attempts if event["customer"] == customer] == expected
        assert [dead.position for dead in group.dead()] == [log.position_of(POISON)]
        assert any("dead" in problem for problem in log.problems())

        billing.poison.clear()
        billing.attempts.clear()
        with running(scratch, EXAMPLES / "workers.py", billing.url, "--requeue"):
            eventually(lambda: group.lag().records == 0)
        assert [event["id"] for event in billing.attempts] == [POISON]


@pytest.mark.parametrize("workers", [1])
def test_a_worker_whose_log_has_stopped_refuses_and_is_replaced(scratch, receiver):
    events = (event_of("ada", number) for number in itertools.count())
    assert receiver.deliver(next(events)) == 0
    # A handle stops when it finds that the control file is gone, as it does after a failed sync.
    ((scratch / "webhooks").rename(scratch / "moved") / "firmlog.control").unlink()
    eventually(lambda: receiver.post(next(events))[0] == 503)
    eventually(lambda: receiver.post(next(events)) == (200, {"position": 0}))
