import errno
import pickle
import signal
import sys
import time

import pytest

import firmlog
from support import (
    PATIENCE_SECONDS,
    assert_interruptible,
    data_of,
    eventually,
    in_thread,
    on_test_drive,
    stored,
)


@on_test_drive
def test_sixteen_threads_share_slow_syncs_beside_a_ticker(log, drive):
    drive.sync_ms.value = 200
    commits, ticks = log.status().commits, 0
    appenders = [in_thread(lambda: [log.append(b"x") for _ in range(3)]) for _ in range(16)]
    while not all(appender.done() for appender in appenders):
        ticks += 1
        time.sleep(0.002)
    commits = log.status().commits - commits
    assert sorted(position for appender in appenders for position in appender.result()) == list(range(2, 50))
    assert commits <= 12
    # If a sync held the GIL, the ticker would run once or twice in each.
    assert ticks > 5 * commits


def test_ctrl_c_ends_a_tail_read_and_the_reader_goes_on(log):
    reader = log.read(follow=True)
    assert_interruptible(lambda: next(reader))
    log.append(b"after")
    assert next(reader).data == b"after"


@on_test_drive
def test_ctrl_c_ends_a_durability_wait_and_the_record_stays_queued(log, drive):
    position = drive.stall(log)
    assert_interruptible(lambda: log.append(b"interrupted"))
    assert_interruptible(lambda: log.wait(position))
    assert_interruptible(log.sync)
    with pytest.raises(TimeoutError):
        log.wait(position, timeout=0.01)
    drive.resume()
    log.append(b"after")
    assert data_of(log.read()) == [b"stalled", b"interrupted", b"after"]


@on_test_drive
def test_ctrl_c_ends_a_back_pressure_wait_and_nothing_is_queued(log, drive):
    drive.stall(log)
    drive.fill_queue(log)
    assert_interruptible(lambda: log.submit(b"interrupted"))
    drive.resume()
    assert log.append(b"after") == 4


def test_a_signal_handler_may_use_the_log_and_the_reader_that_it_interrupts(log):
    reader, taken = log.read(follow=True), []

    def handler(*_):
        log.append_batch([b"for the handler", b"for the caller"])
        taken.append(next(reader).data)

    previous = signal.signal(signal.SIGUSR1, handler)
    in_thread(lambda: time.sleep(0.1) or signal.raise_signal(signal.SIGUSR1))
    assert (next(reader).data, taken) == (b"for the caller", [b"for the handler"])
    signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("what", ["log", "reader"])
def test_close_from_another_thread_ends_a_tail_read(log, what):
    reader = log.read(follow=True)
    waiters = [in_thread(next, reader) for _ in range(2)]
    time.sleep(0.1)
    {"log": log, "reader": reader}[what].close()
    for waiter in waiters:
        with pytest.raises(firmlog.ClosedError, match=what):
            waiter.result(PATIENCE_SECONDS)


@on_test_drive
def test_close_from_another_thread_refuses_a_pushed_back_append_and_commits_a_queued_one(log, drive):
    position = drive.stall(log)
    queued = in_thread(log.wait, position)
    drive.fill_queue(log)
    pushed_back = in_thread(log.submit, b"pushed back")
    time.sleep(0.3)
    closers = [in_thread(log.close) for _ in range(2)]
    with pytest.raises(firmlog.ClosedError):
        pushed_back.result(PATIENCE_SECONDS)
    assert not any(closer.done() for closer in closers)
    drive.resume()
    for waiter in [queued, *closers]:
        waiter.result(PATIENCE_SECONDS)
    assert stored(log.path) == [b"stalled", bytes(8 << 20)]


@on_test_drive
def test_a_failed_sync_leaves_its_records_in_doubt_and_stops_the_handle(log, drive):
    drive.failing.value = True
    with pytest.raises(firmlog.OutcomeUnknownError) as raised:
        log.append_batch([b"a", b"b"])
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.positions, error.errno, isinstance(error, OSError)) == (range(2, 4), errno.EIO, False)
    drive.resume()
    with pytest.raises(firmlog.StoppedError):
        log.append(b"c")
    assert log.status().stopped
    with pytest.raises(firmlog.OutcomeUnknownError):
        log.close()
    with firmlog.open(log.path) as again:
        assert again.append(b"d") in (2, 4)


@on_test_drive
def test_a_forgotten_handle_reports_that_its_close_failed(log, drive):
    reports = []
    sys.unraisablehook = reports.append
    log.close()
    forgotten = firmlog.open(log.path)
    # After its first append, the idle log's sync and a trim, the handle syncs nothing by itself.
    forgotten.append(b"kept")
    while forgotten.stats().syncs < 2:
        time.sleep(0.01)
    forgotten.trim(before=0, dry_run=True)
    drive.failing.value = True
    forgotten.submit(b"lost")
    del forgotten
    eventually(lambda: reports)
    assert isinstance(reports[0].exc_value, firmlog.OutcomeUnknownError)
