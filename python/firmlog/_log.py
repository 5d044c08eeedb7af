"""Opening a log, and the handle that programs hold."""

import os
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NoReturn, Self

from ._archive_waits import ArchiveWaits
from ._async_appends import AsyncAppends
from ._consumers import Consumer, Group
from ._errors import Error, ForkedError
from ._firmlog import ConsumerHandle, GroupHandle, Handle, Record, Request
from ._reader import Reader
from ._reports import (
    ArchiveReport,
    HealReport,
    PruneReport,
    RepairReport,
    ScrubReport,
    Stats,
    Status,
    TrimReport,
)
from ._types import (
    BytesLike,
    Duration,
    ExpectedMark,
    Instant,
    Mark,
    OnProgress,
    PathLike,
    Records,
    Timestamps,
    folder_name,
)


def open(
    path: PathLike,
    mode: Literal["a", "r+", "r"] = "a",
    *,
    create: bool = True,
    segment_bytes: int | None = None,
    segment_age: Duration | None = None,
    io: Literal["auto", "uring", "sync"] = "auto",
    read_unproven: bool = False,
    lock_timeout: Duration | None = 0.3,
    cache_bytes: int | None = None,
) -> "Log":
    """Opens the log in the folder `path`, and recovers it if its last writer did not close it.

    Args:
        path: The log's folder.
        mode: "a" appends, and takes the writer's lock. "r+" does everything but append, beside a
            live writer. "r" reads and follows, and needs no write access.
        create: Whether mode "a" creates a missing log. The other modes never do.
        segment_bytes: The size of segments from now on, from 64 KiB to 2 GiB. It is stored in the
            log, and a new one has 64 MiB.
        segment_age: Seals a segment when its first record is this old. It is stored in the log. 0 goes
            back to the default: a tenth of the retention's `max_age`, and without one never.
        io: "auto" takes what FIRMLOG_IO says, else io_uring where the system allows it.
        read_unproven: Lets a handle without write access read the last commit of a crashed writer.
            After a power cut those positions may go to other records.
        lock_timeout: How long mode "a" waits for another writer to leave. None waits for ever, and
            Ctrl-C ends the wait.
        cache_bytes: How much memory `get` may keep records in, up to 1 TiB. None is 16 MiB, and 0 turns
            the cache off. No memory is used before the first `get`.

    Raises:
        FileNotFoundError: There is no log, and none was to be created.
        LockedError: Another handle still has the log open in mode "a" after `lock_timeout`.
        FencedError: Another log has taken over its archive, so only mode "r" opens it.
    """
    folder = folder_name(path)
    handle = Handle(
        folder, mode, create, segment_bytes, segment_age, io, read_unproven, lock_timeout, cache_bytes
    )
    return Log(handle, Path(folder))


class Log:
    """An open log, from `firmlog.open`. Share it between threads and tasks: their appends share syncs.

    Any write or sync error stops the handle for good. Appends in flight then raise
    `OutcomeUnknownError` and later ones `StoppedError`; open the log again to recover.
    """

    def __init__(self, handle: Handle, path: Path) -> None:
        if not isinstance(handle, Handle):
            raise TypeError("a Log comes from firmlog.open(path)")
        self._handle = handle
        self._path = path
        self._async_appends = AsyncAppends(handle)
        self._archive_waits = ArchiveWaits(handle)

    @property
    def id(self) -> str:
        """The log's identity: 32 hexadecimal digits, fixed when it was created."""
        return self._handle.id

    @property
    def path(self) -> Path:
        """The log's folder, as it was given."""
        return self._path

    @property
    def mode(self) -> str:
        """The mode that the log was opened in."""
        return self._handle.mode

    @property
    def closed(self) -> bool:
        """Whether this handle has been closed."""
        return self._handle.closed

    def append(self, data: BytesLike, *, timestamp: Instant | None = None) -> int:
        """Appends one record and returns its position. The record is durable when this returns.

        `timestamp` is an aware datetime or integer nanoseconds. Ctrl-C ends the wait, but does not
        withdraw a record that has been queued: call `sync`, and then look at `next_position`.
        """
        return self._handle.append(Request.one(data, timestamp)).start

    def append_batch(
        self,
        records: Records,
        *,
        timestamps: Timestamps | None = None,
        mark: Mark | None = None,
        expect_mark: ExpectedMark | None = None,
        expect_position: int | None = None,
    ) -> range:
        """Appends records atomically and returns their positions. They are durable when this returns.

        Args:
            records: Bytes-like objects, or an Arrow binary or string column. There may be none.
            timestamps: An instant or None for each record, or an Arrow column of them.
            mark: `("orders", 812)` commits "orders is applied up to 812" with the records. The value
                must be above the stored one, so a retried batch is never applied twice.
            expect_mark: What the stored mark must be: a value for the source that `mark` names, or
                `(source, value)`. `(source, None)` means that it has no mark yet.
            expect_position: The position that the first record must get.

        Raises:
            ConflictError: A condition does not hold. Nothing was written.
        """
        return self._handle.append(Request.many(records, timestamps, mark, expect_mark, expect_position))

    def submit(self, data: BytesLike, *, timestamp: Instant | None = None) -> int:
        """Queues one record, which the log's own thread commits at once. Blocks while the queue is full.

        The position is provisional until `wait` or `sync` returns.
        """
        return self._handle.submit(Request.one(data, timestamp)).start

    def submit_batch(
        self,
        records: Records,
        *,
        timestamps: Timestamps | None = None,
        mark: Mark | None = None,
        expect_mark: ExpectedMark | None = None,
        expect_position: int | None = None,
    ) -> range:
        """Like `submit`, with the arguments of `append_batch`."""
        return self._handle.submit(Request.many(records, timestamps, mark, expect_mark, expect_position))

    def wait(self, position: int, timeout: Duration | None = None) -> None:
        """Waits until the submitted record at `position` is durable, or raises `TimeoutError`.

        It still answers after `close`. A batch without records has no position: use `sync`.
        """
        self._handle.wait(position, timeout)

    def sync(self) -> None:
        """Waits until everything that was submitted or begun before the call is durable.

        If the log refused an async append that was cancelled or dropped, this then raises that, once.
        """
        self._handle.sync()
        self._async_appends.refusals.raise_untold(closing=False)

    def append_async(self, data: BytesLike, *, timestamp: Instant | None = None) -> Coroutine[Any, Any, int]:
        """Like `append`, without blocking the loop. The call takes the record, and the coroutine only waits.

        So records go in in the order of the calls, and cancelling never withdraws one.
        """
        return self._async_appends.start(Request.one(data, timestamp), lambda positions: positions.start)

    def append_batch_async(
        self,
        records: Records,
        *,
        timestamps: Timestamps | None = None,
        mark: Mark | None = None,
        expect_mark: ExpectedMark | None = None,
        expect_position: int | None = None,
    ) -> Coroutine[Any, Any, range]:
        """Like `append_async`, with the arguments of `append_batch`."""
        request = Request.many(records, timestamps, mark, expect_mark, expect_position)
        return self._async_appends.start(request, lambda positions: positions)

    def mark(self, source: str) -> int | None:
        """The durable mark of `source`, if it has one."""
        return self._handle.mark(source)

    def delete_mark(self, source: str) -> bool:
        """Forgets the mark of `source`, after every append that was called before. False if it had none.

        That is durable when this returns. A batch from the source then goes in with any value, even a
        repeated one. Needs mode "a".
        """
        return self._handle.delete_mark(source)

    def read(
        self,
        position: int | None = None,
        *,
        end: int | None = None,
        follow: bool = False,
        timeout: Duration | None = None,
        archive: bool = False,
    ) -> Reader:
        """A reader of durable records, which may come from another process.

        Args:
            position: Where to start. None is the earliest record.
            end: The position to stop before. Only a follower's may lie in the future.
            follow: Waits for new records. Otherwise reading ends at the next position as of this call.
            timeout: A follower's iteration ends after this long without a record.
            archive: Takes trimmed records from the archive. Without a position, this call asks the
                archive for its first record and starts there.

        Raises:
            TrimmedError: `position` lies below the earliest one. With `archive`, iterating raises it.
        """
        return Reader(self._handle, position, end, follow, timeout, archive)

    def get(self, position: int) -> Record:
        """The durable record at `position`, from the handle's cache or else from the drive.

        Raises:
            TrimmedError: `position` lies below the earliest one.
            ValueError: `position` is the next position, or lies beyond it.
            CorruptError: The record is damaged.
            GapError: The record was lost, and that loss was accepted.
        """
        return self._handle.get(position)

    def earliest_position(self) -> int:
        """The first position that has not been trimmed."""
        return self._handle.earliest_position()

    def next_position(self) -> int:
        """One past the last durable record."""
        return self._handle.next_position()

    def position_at(
        self, when: Instant, *, clock: Literal["arrival", "writer"] = "arrival", archive: bool = False
    ) -> int:
        """The first record whose time is at or after `when`, or else the next position.

        The clock "writer" is a record's timestamp, or its arrival where it has none.

        With `archive` it also searches the trimmed records in the archive, for `read(archive=True)`. That
        waits for downloads, and by the clock "writer" it reads the archive from its start.
        """
        return self._handle.position_at(when, clock, archive)

    def trim(
        self,
        *,
        before: int | None = None,
        max_records: int | None = None,
        max_bytes: int | None = None,
        max_age: Duration | None = None,
        exact: bool = False,
        dry_run: bool = False,
    ) -> TrimReport:
        """Removes the oldest records, durably. Going past any one bound makes a record eligible.

        Only whole segments go, unless `exact`, and nothing that a consumer holds or the archive lacks.
        With `dry_run` it only reports.
        """
        return self._handle.trim(before, max_records, max_bytes, max_age, exact, dry_run)

    def set_retention(
        self,
        *,
        interval: Duration | None,
        max_age: Duration | None = None,
        max_bytes: int | None = None,
        max_records: int | None = None,
        consumed: bool = False,
        clock: Literal["arrival", "writer"] = "arrival",
        exact: bool = False,
    ) -> None:
        """Stores a policy in the log, in place of any other. Past any one bound, a record is eligible.

        Args:
            interval: How often the writer, in whichever process, removes what is eligible. With None,
                only `apply_retention` does.
            max_age: Older records are eligible.
            max_bytes: All but the newest records whose own bytes fit in this are eligible.
            max_records: All but this many of the newest records are eligible.
            consumed: What every consumer and group has finished is eligible. With none, nothing is.
            clock: What an age counts from. "writer" is a record's timestamp, capped at its arrival.
            exact: Removes every eligible record, not just whole segments of them.
        """
        self._handle.set_retention(interval, max_age, max_bytes, max_records, consumed, clock, exact)

    def apply_retention(self, *, dry_run: bool = False) -> TrimReport:
        """Runs one pass of the stored policy now. With `dry_run` it only reports."""
        return self._handle.apply_retention(dry_run)

    def clear_retention(self) -> None:
        """Removes the stored policy. From then on only `trim` removes records."""
        self._handle.clear_retention()

    def consumer(
        self, name: str, *, create: bool = True, hold: bool | None = None, start: int | None = None
    ) -> Consumer:
        """The consumer of this name. Any mode will do, given write access to the `consumers` folder.

        Args:
            name: Up to 128 ASCII letters, digits, "_", "-" and ".", with neither of the last two first.
            create: Whether a missing one is created. Otherwise that raises `NoConsumerError`.
            hold: Sets whether no trim may pass it. None keeps its setting, and a new one has no hold.
            start: Where a new one starts; None is the earliest position. An existing one stays put.
        """
        return Consumer(self._handle, ConsumerHandle(self._handle, name, create, hold, start))

    def group(
        self, name: str, *, create: bool = True, hold: bool | None = None, start: int | None = None
    ) -> Group:
        """The group of this name, with the arguments of `consumer`. The two share one set of names."""
        return Group(self._handle, GroupHandle(self._handle, name, create, hold, start))

    def delete_consumer(self, name: str) -> None:
        """Removes the consumer or group of this name, even one that is too damaged to open."""
        self._handle.delete_consumer(name)

    def set_archive(self, url: PathLike | None) -> None:
        """Stores the archive's address. From then on no trim, by anyone, passes what has been archived.

        `url` is a directory, which is made if missing, or "s3://bucket/prefix", which the `AWS_*`
        variables configure. None unsets it. Setting the same one again changes nothing.

        Raises:
            ArchiveError: It cannot be reached, lacks conditional PUT, or belongs to another log.
        """
        self._handle.set_archive(None if url is None else os.fsdecode(url))

    def archive(self, *, progress: OnProgress | None = None) -> int:
        """Folds everything that is durable now into the archive, and returns the archived position.

        `progress` is called for each object. An exception from it ends the fold.
        """
        return self._handle.archive(progress)

    def start_archiver(self, interval: Duration = 60) -> None:
        """Folds now and then every `interval`, on a thread of this process, until `close`.

        Failures are retried, and show in `status`. Closing does not fold: call `archive` for that.
        """
        self._handle.start_archiver(interval)

    def archived_position(self) -> int:
        """One past the last record that is in the archive. Without an archive it is 0."""
        return self._handle.archived_position()

    def wait_archived(self, position: int, timeout: Duration | None = None) -> None:
        """Waits until the record at `position`, which may be only submitted, is in the archive.

        It is folded at once, with or without an archiver, and waiters share uploads.

        Raises:
            TimeoutError: `timeout` has passed, as in an outage; `status().archive.last_error` says why.
            FencedError: Another log has taken over, and this record was not confirmed before that.
        """
        self._handle.wait_archived(position, timeout)

    async def wait_archived_async(self, position: int, timeout: Duration | None = None) -> None:
        """Like `wait_archived`, without blocking the loop. Cancelling does not stop the fold."""
        await self._archive_waits.wait(position, timeout)

    def verify_archive(self, *, progress: OnProgress | None = None) -> ArchiveReport:
        """Reads and checks every object of the log's archive.

        In modes "a" and "r+" damage is put on record, and holds every trim until a later call finds none.
        """
        return self._handle.verify_archive(progress)

    def prune_archive(self, *, max_age: Duration, force: bool = False, dry_run: bool = False) -> PruneReport:
        """Drops the archive's objects whose records all arrived more than `max_age` ago.

        It keeps every record that the log still has or that a consumer holds, and the report's `limited_by`
        then says which. `force` drops those too, and needs mode "a" or "r+". The last object always stays,
        and what remains still restores. With `dry_run` it only reports.
        """
        return self._handle.prune_archive(max_age, force, dry_run)

    def repair_from_archive(self, *, dry_run: bool = False, progress: OnProgress | None = None) -> HealReport:
        """Scrubs the log, and takes what is damaged or in gaps from the archive, also beside a live writer.

        `progress` is that of the scrub. With `dry_run` it only reports.
        """
        return self._handle.repair_from_archive(dry_run, progress)

    def scrub(
        self,
        *,
        max_bytes_per_second: int | None = None,
        progress: OnProgress | None = None,
    ) -> ScrubReport:
        """Verifies every stored byte from the drive, also beside a live writer.

        `progress` is called about every 256 KiB. An exception from it ends the scrub.
        """
        return self._handle.scrub(max_bytes_per_second, progress)

    def accept_loss(self, positions: range, *, dry_run: bool = False) -> RepairReport:
        """Gives up those records within `positions` that cannot be read, and no others.

        They become a gap: readers raise `GapError` once and go on, and trims pass. Positions do not
        shift, and the damaged bytes are copied aside. With `dry_run` it only reports.
        """
        if not isinstance(positions, range):
            raise TypeError(f"positions must be a range, not {type(positions).__name__}")
        if positions.step != 1 or positions.start > positions.stop:
            raise ValueError(f"positions must count upwards in steps of 1, and {positions} does not")
        return self._handle.accept_loss(positions.start, positions.stop, dry_run)

    def status(self) -> Status:
        """What the log holds and why, who writes to it and how, and how far behind its consumers are."""
        return self._handle.status()

    def stats(self) -> Stats:
        """This handle's counters and latencies. It does no I/O, and works after `close`."""
        return self._handle.stats()

    def problems(
        self,
        *,
        max_lag: Duration | None = None,
        max_lag_share: float | None = None,
        max_scrub_age: Duration | None = None,
        max_archive_lag: Duration | None = None,
    ) -> list[str]:
        """What `firmlog status --check` would name: damage, loss, lag, a fence, failed or overdue work.

        Args:
            max_lag: How old a consumer's oldest unfinished record may be.
            max_lag_share: Or which share of the retention's bounds its lag may reach; by default 0.5.
            max_scrub_age: How long ago the last scrub may be. None asks for no scrub.
            max_archive_lag: How long a record may wait for the archive. By default two of the archiver's
                intervals and a second, or two minutes if none was ever started.
        """
        return self._handle.problems(max_lag, max_lag_share, max_scrub_age, max_archive_lag)

    def close(self) -> None:
        """Commits what was submitted, and raises if that fails. Then it lets go of the log.

        Readers that wait get `ClosedError`. Any thread may call it, more than once. Ctrl-C, and the
        refusal of an async append that its caller has not heard of, are raised once the log is closed.
        """
        try:
            self._handle.close()
        except ForkedError:
            # The loops are the parent's too.
            self._async_appends.lanes.clear()
            raise
        except Error:
            # The failure speaks for them, and a second close has nothing to add.
            self._async_appends.refusals.clear()
            raise
        finally:
            self._async_appends.nudge()
        self._async_appends.refusals.raise_untold(closing=True)

    def __enter__(self) -> Self:
        if self.closed:
            self._handle.next_position()  # Raises `ClosedError`.
        return self

    def __exit__(self, *exception: object) -> None:
        # A child that leaves its parent's `with` block has nothing to close.
        with suppress(ForkedError):
            self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a log's handle cannot be pickled; pass its path, and open it in the other process")

    def __repr__(self) -> str:
        return f"<firmlog.Log {str(self.path)!r} mode={self.mode!r}{' closed' if self.closed else ''}>"
