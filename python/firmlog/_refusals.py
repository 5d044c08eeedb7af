"""Async appends that the log refused, and whose callers have not heard of it. `sync` and `close` tell."""

import asyncio
import inspect
import weakref
from collections.abc import Coroutine
from typing import Any

from ._errors import ClosedError
from ._firmlog import Ticket

_Call = Coroutine[Any, Any, object]

_FIRST_SWEEP = 64


class Refusals:
    """The appends that the log did not take at once, each with the coroutine that should tell its outcome."""

    def __init__(self) -> None:
        self._watched: dict[Ticket, weakref.ref[_Call]] = {}
        self._next_sweep = _FIRST_SWEEP

    def watch(self, ticket: Ticket, call: _Call) -> None:
        if len(self._watched) >= self._next_sweep:
            for accepted in filter(Ticket.is_accepted, self._watched.copy()):
                self.forget(accepted)
            self._next_sweep = 2 * len(self._watched) + _FIRST_SWEEP
        self._watched[ticket] = weakref.ref(call)

    def forget(self, ticket: Ticket) -> bool:
        """True for only one of the threads that ask."""
        return self._watched.pop(ticket, None) is not None

    def clear(self) -> None:
        self._watched.clear()

    def raise_untold(self, *, closing: bool) -> None:
        """Raises the first refusal that no caller will get, and forgets all such.

        After a close there is no later chance, so one that a task has yet to get counts too.
        """
        first, count, cancelled = None, 0, None
        for ticket, reference in self._watched.copy().items():
            if (error := ticket.refusal()) is None:
                continue
            if cancelled is None:
                cancelled = _being_cancelled()
            call = reference()
            is_abandoned = (
                call is None or call in cancelled or inspect.getcoroutinestate(call) == inspect.CORO_CLOSED
            )
            # A call that lost a race with the close is no failure of the close.
            if (is_abandoned or (closing and not isinstance(error, ClosedError))) and self.forget(ticket):
                first, count = first or error, count + 1
        if first:
            first.add_note(
                "This is the refusal of an async append whose caller has not heard of it."
                if count == 1
                else f"This is the first refusal of {count} async appends whose callers have not heard of it."
            )
            raise first


def _being_cancelled() -> set[object]:
    """The coroutines of this thread that a cancellation is on its way to."""
    loop = asyncio._get_running_loop()
    coroutines: set[object] = set()
    for task in asyncio.all_tasks(loop) if loop else ():
        awaited: object = task.get_coro() if task.cancelling() else None
        while inspect.iscoroutine(awaited):
            coroutines.add(awaited)
            awaited = awaited.cr_await
    return coroutines
