"""`shared=True`: appending beside other processes, one of which is the host."""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import textwrap
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

import firmlog
from support import (
    PATIENCE_SECONDS,
    assert_interruptible,
    data_of,
    eventually,
    finish,
    in_thread,
    numbered,
    python,
    run,
    stored,
)


@contextmanager
def peer(path, script="sys.stdin.read()", **options):
    """A process that has opened the log as `log`, and then runs `script`. The first one is the host."""
    start = "import os, sys, firmlog\nlog = firmlog.open(sys.argv[1], shared=True)\nprint(flush=True)\n"
    with python("-c", start + textwrap.dedent(script), path, stdin=subprocess.PIPE, **options) as process:
        try:
            assert process.stdout.readline() == "\n", process.stderr.read()
            yield process
        finally:
            process.kill()


@contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def append_patiently(log, data):
    """For a handle whose timeout is so short that a busy machine may exceed it."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(firmlog.UnavailableError, firmlog.OutcomeUnknownError):
            return log.append(data, id=data)
    pytest.fail("the handle does not work")


@pytest.fixture
def host(path):
    with peer(path) as process:
        yield process


@pytest.fixture
def guest(path, host):
    with firmlog.open(path, shared=True) as log:
        assert log.status().writer_pid == host.pid
        yield log


@pytest.fixture(params=["guest", "host", "host with io=sync", "successor"])
def shared(path, request):
    if request.param == "guest":
        yield request.getfixturevalue("guest")
    elif request.param == "successor":
        log = request.getfixturevalue("guest")
        request.getfixturevalue("host").kill()
        yield log
    else:
        with firmlog.open(path, shared=True, io="sync" if "sync" in request.param else "auto") as log:
            assert log.status().writer_pid == os.getpid()
            yield log


def test_every_writing_call_works(shared):
    log, noon = shared, datetime(2026, 1, 1, 12, tzinfo=UTC)
    assert log.append(b"a", timestamp=noon, key="ada", id="first") == 0
    assert log.append(b"repeat", id="first") == log.submit(b"repeat", id="first") == 0
    assert log.append_batch([b"b", b""], keys=[None, b""], id="second", mark=("orders", 7)) == range(1, 3)
    assert log.append_batch([b"repeat"], id="second", mark=("orders", 7)) == range(1, 3)
    assert log.append_batch(pa.array([b"c"]), expect_position=3, expect_mark=("orders", 7)) == range(3, 4)
    log.wait(log.submit(b"d"))
    assert log.submit_batch([b"e", b"f"], timestamps=[None, noon]) == range(5, 7)
    log.submit_batch([], mark=("orders", 8))
    log.sync()
    assert (log.next_position(), log.mark("orders"), log.position_of("second")) == (7, 8, 1)
    assert run(log.append_async(b"g", id="third")) == run(log.append_async(b"repeat", id="third")) == 7
    assert run(log.append_batch_async([b"h"], mark=("orders", 9), expect_mark=8)) == range(8, 9)
    assert (log.delete_mark("orders"), log.delete_mark("orders"), log.mark("orders")) == (True, False, None)
    large = os.urandom(1 << 20)
    assert log.get(log.append(large)).data == large

    records = list(log.read(end=9))
    assert data_of(records) == [b"a", b"b", b"", b"c", b"d", b"e", b"f", b"g", b"h"]
    assert [record.key for record in records[:3]] == [b"ada", None, b""]
    assert [record.position for record in records if record.timestamp_ns == noon.timestamp() * 1e9] == [0, 6]
    assert [record.position for record in records if not record.ends_batch] == [1, 5]
    assert log.stats().records == 10


def test_refusals_keep_their_types_and_write_nothing(shared):
    log = shared
    log.append_batch([b"a", b"b"], mark=("orders", 7))
    calls = [log.append_batch, log.submit_batch, lambda *a, **k: run(log.append_batch_async(*a, **k))]
    for call in calls:
        for condition, value in [({"mark": ("orders", 7)}, 7), ({"expect_position": 0}, 2)]:
            with pytest.raises(firmlog.ConflictError) as conflict:
                call([b"refused"], **condition)
            assert conflict.value.stored == value
        with pytest.raises(firmlog.TooLargeError):
            call([b"refused"], id="x" * 256)
        with pytest.raises(ValueError, match="name"):
            call([b"refused"], mark=("", 1))
    with pytest.raises(ValueError, match="position 2"):
        log.wait(2)
    last = log.submit(b"c")
    log.close()
    log.wait(last)
    for call in calls:
        with pytest.raises(firmlog.ClosedError):
            call([b"refused"])
    assert stored(log.path) == [b"a", b"b", b"c"]


def test_tasks_and_blocking_calls_keep_the_order_of_their_calls(shared):
    async def main():
        calls = [shared.append_async(record) for record in numbered(range(1000))]
        assert shared.append(b"last") == 1000
        return await asyncio.gather(*calls)

    assert run(main()) == list(range(1000))
    assert stored(shared.path) == [*numbered(range(1000)), b"last"]


def test_cancelling_withdraws_nothing_and_sync_tells_of_a_refusal(guest, host):
    async def main():
        with paused(host):
            calls = [guest.append_batch_async([b"a"], expect_position=at) for at in [0, 0, 1]]
            tasks = [asyncio.create_task(call) for call in calls]
            await asyncio.sleep(0.01)
            assert all(task.cancel() for task in tasks)
            await asyncio.wait(tasks)

    run(main())
    with pytest.raises(firmlog.ConflictError):
        guest.sync()
    guest.sync()
    assert stored(guest.path) == [b"a", b"a"]


def test_tasks_and_threads_see_nothing_of_the_deaths_of_hosts(path):
    told, is_over = {}, False

    async def task(name):
        for count in range(10**9):
            record = b"task %d: %d" % (name, count)
            told[await log.append_async(record)] = record
            if is_over:
                return

    def thread(name):
        for count in range(10**9):
            record = b"thread %d: %d" % (name, count)
            told[log.append(record)] = record
            if is_over:
                return

    async def tasks():
        await asyncio.gather(*map(task, range(100)))

    def await_progress():
        enough = len(told) + 300
        eventually(lambda: len(told) > enough or any(worker.done() for worker in workers))

    with peer(path) as first, peer(path) as second, firmlog.open(path, shared=True) as log:
        workers = [in_thread(asyncio.run, tasks()), in_thread(thread, 0), in_thread(thread, 1)]
        for process in [first, second]:
            await_progress()
            process.kill()
        await_progress()
        is_over = True
        for worker in workers:
            worker.result(PATIENCE_SECONDS)
        assert log.status().writer_pid == os.getpid()
    assert dict(enumerate(stored(path))) == told
    assert len(set(told.values())) == len(told)


def test_a_successor_counts_a_record_that_it_has_sent_to_itself_once(guest, host):
    with paused(host):
        call = guest.append_async(b"a")
        host.kill()
    assert run(call) == 0
    stats = guest.stats()
    assert (stats.commits, stats.records, stats.record_bytes) == (1, 1, 1)


WRITING_CALLS = {
    "append": lambda log: log.append(b"refused"),
    "submit": lambda log: log.submit(b"refused"),
    "delete_mark": lambda log: log.delete_mark("orders"),
    "append_async": lambda log: run(log.append_async(b"refused")),
}


def test_a_paused_host_is_named_and_nothing_is_written(guest, host, path):
    guest.append_batch([], mark=("orders", 1))
    with paused(host):
        log = firmlog.open(path, shared=True, timeout=timedelta(milliseconds=100))
        for name, call in WRITING_CALLS.items():
            started = time.monotonic()
            with pytest.raises(firmlog.UnavailableError, match=f"process {host.pid} ") as caught:
                call(log)
            assert time.monotonic() - started >= 0.1, name
    with log:
        assert append_patiently(log, b"afterwards") == 0
        assert log.mark("orders") == 1
    assert stored(path) == [b"afterwards"]

    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), str(error)) == (firmlog.UnavailableError, str(caught.value))
    assert isinstance(error, TimeoutError)
    assert (error.path, error.pid) == (path, host.pid)
    assert error.host in str(error)


def test_tasks_that_wait_for_room_time_out_together(host, path):
    async def main():
        calls = [log.append_async(megabyte) for _ in range(200)]
        return await asyncio.gather(*calls, return_exceptions=True)

    megabyte = bytes(1 << 20)
    with firmlog.open(path, shared=True, timeout=0.3) as log:
        with paused(host):
            assert {type(error) for error in run(main())} == {firmlog.UnavailableError}
        assert append_patiently(log, b"afterwards") == 0


def test_close_tells_of_an_async_append_that_a_paused_host_never_took(host, path):
    log = firmlog.open(path, shared=True, timeout=0.1)
    with paused(host):
        # The library's thread looks for expired appends only now and then. This puts it out of step.
        log.append_async(b"refused").close()
        time.sleep(0.05)
        log.append_async(b"refused").close()
        with pytest.raises(firmlog.UnavailableError):
            log.close()
    assert log.closed
    assert finish(host) == ""
    assert stored(path) == []


@pytest.fixture
def stalling_host(path, drive_library):
    """A host whose next sync lasts until it is sent a line."""
    script = """
        import support
        drive = support.Drive()
        log.append(b"first", id="makes room for ids")
        support.eventually_idle(drive)
        drive.sync_ms.value = 1_000_000
        print(flush=True)
        sys.stdin.readline()
        drive.resume()
        sys.stdin.read()
    """
    environment = {**os.environ, "LD_PRELOAD": str(drive_library), "PYTHONDONTWRITEBYTECODE": "1"}
    with peer(path, script, cwd=os.path.dirname(__file__), env=environment) as process:
        process.stdout.readline()
        yield process


def test_a_host_that_falls_silent_in_a_commit_leaves_a_doubt_that_an_id_resolves(stalling_host, path):
    def is_in_doubt():
        with pytest.raises((firmlog.UnavailableError, firmlog.OutcomeUnknownError)) as caught:
            log.append(b"doubtful", id="doubtful")
        assert f"process {stalling_host.pid} " in str(caught.value)
        assert "next position" not in str(caught.value)
        return caught.type is firmlog.OutcomeUnknownError

    with firmlog.open(path, shared=True, timeout=0.1) as log:
        eventually(is_in_doubt)
        print(file=stalling_host.stdin, flush=True)
        assert append_patiently(log, b"doubtful") == 1
    assert stored(path) == [b"first", b"doubtful"]


def test_the_command_counts_what_a_silent_host_leaves_in_doubt(stalling_host, path):
    def is_in_doubt():
        arguments = ["append", path, "--shared", "--timeout", "100ms", "--print-positions"]
        command = python("-m", "firmlog", *arguments, stdin=subprocess.PIPE)
        printed, complaint = command.communicate("a\nb\n")
        assert (command.returncode, printed) == (3, "")
        return "the next 2 records may be in the log" in complaint

    eventually(is_in_doubt)
    finish(stalling_host, "\n")
    assert stored(path) == [b"first", b"a", b"b"]


def test_ctrl_c_ends_a_wait_for_a_paused_host_and_close_does_not_wait_again(host, path):
    with paused(host):
        log = firmlog.open(path, shared=True, timeout=None)
        assert_interruptible(lambda: log.append(b"withdrawn"))
        assert_interruptible(lambda: log.submit(b"withdrawn"))
        in_thread(log.close).result(PATIENCE_SECONDS)
    assert finish(host) == ""
    assert stored(path) == []


def test_ctrl_c_ends_a_sync_and_the_record_stays_on_its_way(guest, host):
    with paused(host):
        call = guest.append_async(b"kept")
        assert_interruptible(guest.sync)
    assert run(call) == 0


def test_a_process_that_holds_the_gil_takes_over_and_hosts(host, path):
    # A call through PyDLL keeps the GIL.
    with peer(path, "import ctypes; ctypes.PyDLL(None).system(b'echo held; read line')") as busy:
        assert busy.stdout.readline() == "held\n"
        host.kill()
        with firmlog.open(path, "r") as log:
            eventually(lambda: log.status().writer_pid == busy.pid)
        with firmlog.open(path, shared=True, segment_bytes=64 << 10) as log:
            assert [log.append(bytes(20_000)) for _ in range(20)] == list(range(20))
            assert log.status().writer_pid == busy.pid
        assert finish(busy, "\n") == ""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_appends_while_its_workers_come_and_go(scratch, path, method):
    # Each worker leaves after one task, and a forked one does so without closing.
    script = """
        import json, multiprocessing, sys, firmlog
        def append(name):
            global forgotten
            forgotten = firmlog.open(sys.argv[1], shared=True)
            return [(forgotten.append(text.encode()), text) for text in (f"{name} {n}" for n in range(50))]
        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[2]).Pool(3, maxtasksperchild=1) as pool:
                print(json.dumps(sum(pool.map(append, range(5), chunksize=1), [])))
    """
    (scratch / "pool.py").write_text(textwrap.dedent(script))
    told = json.loads(finish(python(scratch / "pool.py", path, method)))
    assert len(told) == 250
    assert sorted(told) == [[position, data.decode()] for position, data in enumerate(stored(path))]


@pytest.mark.parametrize("parent_is_host", [True, False])
def test_a_forked_child_opens_its_own_handle_and_outlives_its_parent(path, parent_is_host):
    script = """
        sys.stdin.readline()
        log.append(b"parent")
        if os.fork() == 0:
            try:
                log.append(b"refused")
            except firmlog.ForkedError:
                with firmlog.open(sys.argv[1], shared=True) as own:
                    print(own.append(b"child"), flush=True)
                    sys.stdin.readline()
                    own.append(b"orphan")
                print("closed", flush=True)
            sys.stdin.read()
        else:
            os.wait()
    """
    log = None if parent_is_host else firmlog.open(path, shared=True)
    with peer(path, script) as parent, log or firmlog.open(path, shared=True) as log:
        print(file=parent.stdin, flush=True)
        assert parent.stdout.readline() == "1\n"
        parent.kill()
        parent.wait()
        assert log.append(b"other") == 2
        print(file=parent.stdin, flush=True)
        assert parent.stdout.readline() == "closed\n"
        # The child lives on, and its copy of the parent's handle keeps nobody out.
        log.close()
        firmlog.open(path).close()
    assert stored(path) == [b"parent", b"child", b"other", b"orphan"]


@pytest.mark.parametrize("leaver_is_host", [True, False])
@pytest.mark.parametrize("has_daemons", [True, False])
def test_exit_without_close_is_quiet_and_commits_what_was_begun(path, leaver_is_host, has_daemons):
    script = f"""
        import threading
        def append():
            while True:
                log.append(b"daemon")
        sys.stdin.readline()
        for _ in range({2 * has_daemons}):
            threading.Thread(target=append, daemon=True).start()
        log.submit(b"submitted")
        log.append_async(b"never awaited").close()
    """
    log = None if leaver_is_host else firmlog.open(path, shared=True)
    with peer(path, script) as leaver, log or firmlog.open(path, shared=True) as log:
        assert finish(leaver, "\n") == ""
        log.append(b"last")
    assert [data for data in stored(path) if data != b"daemon"] == [b"submitted", b"never awaited", b"last"]


def test_shared_and_exclusive_handles_keep_each_other_out(path):
    with firmlog.open(path), pytest.raises(firmlog.LockedError, match="does not share") as caught:
        firmlog.open(path, shared=True, lock_timeout=0)
    assert caught.value.pid == os.getpid()
    with firmlog.open(path, shared=True), pytest.raises(firmlog.LockedError, match="shared handles"):
        firmlog.open(path, lock_timeout=0)
    # Other modes have no use for the option.
    with firmlog.open(path), firmlog.open(path, "r", shared=True) as log:
        assert log.next_position() == 0


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("shared", "no", TypeError),
        ("shared", None, TypeError),
        ("timeout", "30", TypeError),
        ("timeout", 0, ValueError),
        ("timeout", -1, ValueError),
        ("timeout", float("nan"), ValueError),
    ],
)
def test_a_bad_option_is_named_and_creates_nothing(path, option, value, error):
    with pytest.raises(error, match=f"^{option} "):
        firmlog.open(path, **{"shared": True, option: value})
    assert not path.exists()


@pytest.mark.parametrize("timeout", [None, float("inf"), 10**30, timedelta.max])
def test_a_timeout_may_be_endless(path, timeout):
    with firmlog.open(path, shared=True), firmlog.open(path, shared=True, timeout=timeout) as guest:
        assert (guest.append(b"a"), run(guest.append_async(b"b"))) == (0, 1)


def test_a_closed_handle_holds_nothing(path):
    def held():
        with open("/proc/self/maps") as maps:
            mapped = [line for line in maps if "firmlog" in line and ("memfd" in line or str(path) in line)]
        return sorted(os.listdir("/proc/self/fd")), mapped

    firmlog.open(path, shared=True).close()
    before = held()
    handles = [firmlog.open(path, shared=True) for _ in range(3)]
    for log in handles:
        log.append(b"a")
        log.close()
    assert held() == before
