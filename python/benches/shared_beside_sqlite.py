"""Compares `shared=True` with sqlite3 (WAL, synchronous=FULL) when several processes append 256-byte records.

Every process has both open, and appends one record at a time. All work on the same side for a short slice,
and then on the other. A row's ratio is the median over such pairs of slices, so a drive that changes its
pace affects both sides alike.
"""

import argparse
import multiprocessing
import os
import sqlite3
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from beside_sqlite import INSERT, connect, print_row

import firmlog

RECORD = os.urandom(256)
# The number of processes, and the target ratio.
TARGETS = {1: 1.1, 8: 4, 32: 6}
SIDES = ("firmlog", "sqlite3")
# Long enough for every process to hear of a slice before it starts.
NOTICE_SECONDS = 0.02


def work(folder, pipe):
    """For each slice, answers with the number of appends that ended in time."""
    with firmlog.open(folder / "log", shared=True) as log, connect(folder) as database:
        appends = {
            "firmlog": lambda: log.append(RECORD),
            "sqlite3": lambda: database.execute(INSERT, (RECORD,)),
        }
        pipe.send("ready")
        for side, start, end in iter(pipe.recv, None):
            append, count = appends[side], 0
            time.sleep(max(0, start - time.monotonic()))
            # The append that ends after the slice does not count. In SQLite it may have slept for long.
            append()
            while time.monotonic() < end:
                append()
                count += 1
            pipe.send(count)


@contextmanager
def workers(folder, count):
    context, pipes, processes = multiprocessing.get_context("fork"), [], []
    for _ in range(count):
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=work, args=(folder, theirs), daemon=True))
        processes[-1].start()
        theirs.close()
        ours.recv()
        pipes.append(ours)
    yield pipes
    for pipe, process in zip(pipes, processes, strict=True):
        pipe.send(None)
        process.join()


def run_slice(pipes, side, seconds):
    """Returns how many appends ended within the slice."""
    start = time.monotonic() + NOTICE_SECONDS
    for pipe in pipes:
        pipe.send((side, start, start + seconds))
    return sum(pipe.recv() for pipe in pipes)


def measure(folder, processes, options):
    """Returns each side's records a second, for each slice but the first."""
    counts = {side: [] for side in SIDES}
    with workers(folder, processes) as pipes:
        for pair in range(options.pairs + 1):
            for side in SIDES[::-1] if pair % 2 else SIDES:
                counts[side].append(run_slice(pipes, side, options.seconds))
    with firmlog.open(folder / "log", "r") as log, connect(folder) as database:
        stored = [log.next_position(), *database.execute("select count(*) from log").fetchone()]
    assert stored == [sum(count + processes for count in counts[side]) for side in SIDES]
    return [[count / options.seconds for count in counts[side][1:]] for side in SIDES]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="/var/tmp", help="a folder on the drive to measure")
    parser.add_argument("--pairs", type=int, default=15, help="of slices, for each row")
    parser.add_argument("--seconds", type=float, default=0.25, help="the length of a slice")
    parser.add_argument("--processes", nargs="+", type=int, choices=TARGETS, default=list(TARGETS))
    options = parser.parse_args()
    if options.pairs < 1 or not options.seconds > 0:
        parser.error("--pairs and --seconds must be above 0")

    print(f"firmlog {firmlog.__version__}, SQLite {sqlite3.sqlite_version}\n")
    print("| Processes | firmlog, records/s | sqlite3, records/s | Ratio (range) | Target |")
    print("|--:|--:|--:|--:|--:|")
    for processes in options.processes:
        with tempfile.TemporaryDirectory(prefix="firmlog-bench-", dir=options.dir) as folder:
            print_row(processes, *measure(Path(folder), processes, options), TARGETS[processes])


if __name__ == "__main__":
    main()
