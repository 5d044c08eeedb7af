"""Compares a `get` that goes to the drive with one direct read of 4 KiB from the same segment.

The two take turns in slices of a few milliseconds, so a drive that changes its pace affects both alike.
A slice counts with its median call, and a row's ratio is the median of its pairs of slices.
"""

import argparse
import mmap
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

import firmlog

BLOCK_BYTES = 4096
CALLS_PER_SLICE = 25
# Each log's segment size, and its shortest and longest record.
LOGS = [(64 << 20, 256, 256), (2 << 30, 256, 256), (2 << 30, 16, 496)]


def fill(path, segment_bytes, shortest, longest, *, log_bytes):
    records = [os.urandom(random.randint(shortest, longest)) for _ in range(10_000)]
    with firmlog.open(path, segment_bytes=segment_bytes) as log:
        while log.stats().record_bytes < log_bytes:
            log.append_batch(random.choices(records, k=1000))
        return log.next_position()


def seconds(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def compare(title, ours, drive, *, target, pairs):
    times = {ours: [], drive: []}
    for pair in range(pairs):
        for side in (ours, drive) if pair % 2 else (drive, ours):
            times[side].append(statistics.median(side() for _ in range(CALLS_PER_SLICE)))
    ratios = [a / b for a, b in zip(times[ours], times[drive], strict=True)]
    ratio = statistics.median(ratios)
    medians = " | ".join(f"{statistics.median(times[side]) * 1e6:.0f}" for side in (ours, drive))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    verdict = "" if ratio <= target else ", missed"
    print(f"| {title} | {medians} | {ratio:.2f} ({spread}) | {target}{verdict} |", flush=True)


def measure(path, records, title, pairs):
    segment = os.open(min(path.glob("*.flog")), os.O_RDONLY | os.O_DIRECT)
    # A segment that is not full is longer than its frames, and the drive never sees reads of that part.
    blocks = min(os.fstat(segment).st_size, records * 256) // BLOCK_BYTES
    block = [mmap.mmap(-1, BLOCK_BYTES)]

    def drive():
        return seconds(os.preadv, segment, block, random.randrange(blocks) * BLOCK_BYTES)

    def first():
        with firmlog.open(path, "r", cache_bytes=0) as new:
            return seconds(new.get, random.randrange(records))

    def later():
        return seconds(log.get, random.randrange(records))

    with firmlog.open(path, "r", cache_bytes=0) as log:
        for _ in range(2000):
            later()
        compare(f"{title} | Cached", later, drive, target=2.5, pairs=pairs)
    compare(f"{title} | Not read yet", first, drive, target=4, pairs=pairs)
    os.close(segment)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="/var/tmp", help="a folder on the drive to measure")
    parser.add_argument("--pairs", type=int, default=41)
    parser.add_argument("--mib", type=int, default=512, help="how many MiB of records each log has")
    options = parser.parse_args()
    if options.pairs < 1 or options.mib < 1:
        parser.error("--pairs and --mib must be above 0")

    print("| Segments | Records | Index | `get`, us | 4 KiB read, us | Ratio (range) | Target |")
    print("|---|---|---|--:|--:|--:|--:|")
    for segment_bytes, shortest, longest in LOGS:
        with tempfile.TemporaryDirectory(prefix="firmlog-bench-", dir=options.dir) as folder:
            records = fill(folder, segment_bytes, shortest, longest, log_bytes=options.mib << 20)
            sizes = str(shortest) if shortest == longest else f"{shortest} to {longest}"
            measure(Path(folder), records, f"{segment_bytes >> 20} MiB | {sizes} B", options.pairs)


if __name__ == "__main__":
    main()
