"""Appends under asyncio. The log's descriptor wakes the loop after each commit, so no thread is needed.

An append takes its turn at the call. Its coroutine only waits for the outcome, and may never run.
"""

import asyncio
import atexit
import heapq
import itertools
import os
import weakref
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from ._firmlog import Handle, Request, Ticket
from ._refusals import Refusals

T = TypeVar("T")

# The handles that may have appends that still wait for room.
_handles: weakref.WeakValueDictionary[int, Handle] = weakref.WeakValueDictionary()


@atexit.register
def _queue_abandoned_appends() -> None:
    for handle in list(_handles.values()):
        handle.drain()


class AsyncAppends:
    """One handle's appends in flight, in a lane for each loop that has some."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.lanes: dict[asyncio.AbstractEventLoop, _Lane] = {}
        self.refusals = Refusals()
        self._turns = itertools.count()

    def start(self, request: Request, result: Callable[[range], T]) -> Coroutine[Any, Any, T]:
        """Gives the request its turn. Nothing that happens to the coroutine takes it back."""
        # This also refuses a forked child, which must not touch a loop that it shares with its parent.
        fd = self.handle.fd()
        ticket = self.handle.enqueue(request)
        call = self._finish_append(next(self._turns), ticket, fd, result)
        if not ticket.is_accepted():
            self.refusals.watch(ticket, call)
            _handles[id(self.handle)] = self.handle
            # Without a loop, it waits for an `await`, a blocking write, `sync` or `close`.
            if loop := asyncio._get_running_loop():
                self._lane(loop, fd)
        return call

    def nudge(self, but: "_Lane | None" = None) -> None:
        """Makes the loops look at their appends. Any thread may call it."""
        for lane in self.lanes.copy().values():
            if lane is not but:
                lane.nudge()

    async def _finish_append(self, turn: int, ticket: Ticket, fd: int, result: Callable[[range], T]) -> T:
        try:
            positions = ticket.outcome()
            while positions is None:
                loop = asyncio.get_running_loop()
                ended: asyncio.Future[range | None] = loop.create_future()
                heapq.heappush(self._lane(loop, fd).waiting, (turn, ticket, ended))
                positions = await ended
                if positions is None:
                    positions = ticket.outcome()  # Raises the failure.
        except Exception:
            self.refusals.forget(ticket)
            raise
        return result(positions)

    def _lane(self, loop: asyncio.AbstractEventLoop, fd: int) -> "_Lane":
        return self.lanes.get(loop) or _Lane(self, loop, fd)


class _Lane:
    """Watches the descriptor for one loop, while its tasks await appends or any append waits for room."""

    def __init__(self, appends: AsyncAppends, loop: asyncio.AbstractEventLoop, fd: int) -> None:
        # A heap by turn, since calls may be awaited in any order. A failure makes the result None.
        self.waiting: list[tuple[int, Ticket, asyncio.Future[range | None]]] = []
        self._appends = appends
        self._loop = loop
        self._fd = fd
        self._is_nudged = False
        loop.add_reader(fd, self._on_readable)
        appends.lanes[loop] = self
        # Another loop may have reset the descriptor just before it could know of this lane.
        loop.call_soon(self.settle)

    def nudge(self) -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            if not self._is_nudged:
                self._is_nudged = True
                self._loop.call_soon_threadsafe(self.settle)
        if self._loop.is_closed():
            self._appends.lanes.pop(self._loop, None)

    def settle(self) -> None:
        """Ends the futures whose appends have ended."""
        self._is_nudged = False
        waiting = self.waiting
        all_admitted = self._appends.handle.admit()
        while waiting:
            _, ticket, ended = waiting[0]
            try:
                if (positions := ticket.outcome()) is None:
                    return
            except Exception:
                positions = None
            if not ended.done():
                ended.set_result(positions)
            heapq.heappop(waiting)
        if all_admitted and self._appends.lanes.get(self._loop) is self:
            del self._appends.lanes[self._loop]
            self._loop.remove_reader(self._fd)

    def _on_readable(self) -> None:
        # Reading resets the descriptor for every loop, so the one that does it tells the others.
        with suppress(BlockingIOError):
            os.read(self._fd, 8)
            self._appends.nudge(but=self)
        self.settle()
