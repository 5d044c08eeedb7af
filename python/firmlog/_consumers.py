"""Consumers and groups: named, durable bookmarks that any process can use beside a live writer."""

from collections.abc import Iterable
from typing import NoReturn

from ._firmlog import ConsumerHandle, GroupHandle, Handle, Record, Selection
from ._reader import Reader
from ._reports import Lag, Pending
from ._types import Columns, Duration, Label, Moment


class _Bookmark:
    """What consumers and groups share. Each call goes to the stored bookmark, so all handles agree."""

    def __init__(self, handle: Handle, native: ConsumerHandle | GroupHandle) -> None:
        # A forgotten log stays open while this lives.
        self._handle = handle
        self._native = native

    @property
    def name(self) -> str:
        """Its name."""
        return self._native.name

    @property
    def position(self) -> int:
        """The next position to read; for a group, the first that has not been handed out."""
        return self._native.position()

    @property
    def hold(self) -> bool:
        """Whether no trim may remove its unfinished records."""
        return self._native.hold()

    def seek(self, position: int) -> None:
        """Moves to any position that the log has, backwards too. A group forgets its pending records."""
        self._native.seek(position)

    def lag(self) -> Lag:
        """How far behind it is, and what it has lost. A group's pending records count as unfinished."""
        return self._native.lag()

    def delete(self) -> None:
        """Removes it and its hold. Later calls raise `NoConsumerError`, in every process."""
        self._native.delete()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a consumer or group cannot be pickled; pass the log's path and its name instead")

    def __repr__(self) -> str:
        return f"<firmlog.{type(self).__name__} {self.name!r}{' closed' if self._handle.closed else ''}>"


class Consumer(_Bookmark):
    """A durable bookmark, from `Log.consumer`. It moves only when told to, and never expires."""

    _native: ConsumerHandle

    def read(
        self,
        follow: bool = False,
        timeout: Duration | None = None,
        *,
        archive: bool = False,
        until: Moment | None = None,
        key: Label | None = None,
        columns: Columns | None = None,
        text: bool = False,
    ) -> Reader:
        """A reader from the bookmark on, like that of `Log.read`. Reading does not move the bookmark.

        With a `key`, commit the reader's `position` to get past the records with other keys too.

        Raises:
            TrimmedError: A trim has passed the bookmark. `archive=True` catches up without loss, and
                only `seek` accepts the loss.
        """
        selection = Selection(
            until=until, key=key, follow=follow, timeout=timeout, archive=archive, columns=columns, text=text
        )
        return Reader(self._handle, self._native, selection)

    def commit(self, next_position: int) -> None:
        """Says, durably, that every record before `next_position` is finished: `record.position + 1`.

        A position behind the bookmark changes nothing, and one past the log's end is a `ValueError`.
        """
        self._native.commit(next_position)


class Group(_Bookmark):
    """A bookmark that workers in any process share, from `Log.group`.

    Each record goes to one worker at a time, and to another if its lease runs out: at least once.
    """

    _native: GroupHandle

    def claim(
        self, worker: str, *, count: int = 1, lease: Duration = 30, timeout: Duration | None = 0
    ) -> list[Record]:
        """Leases up to `count` records to `worker`: first those whose lease has ended, then new ones.

        Each tells its `deliveries`. With nothing to hand out it waits up to `timeout`, or with None
        for ever, and then returns an empty list. Ctrl-C ends the wait.

        Raises:
            TrimmedError: The record that is due was trimmed. `ack` accepts the loss of a pending
                record, and `seek` that of unclaimed ones.
            TooLargeError: 10,000 records are pending, and none of their leases has ended.
        """
        return self._native.claim(worker, count, lease, timeout)

    def ack(self, positions: Iterable[int]) -> int:
        """Says, durably, that these records are finished, whoever has their lease now.

        Returns how many of them were pending. One that was never claimed is a `ValueError`.
        """
        return self._native.ack(positions)

    def extend(self, worker: str, positions: Iterable[int], *, lease: Duration = 30) -> list[int]:
        """Makes `worker`'s leases on these records end `lease` from now. Returns those that it still has."""
        return self._native.extend(worker, positions, lease)

    def pending(self) -> list[Pending]:
        """The records that are claimed and not yet acknowledged, oldest first."""
        return self._native.pending()
