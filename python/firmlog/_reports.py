"""What calls report. Times are nanoseconds since the Unix epoch."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ._errors import CorruptError


@dataclass(frozen=True, kw_only=True)
class TrimReport:
    """What a trim did, or would do."""

    earliest_position: int
    """Where the log starts now."""
    removed_records: int
    limited_by: str | None
    """Why some eligible records stayed: "segment" if they share one with records that must, or
    "consumer:NAME" if that consumer or group holds them."""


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
class Lag:
    """What a consumer or a group has not finished."""

    records: int
    """Unfinished records that the log still has."""
    bytes: int
    """Their own bytes."""
    seconds: float
    """The time since the oldest of them arrived; 0 if there is none."""
    lost_records: int
    """Unfinished records that a trim has removed."""
    seconds_until_loss: float | None
    """The time until the policy may remove the oldest of them: 0 if it may now, or if some are lost.
    None if no time will bring that about: there is a hold, no lag, or no age bound."""


@dataclass(frozen=True, kw_only=True)
class Pending:
    """A record that a group's worker has claimed, and nobody has acknowledged."""

    position: int
    worker: str
    """Who claimed it last."""
    expires_ns: int
    """When that lease ends, or ended."""
    deliveries: int
    """How often it has been handed out."""
    lost: bool
    """A trim has removed it. Acknowledging it accepts that."""


@dataclass(frozen=True, kw_only=True)
class ConsumerStatus:
    """One consumer or group."""

    name: str
    is_group: bool
    position: int
    hold: bool
    pending: int
    """How many records are claimed and not acknowledged."""
    lag: Lag | None
    """None if damage hides it."""


@dataclass(frozen=True, kw_only=True)
class RetentionStatus:
    """The arguments of `Log.set_retention`, how passes go, and what that means for the oldest records."""

    interval: timedelta | None
    max_age: timedelta | None
    max_bytes: int | None
    max_records: int | None
    consumed: bool
    clock: str
    exact: bool
    last_pass_ns: int | None
    last_error: str | None
    """Why the last pass failed, if it did."""
    next_pass_ns: int | None
    """In the past if no writer is there to run it."""
    window: timedelta | None
    """How far back records can be relied on: `max_age`, or less while a size bound cuts deeper."""
    kept_because: str | None
    """Why the oldest segment is still there: "active", "within_bounds", "consumer:NAME" or "next_pass"."""
    next_earliest_position: int | None
    """Where the earliest position goes next, as far as the records so far decide that."""
    next_jump_ns: int | None
    """When it can get there. None if that depends on more than time."""
    expires_on_arrival: bool
    """The newest record was past `max_age` by the writer's clock when it arrived."""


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
    now_ns: int
    """When this snapshot was taken."""
    segment_age: timedelta | None
    """How old a segment's first record gets before the segment is sealed, if there is such a limit."""
    retention: RetentionStatus | None
    """None without a policy: all records are kept."""
    consumers: list[ConsumerStatus]
    """Every consumer and group, sorted by name. One that cannot be read shows under `damage` instead."""
    commits: int
    """Commits made through this handle, each behind one sync."""
    stopped: str | None
    """Why this handle has stopped, if it has."""
