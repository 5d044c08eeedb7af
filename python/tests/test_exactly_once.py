"""The manual's own exactly-once recipes, killed at random."""

import ast
import ctypes
import os
import random
import signal
import sqlite3
import struct
import sys
import traceback
from contextlib import closing

import pytest

import firmlog
from support import EXAMPLE, ROOT, numbered, stored

SEED = int(os.environ.get("FIRMLOG_SEED", "1"))
# About what a run gets through before its kill.
RECORDS_A_RUN = 300


def recipe(name, fault=None):
    """The manual's function of this name, after the replacement that `fault` gives."""
    examples = EXAMPLE.findall((ROOT / "docs/consumers.md").read_text())
    (source,) = (source for source, _ in examples if f"def {name}(" in source)
    if fault:
        assert source.count(fault[0]) == 1
        source = source.replace(*fault)
    module, names = ast.parse(source), {}
    module.body = [n for n in module.body if isinstance(n, ast.Import | ast.ImportFrom | ast.FunctionDef)]
    exec(compile(module, "consumers.md", "exec"), names)
    return names[name]


def kill_self_after(delay_ns):
    """The kernel's timer strikes inside calls too, and on time however busy the machine is."""
    librt, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    event = struct.pack("Pii", 0, signal.SIGKILL, 0).ljust(64, b"\0")
    assert librt.timer_create(1, event, ctypes.byref(timer)) == 0
    assert librt.timer_settime(timer, 0, struct.pack("4l", 0, 0, 0, delay_ns), None) == 0


def was_killed(function, arguments, chance):
    """Runs the function in a child, which dies at one of its first 30 steps or up to 2 ms later."""
    steps, delay_ns = chance.randint(1, 30), chance.choice([1, chance.randint(1, 2_000_000)])
    last_line = None

    def count_step(frame, *_):
        nonlocal steps, last_line
        if frame.f_code is not function.__code__:
            return None
        if frame.f_lineno != last_line:
            steps, last_line = steps - 1, frame.f_lineno
            if steps == 0:
                kill_self_after(delay_ns)
        return count_step

    if (child := os.fork()) == 0:
        try:
            sys.settrace(count_step)
            function(*arguments)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def run_through_kills(kills, supply, function, *arguments):
    """Supplies new records before each run, lets a last run finish, and returns all the records."""
    print(f"FIRMLOG_SEED={SEED}")
    chance, records, killed = random.Random(SEED), [], 0
    while killed < kills:
        records += numbered(range(len(records), len(records) + RECORDS_A_RUN))
        supply(records[-RECORDS_A_RUN:])
        killed += was_killed(function, arguments, chance)
    print(f"{killed} of {len(records) // RECORDS_A_RUN} runs were killed, over {len(records)} records")
    function(*arguments)
    return records


def into_sqlite(scratch, kills, fault=None):
    path, database = scratch / "log", scratch / "sink.db"
    with firmlog.open(path) as log:
        log.consumer("sqlite", hold=True)

        def supply(records):
            log.append_batch(records)
            log.trim(max_records=0, exact=True)  # Takes all that the bookmark has let go of.

        sent = run_through_kills(kills, supply, recipe("copy_to_sqlite", fault), path, database)
        assert 0 < log.earliest_position() <= log.consumer("sqlite").position == len(sent)
    with closing(sqlite3.connect(database)) as db:
        return sent, [data for (data,) in db.execute("select data from events order by rowid")]


def from_an_outbox(scratch, kills, fault=None):
    path, database = scratch / "log", scratch / "source.db"

    def supply(records):
        with closing(sqlite3.connect(database)) as db, db:
            db.execute("create table if not exists outbox (id integer primary key autoincrement, data blob)")
            db.executemany("insert into outbox (data) values (?)", [[data] for data in records])

    sent = run_through_kills(kills, supply, recipe("relay_outbox", fault), database, path)
    return sent, stored(path)


@pytest.mark.parametrize("deliver", [into_sqlite, from_an_outbox])
def test_a_recipe_killed_200_times_delivers_each_record_once(scratch, deliver):
    sent, delivered = deliver(scratch, 200)
    assert len(delivered) == len(sent)
    assert delivered == sent


@pytest.mark.parametrize(
    ("deliver", "fault"),
    [
        (into_sqlite, ('db.execute("replace', 'db.commit()\n                db.execute("replace')),
        (from_an_outbox, ("rows], mark=", "rows])\n            log.append_batch([], mark=")),
    ],
    ids=["into_sqlite", "from_an_outbox"],
)
def test_the_kills_expose_a_recipe_that_commits_its_progress_separately(scratch, deliver, fault):
    sent, delivered = deliver(scratch, 40, fault)
    assert len(delivered) > len(sent)
