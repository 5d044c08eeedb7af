"""Values whose memory holds addresses. An address means nothing to a later reader, so none is stored."""

import array
import ctypes
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from support import data_of, run_script


def structure(*fields, base=ctypes.Structure, **attributes):
    return type("Row", (base,), {**attributes, "_fields_": list(fields)})


NUMBER, TEXT = ("number", ctypes.c_int), ("text", ctypes.c_char_p)
ROWS = np.zeros(2, dtype=[("note", "O"), ("amount", "i4")])

WITH_ADDRESSES = {
    "numpy objects": np.array([b"a", b"bc"], dtype=object),
    "numpy strings": np.array(["a" * 40], dtype=np.dtypes.StringDType()),
    "numpy rows": ROWS,
    "one numpy row": ROWS[0],
    "nested numpy rows": np.zeros(1, dtype=[("inner", [("notes", "O", 2)])]),
    "a view cast to bytes": memoryview(np.array([b"a"], dtype=object)).cast("B"),
    "py_object array": (ctypes.py_object * 2)(b"a", b"b"),
    "char pointer": ctypes.c_char_p(b"paid"),
    "char pointer array": (ctypes.c_char_p * 2)(b"a", b"b"),
    "wide pointer": ctypes.c_wchar_p("paid"),
    "void pointer": ctypes.c_void_p(1),
    "typed pointer": ctypes.pointer(ctypes.c_int()),
    "function pointer": ctypes.CFUNCTYPE(None)(lambda: None),
    "structure": structure(NUMBER, TEXT)(),
    "array of structures": (structure(NUMBER, TEXT) * 2)(),
    "union": structure(NUMBER, TEXT, base=ctypes.Union)(),
    "packed structure": structure(NUMBER, TEXT, _pack_=1, _layout_="ms")(),
    "inherited field": structure(NUMBER, base=structure(TEXT))(),
    "pointer format": memoryview(bytes(8)).cast("P"),
}

WITHOUT_ADDRESSES = {
    "fields named like codes": np.ones(2, dtype=[("OPz&X", "i4"), ("Z", "c16")]),
    "complex numbers": np.ones(2, dtype=np.complex64),
    "integers as wide as a pointer": np.arange(2, dtype=np.intp),
    "array": array.array("Q", [1, 2]),
    "string buffer": ctypes.create_string_buffer(b"paid"),
    "structure": structure(("Oz", ctypes.c_int), ("name", ctypes.c_char * 4))(7, b"paid"),
    "union": structure(NUMBER, ("real", ctypes.c_double), base=ctypes.Union)(7),
}


@pytest.mark.parametrize("dtype", [pl.Object, pl.Extension("note", pl.Object)], ids=["plain", "extension"])
def test_a_polars_column_of_objects_is_stored_as_their_bytes(log, dtype):
    column = pl.Series([bytearray(b"order 812 paid"), bytearray(b"sent")], dtype=pl.Object)
    log.append_batch(column if dtype == pl.Object else column.ext.to(dtype))
    assert data_of(log.read()) == [b"order 812 paid", b"sent"]


def test_a_polars_column_of_other_objects_is_refused(log):
    with pytest.raises(TypeError, match=r"records\[1\] must be bytes-like, not object"):
        log.append_batch(pl.Series([bytearray(b"a"), object()], dtype=pl.Object))
    assert log.next_position() == 0


def test_a_polars_column_of_objects_serves_as_timestamps(log):
    when = datetime(2030, 1, 1, tzinfo=UTC)
    log.append_batch([b"a"], timestamps=pl.Series([when], dtype=pl.Object))
    assert next(log.read()).timestamp_ns == when.timestamp() * 10**9


def test_an_arrow_column_of_eight_byte_values_is_still_stored(log):
    log.append_batch(pa.array([b"12345678"], pa.binary(8)))
    assert data_of(log.read()) == [b"12345678"]


@pytest.mark.parametrize("name", WITH_ADDRESSES)
def test_a_buffer_with_addresses_is_refused_alone_and_in_a_batch(log, name):
    with pytest.raises(TypeError, match="addresses"):
        log.append(WITH_ADDRESSES[name])
    with pytest.raises(TypeError, match=r"records\[1\].*addresses"):
        log.submit_batch([b"fine", WITH_ADDRESSES[name]])
    log.sync()
    assert log.next_position() == 0


@pytest.mark.parametrize("name", WITHOUT_ADDRESSES)
def test_a_buffer_without_addresses_is_stored(log, name):
    log.append(WITHOUT_ADDRESSES[name])
    assert data_of(log.read()) == [memoryview(WITHOUT_ADDRESSES[name]).tobytes()]


@pytest.mark.parametrize("name", ["numpy objects", "py_object array"])
def test_an_array_of_bytes_objects_is_a_batch(log, name):
    log.append_batch(WITH_ADDRESSES[name])
    assert data_of(log.read()) == list(WITH_ADDRESSES[name])


def test_a_pointer_is_not_iterated_as_a_batch_past_the_end_of_its_memory(path):
    script = """
        import ctypes, sys, firmlog
        try:
            firmlog.open(sys.argv[1]).append_batch(ctypes.pointer(ctypes.py_object(b"a")))
        except TypeError as error:
            print(error)
    """
    assert "must be a list of records" in run_script(script, path)
