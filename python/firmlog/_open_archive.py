"""Reading an archive without its log."""

import os
from typing import NoReturn, Self

from ._firmlog import ArchiveHandle, Record, Selection
from ._reader import Reader
from ._reports import ArchiveSummary
from ._types import Clock, Columns, Instant, Label, Moment, PathLike


def open_archive(url: PathLike) -> "Archive":
    """Opens the archive at `url` for reading. It needs no log, and only the rights to list and to get.

    Args:
        url: A directory, or "s3://bucket/prefix".

    Raises:
        ArchiveError: The place cannot be reached, or holds no archive.
    """
    url = os.fsdecode(url)
    return Archive(ArchiveHandle(url), url)


class Archive:
    """An archive without its log, from `firmlog.open_archive`. Threads may share one.

    Each call waits for the archive, and sees all that was folded before it. What a prune has removed counts
    as trimmed. Reading stores no bookmark, so there is no `consumer`: keep a reader's `position` yourself.
    """

    def __init__(self, handle: ArchiveHandle, url: str) -> None:
        if not isinstance(handle, ArchiveHandle):
            raise TypeError("an Archive comes from firmlog.open_archive(url)")
        self._handle = handle
        self._url = url

    @property
    def url(self) -> str:
        """The archive's address, as it was given."""
        return self._url

    @property
    def closed(self) -> bool:
        """Whether this handle has been closed."""
        return self._handle.closed

    def read(
        self,
        position: int | None = None,
        *,
        end: int | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        clock: Clock = "arrival",
        last: int | None = None,
        reverse: bool = False,
        key: Label | None = None,
        follow: bool = False,
        columns: Columns | None = None,
        text: bool = False,
    ) -> Reader:
        """A reader up to the archive's present end, with the arguments and errors of `Log.read`.

        Positions and arrival times are found by bisection. For `key` or the clock "writer", every object
        within the other bounds is downloaded. An archive cannot be followed: `follow=True` is a `ValueError`.
        """
        selection = Selection(
            position=position,
            end=end,
            since=since,
            until=until,
            clock=clock,
            last=last,
            reverse=reverse,
            key=key,
            follow=follow,
            timeout=None,
            archive=True,
            columns=columns,
            text=text,
        )
        return Reader(self._handle, None, selection)

    def get(self, position: int) -> Record:
        """Like `Log.get`. The handle keeps the record's object, so its neighbours cost no request."""
        return self._handle.get(position)

    def earliest_position(self) -> int:
        """The first position that the archive has."""
        return self._handle.earliest_position()

    def next_position(self) -> int:
        """One past the last record that the archive has."""
        return self._handle.next_position()

    def position_at(self, when: Instant, *, clock: Clock = "arrival") -> int:
        """Like `Log.position_at`. By the clock "writer" it downloads every object up to the answer."""
        return self._handle.position_at(when, clock)

    def status(self) -> ArchiveSummary:
        """What the archive holds. This costs two listings and one object."""
        return self._handle.status()

    def close(self) -> None:
        """Ends the client and its threads. The readers then raise `ClosedError`."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "an archive's handle cannot be pickled; pass its url, and open it in the other process"
        )

    def __repr__(self) -> str:
        return f"<firmlog.Archive {self.url!r}{' closed' if self.closed else ''}>"
