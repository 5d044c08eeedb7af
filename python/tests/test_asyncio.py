import asyncio
import os
import threading

import pytest

import firmlog
from support import (
    PATIENCE_SECONDS,
    data_of,
    eventually_idle,
    in_thread,
    numbered,
    on_test_drive,
    run,
    stored,
)


async def started(*coroutines):
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    await asyncio.sleep(0)
    return tasks


async def collect(reader):
    return [record.data async for record in reader]


def test_a_thousand_tasks_share_syncs_in_call_order_without_threads(log):
    async def main():
        positions = await asyncio.gather(*map(log.append_async, numbered(range(1000))))
        return positions, log.next_position(), threading.active_count()

    threads = threading.active_count()
    positions, durable, threads_then = run(main())
    assert (positions, durable) == (list(range(1000)), 1000)
    assert threads_then <= threads
    assert log.status().commits < 1000
    assert data_of(log.read()) == numbered(range(1000))


def test_async_appends_take_the_same_keywords_and_raise_the_same_errors(log):
    async def main():
        assert await log.append_async(b"a", timestamp=10**18) == 0
        assert await log.append_batch_async([b"b", b"c"], mark=("orders", 1)) == range(1, 3)
        assert await log.append_batch_async([]) == range(3, 3)
        assert await log.append_batch_async([], mark=("orders", 2), expect_mark=1) == range(3, 3)
        assert log.mark("orders") == 2
        with pytest.raises(firmlog.ConflictError):
            await log.append_batch_async([b"d"], mark=("orders", 2))
        with pytest.raises(TypeError, match="encode it"):
            await log.append_async("text")
        log.close()
        with pytest.raises(firmlog.ClosedError):
            await log.append_async(b"e")

    run(main())
    assert stored(log.path) == [b"a", b"b", b"c"]


def test_loops_in_several_threads_and_one_after_another_share_a_handle(path):
    async def append(name):
        return [(await log.append_async(name), name) for _ in range(150)]

    with firmlog.open(path, segment_bytes=64 << 10) as log:
        names = [bytes([name]) * 500 for name in b"abcd"]
        loops = [in_thread(lambda name: run(append(name)) + run(append(name)), name) for name in names]
        acknowledged = sorted(pair for loop in loops for pair in loop.result(2 * PATIENCE_SECONDS))
        assert acknowledged == list(enumerate(data_of(log.read())))


@on_test_drive
def test_back_pressure_keeps_the_loop_running_and_the_calls_in_order(log, drive):
    records = [bytes([number]) * (1 if number % 2 else 2 << 20) for number in range(20)]

    async def main():
        drive.stall(log)
        tasks = await started(*map(log.append_async, records))
        await asyncio.sleep(0.1)
        assert not any(task.done() for task in tasks)
        drive.resume()
        return await asyncio.gather(*tasks)

    assert run(main()) == list(range(3, 23))
    assert data_of(log.read(3)) == records


@on_test_drive
def test_a_mark_alone_is_awaited_until_it_is_durable(log, drive):
    async def main():
        drive.sync_ms.value = 100
        await log.append_batch_async([], mark=("orders", 1))
        assert log.mark("orders") == 1

    run(main())


@on_test_drive
def test_cancelling_does_not_withdraw_even_when_the_loop_ends(log, drive):
    async def main():
        drive.stall(log)
        tasks = await started(log.append_async(b"queued"))
        drive.fill_queue(log)
        for task in tasks + await started(log.append_async(b"pushed back")):
            task.cancel()

    run(main())
    drive.resume()
    log.append(b"blocking")
    assert run(log.append_async(b"next loop")) == 7
    assert data_of(log.read(3)) == [b"queued", bytes(8 << 20), b"pushed back", b"blocking", b"next loop"]


@on_test_drive
def test_close_commits_the_appends_that_tasks_await(log, drive):
    async def main():
        drive.stall(log)
        tasks = await started(log.append_async(bytes(8 << 20)), log.append_async(b"pushed back"))
        threading.Timer(0.1, drive.resume).start()
        log.close()
        return await asyncio.gather(*tasks)

    assert run(main()) == [3, 4]
    assert stored(log.path)[-1] == b"pushed back"


@on_test_drive
def test_a_failed_sync_tells_each_task_whether_its_records_are_in_doubt(log, drive):
    async def main():
        drive.stall(log)
        tasks = await started(*map(log.append_async, [b"a", bytes(8 << 20), b"pushed back"]))
        drive.resume(failing=True)
        return await asyncio.gather(*tasks, return_exceptions=True)

    first, second, third = run(main())
    with pytest.raises(firmlog.OutcomeUnknownError):
        log.close()
    assert (first.positions, second.positions, type(third)) == (
        range(3, 4),
        range(4, 5),
        firmlog.StoppedError,
    )


@on_test_drive
def test_a_close_that_fails_acknowledges_no_task(log, drive):
    async def main():
        drive.stall(log)
        (task,) = await started(log.append_async(b"in doubt"))
        threading.Timer(0.1, lambda: drive.resume(failing=True)).start()
        with pytest.raises(firmlog.OutcomeUnknownError):
            log.close()
        with pytest.raises(firmlog.OutcomeUnknownError) as raised:
            await task
        assert raised.value.positions == range(3, 4)

    run(main())


@on_test_drive
def test_a_batch_that_is_held_back_comes_before_the_error_of_a_stopped_log(log, drive):
    log.append(b"held")
    eventually_idle(drive)
    blocking, looping = (log.read(2, follow=True).batches(max_wait=None) for _ in range(2))

    async def next_in_a_loop():
        return await anext(looping)

    takes = [blocking.__next__, lambda: run(next_in_a_loop())]
    held = [in_thread(take) for take in takes]
    drive.stall(log)
    drive.resume(failing=True)
    for take, batch in zip(takes, held, strict=True):
        assert data_of(batch.result(PATIENCE_SECONDS)) == [b"held"]
        with pytest.raises(firmlog.StoppedError):
            take()
    with pytest.raises(firmlog.OutcomeUnknownError):
        log.close()


def test_async_followers_see_every_record_of_another_handle(log):
    async def main():
        with firmlog.open(log.path, "r") as guest:
            shared = guest.read(follow=True, end=200)
            tasks = await started(collect(guest.read(follow=True, end=200)), collect(shared), collect(shared))
            for start in range(0, 200, 4):
                await log.append_batch_async(numbered(range(start, start + 4)))
            return await asyncio.gather(*tasks)

    whole, one_share, another = run(main())
    assert whole == sorted(one_share + another) == numbered(range(200))


def test_a_cancelled_follower_loses_no_record_and_leaks_no_descriptor(log):
    async def main():
        log.append(b"a")
        batches, descriptors = log.read(follow=True).batches(max_records=2, max_wait=600), []
        for _ in range(5):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(batches), 0.05)
            descriptors.append(len(os.listdir("/proc/self/fd")))
        assert descriptors[-1] <= descriptors[1]
        log.append(b"b")
        return data_of(await anext(batches))

    assert run(main()) == [b"a", b"b"]


def test_an_async_follower_ends_after_its_timeout(log):
    log.append(b"a")
    assert run(collect(log.read(follow=True, timeout=0.05))) == [b"a"]


def test_a_long_replay_lets_other_tasks_run(log):
    async def main():
        reader = log.read()
        (replay,) = await started(collect(reader))
        while reader.position == 0:
            await asyncio.sleep(0)
        assert reader.position < 20_000
        assert len(await replay) == 20_000

    log.append_batch(numbered(range(20_000)))
    run(main())


@pytest.mark.parametrize("what", ["log", "reader"])
def test_close_from_another_thread_ends_an_async_follower(log, what):
    reader = log.read(follow=True)
    threading.Timer(0.1, {"log": log, "reader": reader}[what].close).start()
    with pytest.raises(firmlog.ClosedError, match=what):
        run(collect(reader))
