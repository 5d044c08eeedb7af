"""What calls report. Times are nanoseconds since the Unix epoch."""

from dataclasses import dataclass
from pathlib import Path

from ._errors import CorruptError


@dataclass(frozen=True, kw_only=True)
class TrimReport:
    """What a trim did, or would do."""

    earliest_position: int
    """Where the log starts now."""
    removed_records: int
    limited_by: str | None
    """Why some eligible records stayed: "segment" if they share one with records that must."""


@dataclass(frozen=True, kw_only=True)
class ScrubProgress:
    """How far a scrub has come."""

    checked_bytes: int
    checked_records: int
    total_records: int


@dataclass(frozen=True, kw_only=True)
class ScrubReport:
    """What a scrub found."""

    ok: bool
    """Whether nothing at all was found."""
    damaged: list[range]
    """The positions that cannot be read, apart from accepted gaps."""
    findings: list[CorruptError]
    """One for each damaged place. One without positions cost no record."""
    checked_bytes: int
    checked_records: int


@dataclass(frozen=True, kw_only=True)
class RepairReport:
    """What `Log.accept_loss` did, or would do."""

    gaps: list[range]
    """The new gaps."""
    kept: list[Path]
    """The files that keep the damaged bytes. firmlog never removes them."""
    accepted_older_marks: bool
    """Changes to marks had been lost too, and the older values now count."""


@dataclass(frozen=True, kw_only=True)
class IoStatus:
    """Which way writes take to the drive."""

    backend: str
    """Either "uring" or "sync"."""
    reason: str
    """Why that back end was chosen."""
    direct: bool
    """False where the file system refuses `O_DIRECT`."""


@dataclass(frozen=True, kw_only=True)
class Status:
    """A snapshot of a log."""

    id: str
    format_version: int
    earliest_position: int
    next_position: int
    record_bytes: int | None
    """The records' own bytes; None if damage hides the figure."""
    disk_bytes: int
    """The size of the log's files, preallocation included."""
    segments: int
    segment_bytes: int
    oldest_arrival_ns: int | None
    newest_arrival_ns: int | None
    marks: dict[str, int]
    writer_pid: int | None
    """The process that is writing, if one is."""
    unproven_records: int
    """Records after `next_position` that a crashed writer left and this handle may not recover."""
    io: IoStatus
    damage: list[str]
    """Known damage, in words."""
    gaps: list[range]
    """Positions whose loss was accepted."""
    last_scrub_ns: int | None
    commits: int
    """Commits made through this handle, each behind one sync."""
    stopped: str | None
    """Why this handle has stopped, if it has."""
