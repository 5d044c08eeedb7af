"""Calls on an archive by itself, for when its log is elsewhere or gone."""

import os

from . import _firmlog
from ._reports import ArchiveReport, PruneReport, RestoreReport
from ._types import Duration, Instant, OnProgress, PathLike, folder_name


def restore(
    url: PathLike,
    path: PathLike,
    *,
    before: int | None = None,
    until: Instant | None = None,
    take_over: bool = False,
    progress: OnProgress | None = None,
) -> RestoreReport:
    """Makes a new log in the folder `path` from the archive at `url`, by default from all of it.

    The log has a new id, whole batches, the marks as of its end, no consumers, and its retention
    paused. A failure or Ctrl-C leaves no log behind. Give at most one of the three targets.

    Args:
        url: A directory, or "s3://bucket/prefix".
        path: The new log's folder.
        before: Restores the batches that lie wholly before this position.
        until: Restores the records that arrived at or before this instant.
        take_over: Fences the archive's owner, which gets `FencedError` and stays stopped. The new log
            goes on in the same archive. Otherwise it has none.
        progress: Is called after each object. An exception from it ends the restore.

    Raises:
        FileExistsError: `path` holds a log.
        ArchiveError: The archive cannot be reached, or does not reach the target.
        CorruptError: An object is missing or damaged.
    """
    return _firmlog.restore(os.fsdecode(url), folder_name(path), before, until, take_over, progress)


def verify_archive(url: PathLike, *, progress: OnProgress | None = None) -> ArchiveReport:
    """Reads and checks every object. Only `Log.verify_archive` can tell whether the newest are missing."""
    return _firmlog.verify_archive(os.fsdecode(url), progress)


def prune_archive(url: PathLike, *, max_age: Duration, dry_run: bool = False) -> PruneReport:
    """Drops the objects whose records all arrived more than `max_age` ago.

    It goes by age alone, so while the log exists use `Log.prune_archive`, which knows what the log keeps.
    The last one always stays, and what remains still restores. With `dry_run` it only reports.
    """
    return _firmlog.prune_archive(os.fsdecode(url), max_age, dry_run)
