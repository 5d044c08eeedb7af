"""Appends under asyncio. The log's descriptor wakes the loop after each commit, so no thread is needed."""

import asyncio
import atexit
import os
import weakref
from collections import deque
from contextlib import suppress

from ._firmlog import Handle, Request, Ticket

# The handles that have served a loop, and so may have appends that still wait for room.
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

    def start(self, request: Request) -> asyncio.Future[range]:
        """Gives the request its turn. Nothing that happens to the future takes it back."""
        # This also refuses a forked child, which must not touch a loop that it shares with its parent.
        fd = self.handle.fd()
        loop = asyncio.get_running_loop()
        # The lane comes first, so that another loop that reads the descriptor tells this one.
        lane = self.lanes.get(loop) or _Lane(self, loop, fd)
        future: asyncio.Future[range] = loop.create_future()
        ticket = self.handle.enqueue(request)
        lane.waiting.append((ticket, future))
        if ticket.is_settled():
            lane.settle()
        return future

    def nudge(self, but: "_Lane | None" = None) -> None:
        """Makes the loops look at their appends. Any thread may call it."""
        for lane in self.lanes.copy().values():
            if lane is not but:
                lane.nudge()


class _Lane:
    """One loop's appends, oldest first. It watches the descriptor for as long as there are any."""

    def __init__(self, appends: AsyncAppends, loop: asyncio.AbstractEventLoop, fd: int) -> None:
        self.waiting: deque[tuple[Ticket, asyncio.Future[range]]] = deque()
        self._appends = appends
        self._loop = loop
        self._fd = fd
        self._is_nudged = False
        loop.add_reader(fd, self._on_readable)
        appends.lanes[loop] = self
        _handles[id(appends.handle)] = appends.handle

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
        handle, waiting = self._appends.handle, self.waiting
        handle.admit()
        while waiting:
            ticket, future = waiting[0]
            try:
                positions = handle.outcome(ticket)
            except Exception as error:
                if not future.done():
                    future.set_exception(error)
            else:
                if positions is None:
                    return
                if not future.done():
                    future.set_result(positions)
            waiting.popleft()
        if self._appends.lanes.get(self._loop) is self:
            del self._appends.lanes[self._loop]
            self._loop.remove_reader(self._fd)

    def _on_readable(self) -> None:
        # Reading resets the descriptor for every loop, so the one that does it tells the others.
        with suppress(BlockingIOError):
            os.read(self._fd, 8)
            self._appends.nudge(but=self)
        self.settle()
