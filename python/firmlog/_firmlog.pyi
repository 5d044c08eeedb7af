from collections.abc import Callable, Iterator
from typing import Self, SupportsIndex, final, overload

from typing_extensions import disjoint_base

from ._reports import RepairReport, ScrubProgress, ScrubReport, Status, TrimReport
from ._types import BytesLike, Duration, ExpectedMark, Instant, Mark, Records, Timestamps

__all__ = [
    "DEBUG_BUILD",
    "VERSION",
    "Batch",
    "Cursor",
    "Demand",
    "Handle",
    "Record",
    "Request",
    "Ticket",
    "run_command",
]

VERSION: str
DEBUG_BUILD: bool

def run_command(arguments: list[str]) -> int: ...

@final
class Record:
    """One record of a log. Times are nanoseconds since the Unix epoch."""

    def __new__(
        cls, position: int, data: bytes, arrival_ns: int, timestamp_ns: int | None = None
    ) -> Self: ...
    @property
    def position(self) -> int:
        """Its number in the log."""
    @property
    def data(self) -> bytes:
        """The bytes that were appended."""
    @property
    def arrival_ns(self) -> int:
        """When the log took it. This never decreases from one record to the next."""
    @property
    def timestamp_ns(self) -> int | None:
        """The writer's own timestamp, if it gave one."""
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Batch:
    """Consecutive records from `Reader.batches`: a sequence of `Record`, and a table for Arrow."""

    @property
    def positions(self) -> range:
        """The records' positions."""
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> Record: ...
    @overload
    def __getitem__(self, index: slice, /) -> list[Record]: ...
    def __iter__(self) -> Iterator[Record]: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Exports the records as an Arrow stream, without a copy."""

@final
class Demand:
    def __new__(cls, max_records: int, max_bytes: int, max_wait: Duration) -> Self: ...

@disjoint_base
class Cursor:
    def __new__(
        cls, handle: Handle, position: int | None, end: int | None, follow: bool, timeout: Duration | None
    ) -> Self: ...
    @property
    def position(self) -> int:
        """The position of the next record that this reader will give."""
    @property
    def closed(self) -> bool:
        """Whether `close` was called on this reader."""
    def __iter__(self) -> Self: ...
    def __next__(self) -> Record: ...
    def _next_held(self) -> Record | None: ...
    def _next_batch(self, demand: Demand) -> Batch | None: ...
    def _poll(self, demand: Demand | None, waited: float) -> Record | Batch | float | None: ...
    def _fd(self) -> int | None: ...
    def _stream(self, demand: Demand | None) -> object: ...
    def _close(self) -> None: ...

@final
class Request:
    @staticmethod
    def one(data: BytesLike, timestamp: Instant | None) -> Request: ...
    @staticmethod
    def many(
        records: Records,
        timestamps: Timestamps | None,
        mark: Mark | None,
        expect_mark: ExpectedMark | None,
        expect_position: int | None,
    ) -> Request: ...

@final
class Ticket:
    def is_settled(self) -> bool: ...

@final
class Handle:
    def __new__(
        cls, path: str, mode: str, create: bool, segment_bytes: int | None, io: str, read_unproven: bool
    ) -> Self: ...
    @property
    def id(self) -> str: ...
    @property
    def mode(self) -> str: ...
    @property
    def closed(self) -> bool: ...
    def append(self, request: Request) -> range: ...
    def submit(self, request: Request) -> range: ...
    def wait(self, position: int, timeout: Duration | None) -> None: ...
    def sync(self) -> None: ...
    def enqueue(self, request: Request) -> Ticket: ...
    def admit(self) -> None: ...
    def drain(self) -> None: ...
    def outcome(self, ticket: Ticket) -> range | None: ...
    def fd(self) -> int: ...
    def mark(self, source: str) -> int | None: ...
    def earliest_position(self) -> int: ...
    def next_position(self) -> int: ...
    def position_at(self, when: Instant, clock: str) -> int: ...
    def trim(
        self,
        before: int | None,
        max_records: int | None,
        max_bytes: int | None,
        max_age: Duration | None,
        exact: bool,
        dry_run: bool,
    ) -> TrimReport: ...
    def scrub(
        self, max_bytes_per_second: int | None, progress: Callable[[ScrubProgress], object] | None
    ) -> ScrubReport: ...
    def accept_loss(self, start: int, end: int, dry_run: bool) -> RepairReport: ...
    def status(self) -> Status: ...
    def close(self) -> None: ...
