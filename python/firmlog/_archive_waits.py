"""Waiting for the archive under asyncio. A descriptor wakes the loop when the answer may have changed."""

import asyncio
import os
from contextlib import suppress
from operator import itemgetter

from ._firmlog import Handle, timeout_seconds
from ._types import Duration

# Each waiter's future, and the position that it waits for.
_Waiters = dict[asyncio.Future[None], int]


class ArchiveWaits:
    """One handle's waiting tasks. A loop watches the descriptor for as long as it has some."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._loops: dict[asyncio.AbstractEventLoop, _Waiters] = {}
        self._pid = os.getpid()

    async def wait(self, position: int, timeout: Duration | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds(timeout)):
                while not self._handle.is_archived(position):
                    await self._sleep(position)
                return
        self._handle.wait_archived(position, 0)  # Raises the timeout in the engine's words.

    async def _sleep(self, position: int) -> None:
        loop, fd = asyncio.get_running_loop(), self._handle.archive_fd()
        if (waiters := self._loops.get(loop)) is None:
            waiters = self._loops[loop] = {}
            loop.add_reader(fd, self._on_readable, fd)
            # Another loop may have reset the descriptor just before it could know of this one.
            loop.call_soon(self._settle, waiters)
        woken = loop.create_future()
        waiters[woken] = position
        try:
            await woken
        finally:
            del waiters[woken]
            # A forked child shares the loop's descriptors with its parent, who still waits.
            if not waiters and os.getpid() == self._pid:
                del self._loops[loop]
                loop.remove_reader(fd)

    def _on_readable(self, fd: int) -> None:
        with suppress(BlockingIOError):
            os.read(fd, 8)
            # That has reset it for every loop.
            for loop, waiters in self._loops.copy().items():
                with suppress(RuntimeError):  # The loop has been closed.
                    loop.call_soon_threadsafe(self._settle, waiters)

    def _settle(self, waiters: _Waiters) -> None:
        """Wakes those who have an answer. Asking for the first who has none arms the descriptor again."""
        for woken, position in sorted(waiters.items(), key=itemgetter(1)):
            if woken.done():
                continue
            with suppress(Exception):  # The waiter asks again, and raises it.
                if not self._handle.is_archived(position):
                    return
            woken.set_result(None)
