"""Compares firmlog with sqlite3 (WAL, synchronous=FULL) on 100-byte records.

Each round runs both sides of every row, in alternating order. A row's ratio is the median of its
rounds' ratios, so a drive that changes its pace affects both sides alike.
"""

import argparse
import asyncio
import os
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import polars as pl

import firmlog

RECORD_BYTES = 100
BATCH = [os.urandom(RECORD_BYTES) for _ in range(1000)]
TASKS = 1000
READ_RECORDS = 2_000_000
INSERT = "insert into log (data) values (?)"


def connect(folder):
    database = sqlite3.connect(folder / "log.sqlite", isolation_level=None, timeout=60)
    assert database.execute("pragma journal_mode=wal").fetchone() == ("wal",)
    database.execute("pragma synchronous=full")
    database.execute("create table if not exists log (position integer primary key, data blob not null)")
    return closing(database)


def rate(step, seconds):
    """Repeats `step`, which returns how many records it handled, and gives records a second."""
    step()
    records, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        records += step()
    return records / elapsed


@contextmanager
def sqlite_single(folder):
    with connect(folder) as database:
        yield lambda: database.execute(INSERT, (BATCH[0],)).rowcount


@contextmanager
def sqlite_batches(folder):
    rows = [(record,) for record in BATCH]

    def step():
        database.execute("begin")
        database.executemany(INSERT, rows)
        database.execute("commit")
        return len(rows)

    with connect(folder) as database:
        yield step


@contextmanager
def sqlite_cursor(folder):
    def step():
        for _ in database.execute("select position, data from log order by position"):
            pass
        return READ_RECORDS

    with connect(folder) as database:
        yield step


@contextmanager
def firmlog_single(folder):
    def step():
        log.append(BATCH[0])
        return 1

    with firmlog.open(folder / "log") as log:
        yield step


@contextmanager
def firmlog_tasks(folder):
    async def task():
        for record in BATCH[:20]:
            await log.append_async(record)
        return 20

    async def all_tasks():
        return sum(await asyncio.gather(*(task() for _ in range(TASKS))))

    with firmlog.open(folder / "log") as log, asyncio.Runner() as runner:
        yield lambda: runner.run(all_tasks())


@contextmanager
def firmlog_batches(folder):
    with firmlog.open(folder / "log") as log:
        yield lambda: len(log.append_batch(BATCH))


@contextmanager
def firmlog_records(folder):
    def step():
        reader = log.read()
        for _ in reader:
            pass
        return reader.position

    with firmlog.open(folder / "log", "r") as log:
        yield step


@contextmanager
def firmlog_polars(folder):
    with firmlog.open(folder / "log", "r") as log:
        yield lambda: pl.DataFrame(log.read()).height


# Each row's title, its target ratio, its two sides, and whether they read the prepared logs.
ROWS = {
    "single": ("Single appends", 1.1, firmlog_single, sqlite_single, False),
    "asyncio": ("1,000 asyncio tasks, against single inserts", 10, firmlog_tasks, sqlite_single, False),
    "batches": ("Batches of 1,000, against `executemany`", 5, firmlog_batches, sqlite_batches, False),
    "records": ("Iterating records, against the cursor", 2, firmlog_records, sqlite_cursor, True),
    "polars": ("Into polars, against the cursor", 3, firmlog_polars, sqlite_cursor, True),
}


def prepare_for_reading(folder):
    for side in (firmlog_batches, sqlite_batches):
        with side(folder) as step:
            for _ in range(READ_RECORDS // len(BATCH)):
                step()


def measure(side, *, prepared, reads, seconds):
    with tempfile.TemporaryDirectory(dir=prepared) as new, side(prepared if reads else Path(new)) as step:
        return rate(step, seconds)


def print_row(title, our_rates, their_rates, target):
    ratios = [ours / theirs for ours, theirs in zip(our_rates, their_rates, strict=True)]
    ratio = statistics.median(ratios)
    medians = " | ".join(f"{statistics.median(rates):,.0f}" for rates in (our_rates, their_rates))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    verdict = "" if ratio >= target else ", missed"
    print(f"| {title} | {medians} | {ratio:.2f} ({spread}) | {target}{verdict} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="/var/tmp", help="a folder on the drive to measure")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each side in each round")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    options = parser.parse_args()
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")

    print(f"firmlog {firmlog.__version__}, SQLite {sqlite3.sqlite_version}, polars {pl.__version__}\n")
    print("| Records a second | firmlog | sqlite3 | Ratio (range) | Target |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(prefix="firmlog-bench-", dir=options.dir) as folder:
        rows = [ROWS[name] for name in options.rows]
        if any(reads for *_, reads in rows):
            prepare_for_reading(Path(folder))
        for title, target, ours, theirs, reads in rows:
            run = partial(measure, prepared=Path(folder), reads=reads, seconds=options.seconds)
            rates = {ours: [], theirs: []}
            for round_number in range(options.rounds):
                for side in (theirs, ours) if round_number % 2 else (ours, theirs):
                    rates[side].append(run(side))
            print_row(title, rates[ours], rates[theirs], target)


if __name__ == "__main__":
    main()
