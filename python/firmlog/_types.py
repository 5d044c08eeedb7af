"""What arguments may be."""

import os
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from ._reports import Progress

if TYPE_CHECKING:
    from typing_extensions import Buffer
else:
    # `collections.abc` has it from Python 3.12 on.
    Buffer = bytes | bytearray | memoryview


class ArrowArray(Protocol):
    def __arrow_c_array__(self) -> object: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


BytesLike: TypeAlias = Buffer
PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Duration: TypeAlias = float | timedelta
Instant: TypeAlias = int | datetime
Records: TypeAlias = Iterable[BytesLike] | ArrowArray | ArrowStream
Timestamps: TypeAlias = Iterable[Instant | None] | ArrowArray | ArrowStream
Label: TypeAlias = bytes | bytearray | memoryview | str
Keys: TypeAlias = Iterable[Label | None] | ArrowArray | ArrowStream
Moment: TypeAlias = Instant | timedelta
Clock: TypeAlias = Literal["arrival", "writer"]
Columns: TypeAlias = list[str] | tuple[str, ...]
Mark: TypeAlias = tuple[str, int]
ExpectedMark: TypeAlias = int | tuple[str, int | None]
OnProgress: TypeAlias = Callable[[Progress], object]


def folder_name(path: PathLike) -> str:
    folder = os.fsdecode(path)
    if not folder or "\0" in folder:
        raise ValueError(f"{folder!r} is not a path; name the log's folder")
    return folder
