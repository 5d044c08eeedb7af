"""An async append happens at its call, whatever becomes of the coroutine."""

import asyncio
import os
import signal
import threading

import pytest

import firmlog
from support import PATIENCE_SECONDS, data_of, on_test_drive, run, stored


def conflicting(log):
    return log.append_batch_async([b"refused"], expect_position=99)


def test_the_bytes_and_the_order_are_those_of_the_calls(log):
    async def main():
        buffer, records = bytearray(b"a"), [b"b"]
        calls = [log.append_async(buffer), log.append_batch_async(records)]
        buffer[0], records[0] = ord("c"), b"changed"
        calls.append(log.append_async(buffer))
        log.append(b"d")
        return [await call for call in reversed(calls)]

    assert run(main()) == [2, range(1, 2), 0]
    assert data_of(log.read()) == [b"a", b"b", b"c", b"d"]


def test_a_call_is_a_coroutine_for_any_loop_or_none_yet(log):
    async def main():
        assert await asyncio.create_task(log.append_async(b"")) == 1
        assert await asyncio.wait_for(log.append_batch_async([b""]), PATIENCE_SECONDS) == range(2, 3)
        assert await asyncio.gather(log.append_async(b""), log.append_async(b"")) == [3, 4]
        assert await asyncio.to_thread(asyncio.run, log.append_async(bytes(4 << 20))) == 5

    assert asyncio.run(log.append_async(b"")) == 0
    run(main())
    late = log.append_async(b"")
    log.close()
    assert asyncio.run(late) == 6


def test_a_call_that_is_cancelled_before_its_first_step_is_committed_unaided(log):
    async def main():
        # The segment must grow for the first of these, so the log does not take them at once.
        for call in [log.append_async(bytes(12 << 20)), log.append_batch_async([b"behind"])]:
            asyncio.create_task(call).cancel()
        return [len(record.data) async for record in log.read(follow=True, end=2)]

    assert run(main()) == [12 << 20, 6]


@on_test_drive
def test_a_call_that_is_awaited_late_does_not_wait_for_later_ones(log, drive):
    async def main():
        drive.stall(log)
        earlier = log.append_async(bytes(8 << 20))
        later = asyncio.create_task(log.append_async(b"pushed back"))
        await asyncio.sleep(0)
        drive.sync_ms.value = 500
        assert await earlier == 3
        assert not later.done()
        assert await later == 4

    run(main())


@pytest.mark.parametrize("finish", ["sync", "close"])
@pytest.mark.parametrize("turns", [0, 2])
def test_the_refusal_of_a_cancelled_call_is_raised_once_by(log, finish, turns):
    async def main():
        tasks = [asyncio.create_task(conflicting(log)) for _ in range(3)]
        for task in tasks:
            task.cancel()
        log.submit(b"taken")
        for _ in range(turns):
            await asyncio.sleep(0)
        with pytest.raises(firmlog.ConflictError, match="3 async appends"):
            getattr(log, finish)()
        assert log.closed == (finish == "close")
        getattr(log, finish)()

    run(main())
    assert stored(log.path) == [b"taken"]


@on_test_drive
def test_sync_raises_a_refusal_that_comes_after_the_cancellation(log, drive):
    async def main():
        drive.stall(log)
        drive.fill_queue(log)
        # The conflict has to wait its turn, and more follow than are kept without a sweep.
        calls = [log.append_async(b""), conflicting(log), *(log.append_async(b"") for _ in range(199))]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*calls), 0.05)

    run(main())
    drive.resume()
    with pytest.raises(firmlog.ConflictError) as raised:
        log.sync()
    assert (raised.value.stored, log.next_position()) == (5, 204)
    log.close()


def test_a_refusal_that_its_caller_gets_is_not_raised_by_sync_or_close(log):
    async def main():
        task = asyncio.create_task(conflicting(log))
        log.sync()
        with pytest.raises(firmlog.ConflictError):
            await task

    run(main())
    log.sync()
    log.close()


def test_close_raises_a_refusal_that_a_task_has_yet_to_get(log):
    async def main():
        task = asyncio.create_task(conflicting(log))
        with pytest.raises(firmlog.ConflictError):
            log.close()
        task.cancel()

    run(main())


@on_test_drive
def test_ctrl_c_comes_after_close_has_committed_and_let_go(log, drive):
    async def main():
        drive.stall(log)
        drive.fill_queue(log)
        task = asyncio.create_task(log.append_async(b"pushed back"))
        await asyncio.sleep(0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        threading.Timer(0.5, drive.resume).start()
        with pytest.raises(KeyboardInterrupt):
            log.close()
        assert log.closed
        assert await task == 4

    run(main())
    with firmlog.open(log.path) as again:
        assert data_of(again.read(4)) == [b"pushed back"]


@on_test_drive
def test_ctrl_c_does_not_hide_that_close_failed(log, drive):
    drive.stall(log)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    threading.Timer(0.5, lambda: drive.resume(failing=True)).start()
    with pytest.raises(KeyboardInterrupt) as raised:
        log.close()
    assert isinstance(raised.value.__cause__, firmlog.OutcomeUnknownError)
