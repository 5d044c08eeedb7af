import multiprocessing
import signal
import subprocess
from concurrent.futures import ProcessPoolExecutor

import pytest

import firmlog
from support import PATIENCE_SECONDS, finish, numbered, on_test_drive, python, run_script, stored


def test_a_child_forked_during_appends_is_refused_and_leaves_the_log_alone(path):
    script = """
        import asyncio, os, sys, threading, warnings, firmlog
        warnings.simplefilter("ignore", DeprecationWarning)

        def is_refused(call):
            try:
                call()
            except firmlog.ForkedError:
                return True

        with firmlog.open(sys.argv[1]) as log:
            log.append_batch([b"parent"] * 2)
            ahead, follower, done = log.read(), log.read(follow=True, end=10**9), threading.Event()
            next(ahead)
            def append():
                while not done.is_set():
                    log.append(b"parent")
            threads = [threading.Thread(target=append) for _ in range(2)]
            threading.Thread(target=lambda: next(follower.batches(10**9, 10**9, 600)), daemon=True).start()
            threading.excepthook = lambda _: None
            for thread in threads:
                thread.start()
            for child in range(10):
                if (pid := os.fork()) == 0:
                    calls = [lambda: log.append(b"child"), lambda: asyncio.run(log.append_async(b"child"))]
                    calls += [log.read, log.sync, ahead.__next__, follower.__next__]
                    assert all(map(is_refused, calls))
                    firmlog.open(f"{sys.argv[1]}-own").append(b"child")
                    sys.exit()
                assert os.waitpid(pid, 0)[1] == 0
            done.set()
            for thread in threads:
                thread.join()
            assert log.status().writer_pid == os.getpid()
            print(log.append(b"parent") + 1)
    """
    assert stored_after(run_script(script, path), path) == {b"parent"}
    assert stored(f"{path}-own") == [b"child"] * 10


def stored_after(printed_count, path):
    records = stored(path)
    assert len(records) == int(printed_count)
    return set(records)


def read_two(path, position):
    with firmlog.open(path, "r") as log:
        return list(log.read(position, end=position + 2))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_send_back_records_and_exceptions(path, method):
    context = multiprocessing.get_context(method)
    with firmlog.open(path) as log, ProcessPoolExecutor(1, context) as pool:
        log.append_batch(numbered(range(4)))
        log.trim(before=1, exact=True)
        assert pool.submit(read_two, path, 2).result() == list(log.read(2))
        assert pool.submit(read_two, path, 0).exception().earliest_position == 1
        # The worker lives on, and must not keep the writer's lock alive.
        log.close()
        firmlog.open(path).close()


def test_exit_is_quiet_and_closes_a_log_that_daemon_threads_hold(path):
    script = """
        import atexit, sys, threading, time
        atexit.register(lambda: log.submit(b"from an earlier atexit handler"))
        import firmlog
        log = firmlog.open(sys.argv[1])
        def append():
            while True:
                log.append(b"daemon")
        for work in [append, append, lambda: list(log.read(follow=True))]:
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """
    run_script(script, path)
    # Only a log that was left open needs recovery, which writes.
    before = {file: file.stat().st_mtime_ns for file in path.iterdir()}
    assert b"from an earlier atexit handler" in stored(path)
    assert {file: file.stat().st_mtime_ns for file in path.iterdir()} == before


@on_test_drive
def test_exit_commits_an_append_whose_loop_is_gone(log, drive):
    script = """
        import asyncio, sys, threading, firmlog, support
        log, drive = firmlog.open(sys.argv[1]), support.Drive()
        log.append(b"makes the segment grow before syncs stall")
        support.eventually_idle(drive)
        async def main():
            drive.stall(log)
            asyncio.create_task(log.append_async(bytes(8 << 20)))
            asyncio.create_task(log.append_async(b"pushed back"))
            await asyncio.sleep(0)
        asyncio.run(main())
        threading.Thread(target=lambda log=log: threading.Event().wait(), daemon=True).start()
        drive.resume()
    """
    log.close()
    run_script(script, log.path)
    assert stored(log.path)[-1] == b"pushed back"


def test_the_module_is_the_command(path):
    finish(python("-m", "firmlog", "append", path, stdin=subprocess.PIPE), "one\ntwo\n")
    assert finish(python("-m", "firmlog", "read", path, "--from", "1")) == "two\n"
    misuse = python("-m", "firmlog", "read")
    assert "Usage: firmlog read" in misuse.communicate()[1]
    assert misuse.returncode == 2


def test_ctrl_c_ends_the_command_without_a_traceback(log):
    log.append(b"one")
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with python("-m", "firmlog", "read", log.path, "--follow", preexec_fn=restore) as command:
        try:
            assert command.stdout.readline() == "one\n"
            command.send_signal(signal.SIGINT)
            assert command.wait(PATIENCE_SECONDS) == -signal.SIGINT
            assert command.stderr.read() == ""
        finally:
            command.kill()
