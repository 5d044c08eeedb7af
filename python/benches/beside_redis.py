"""Compares a group with a Redis stream that syncs every command, and counts the pauses that block a group.

Worker processes claim and acknowledge one record at a time. The contenders take turns in short slices, so a
drive that changes its pace affects all alike. A ratio is the median of the rounds' ratios.
"""

import argparse
import multiprocessing
import os
import random
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import redis

import firmlog

RECORD = os.urandom(256)
PENDING = 100_000
HOUR_SECONDS = 3600
# The least ratio to Redis for each number of workers, and to a group with nothing pending.
TARGETS = {1: 1.5, 8: 2, 32: 2}
PENDING_TARGET = 0.8
# No contender finishes more records than this in a second.
FASTEST = 40_000
JOB_SECONDS = 0.005
CLAIM_TIMEOUT_SECONDS = 0.2


@contextmanager
def redis_server(folder):
    socket = str(folder / "redis.socket")
    settings = {"port": 0, "unixsocket": socket, "dir": folder, "save": "", "appendonly": "yes"}
    settings |= {"appendfsync": "always", "auto-aof-rewrite-percentage": 0}
    arguments = [str(word) for name, value in settings.items() for word in (f"--{name}", value)]
    with subprocess.Popen(["redis-server", *arguments], stdout=subprocess.DEVNULL) as server:
        try:
            while not os.path.exists(socket):
                if server.poll() is not None:
                    raise SystemExit("redis-server did not start")
                time.sleep(0.01)
            yield socket
        finally:
            server.terminate()


def fill_log(path, records):
    with firmlog.open(path) as log:
        for _ in range(0, records, 1000):
            log.append_batch([RECORD] * 1000)


def fill_stream(socket, records):
    with redis.Redis(unix_socket_path=socket) as client:
        for _ in range(0, records, 1000):
            pipeline = client.pipeline(transaction=False)
            for _ in range(1000):
                pipeline.xadd("jobs", {"data": RECORD})
            pipeline.execute()


def work(path, socket, row, orders):
    """Runs the slices that `orders` asks for, and answers each with the number of finished records."""
    log, name = firmlog.open(path, "r"), f"worker-{os.getpid()}"
    client = redis.Redis(unix_socket_path=socket)

    def in_group(group):
        def finish_one():
            (record,) = group.claim(name, lease=HOUR_SECONDS)
            assert group.ack([record.position]) == 1

        return finish_one

    def in_stream():
        ((_, ((entry, _),)),) = client.xreadgroup(row, name, {"jobs": ">"}, count=1)
        assert client.xack("jobs", row, entry) == 1

    contenders = {"redis": in_stream, **{kind: in_group(log.group(kind + row)) for kind in ("idle", "busy")}}
    for contender, end in iter(orders.recv, None):
        finished = 0
        while not finished or time.monotonic() < end:
            contenders[contender]()
            finished += 1
        orders.send(finished)


def run_slice(pipes, contender, seconds):
    started = time.monotonic()
    for pipe in pipes:
        pipe.send((contender, started + seconds))
    return sum(pipe.recv() for pipe in pipes) / (time.monotonic() - started)


def ratio(ours, theirs, target):
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    median = statistics.median(ratios)
    return f"{median:.2f} ({min(ratios):.2f} to {max(ratios):.2f}) | {target}{', missed' * (median < target)}"


def compare(path, socket, workers, options):
    row = f"-{workers}"
    with redis.Redis(unix_socket_path=socket) as client:
        client.xgroup_create("jobs", row, id=0)
    with firmlog.open(path, "r") as log:
        assert len(log.group("busy" + row).claim("absent", count=PENDING, lease=HOUR_SECONDS)) == PENDING
    pipes, ends = zip(*(multiprocessing.Pipe() for _ in range(workers)), strict=True)
    processes = [
        multiprocessing.Process(target=work, args=(path, socket, row, end), daemon=True) for end in ends
    ]
    for process, end in zip(processes, ends, strict=True):
        process.start()
        end.close()
    rates = {"idle": [], "redis": [], "busy": []}
    for contender in rates:
        run_slice(pipes, contender, 0)
    for _ in range(options.rounds):
        for contender in random.sample(list(rates), len(rates)):
            rates[contender].append(run_slice(pipes, contender, options.slice_ms / 1000))
    for pipe, process in zip(pipes, processes, strict=True):
        pipe.send(None)
        process.join()
    ours, theirs, busy = (f"{statistics.mean(each):,.0f}" for each in rates.values())
    print(
        f"| {workers} | {ours} | {theirs} | {ratio(rates['idle'], rates['redis'], TARGETS.get(workers, 2))} "
        f"| {busy} | {ratio(rates['busy'], rates['idle'], PENDING_TARGET)} |",
        flush=True,
    )


def do_jobs(path):
    group = firmlog.open(path, "r").group("paused")
    while True:
        (record,) = group.claim("paused", lease=HOUR_SECONDS, timeout=None)
        time.sleep(JOB_SECONDS)
        group.ack([record.position])


def count_blocking_pauses(path, pauses):
    """Stops a worker at random moments, and finishes a record beside it each time."""
    worker = multiprocessing.Process(target=do_jobs, args=(path,), daemon=True)
    worker.start()
    blocked, passed = [], []
    with firmlog.open(path, "r") as log:
        group = log.group("paused")
        while group.position < 10:
            time.sleep(JOB_SECONDS)
        for _ in range(pauses):
            time.sleep(random.uniform(1, 4) * JOB_SECONDS)
            os.kill(worker.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, worker.pid, os.WSTOPPED)
            started = time.monotonic()
            claimed = group.claim("other", lease=HOUR_SECONDS, timeout=CLAIM_TIMEOUT_SECONDS)
            if claimed:
                group.ack([claimed[0].position])
            (passed if claimed else blocked).append(time.monotonic() - started)
            os.kill(worker.pid, signal.SIGCONT)
    worker.kill()
    print(f"{len(blocked)} of {pauses} pauses blocked the other worker; the target is at most 1 in 100.")
    print(f"Beside the rest, a claim and its acknowledgement took at most {max(passed) * 1000:.0f} ms.")
    if blocked:
        print(f"A timeout of {CLAIM_TIMEOUT_SECONDS} s ended each blocked claim within {max(blocked):.3f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="/var/tmp", help="a folder on the drive to measure")
    parser.add_argument("--workers", type=int, nargs="*", default=list(TARGETS))
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--slice-ms", type=int, default=300)
    parser.add_argument("--pauses", type=int, default=200)
    options = parser.parse_args()
    if min(options.rounds, options.slice_ms, *options.workers) < 1 or options.pauses < 0:
        parser.error("--workers, --rounds and --slice-ms must be above 0, and --pauses at least 0")

    records = options.rounds * options.slice_ms * FASTEST // 1000 + 1000
    with tempfile.TemporaryDirectory(prefix="firmlog-bench-", dir=options.dir) as folder:
        path = Path(folder) / "log"
        fill_log(path, PENDING + records + 10 * options.pauses)
        if options.workers:
            with redis_server(Path(folder)) as socket:
                fill_stream(socket, records)
                print("| Workers | firmlog | Redis | Ratio | Target | 100,000 pending | To none | Target |")
                print("|--:|--:|--:|--:|--:|--:|--:|--:|")
                for workers in options.workers:
                    compare(path, socket, workers, options)
        if options.pauses:
            count_blocking_pauses(path, options.pauses)


if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    main()
