"""Calls on an archive by itself, for when its log is elsewhere or gone."""

import os
from datetime import timedelta

from . import _firmlog
from ._reports import ArchiveReport, PruneReport, RestoreReport
from ._types import Duration, Instant, OnProgress, PathLike, folder_name


def restore(
    url: PathLike,
    path: PathLike,
    start: int | None = None,
    since: Instant | timedelta | None = None,
    consumers: bool | None = None,
    *,
    retained: bool = False,
    before: int | None = None,
    until: Instant | None = None,
    take_over: bool = False,
    dry_run: bool = False,
    progress: OnProgress | None = None,
) -> RestoreReport:
    """Makes a new log in the folder `path` from the archive at `url`, by default from all of it.

    The log has a new id, the marks and the ids as of its end, and its retention paused. A failure or
    Ctrl-C leaves no log behind. Give at most one of `start`, `since` and `retained`, and at most one
    of `before`, `until` and `take_over`.

    Args:
        url: A directory, or "s3://bucket/prefix".
        path: The new log's folder.
        start: Leaves out the records before this position, unless a restored consumer holds them. The
            log still knows their ids, and after a take-over it reads them from the archive.
        since: Likewise leaves out what arrived before this instant, or longer ago than this.
        consumers: Whether consumers and groups come back. By default they do only in a take-over.
            Those that had come past the log's end are moved back to it.
        retained: Like `start`, with the position up to which the old log had trimmed.
        before: Restores the batches that lie wholly before this position.
        until: Restores the records that arrived at or before this instant.
        take_over: Fences the archive's owner, which gets `FencedError` and stays stopped. The new log
            goes on in the same archive. Otherwise it has none.
        dry_run: Only reports. It creates nothing, and fences nobody.
        progress: Is called after each object. An exception from it ends the restore.

    Raises:
        FileExistsError: `path` holds a log.
        ArchiveError: The archive cannot be reached, or does not reach the target.
        CorruptError: An object is missing or damaged.
    """
    url, path = os.fsdecode(url), folder_name(path)
    return _firmlog.restore(
        url, path, start, since, consumers, retained, before, until, take_over, dry_run, progress
    )


def verify_archive(url: PathLike, *, progress: OnProgress | None = None) -> ArchiveReport:
    """Reads and checks every object. Only `Log.verify_archive` can tell whether the newest are missing."""
    return _firmlog.verify_archive(os.fsdecode(url), progress)


def prune_archive(url: PathLike, *, max_age: Duration, dry_run: bool = False) -> PruneReport:
    """Drops the objects whose records all arrived more than `max_age` ago.

    It goes by age alone, so while the log exists use `Log.prune_archive`, which knows what the log keeps.
    The last one always stays, and what remains still restores. With `dry_run` it only reports.
    """
    return _firmlog.prune_archive(os.fsdecode(url), max_age, dry_run)
