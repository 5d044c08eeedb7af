"""A process that is short of address space gets an exception, loses nothing, and can go on."""

import os
import pickle
import textwrap

import pytest

import firmlog
from support import run_script

LARGEST = 64 << 20

PRELUDE = """
import contextlib, itertools, resource, sys, time, firmlog

@contextlib.contextmanager
def failing(spare_mib, expected=MemoryError):
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare_mib << 20), limits[1]))
    try:
        yield
    except expected as error:
        failing.error = error
    else:
        raise AssertionError("there was enough memory")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)

log = firmlog.open(sys.argv[1])
"""


def run_short_of_memory(script, path):
    # glibc reserves 64 MiB for the heap of each thread, which would be room that the limit does not see.
    environment = {**os.environ, "MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    return run_script(PRELUDE + textwrap.dedent(script), path, env=environment)


@pytest.fixture
def huge_record(path):
    """A log with the largest record between two small ones."""
    with firmlog.open(path) as log:
        for record in [b"before", bytes(LARGEST), b"after"]:
            log.append(record)
    return path


@pytest.mark.parametrize(
    "call",
    [
        "group.ack(range(2**24 + 1))",
        "group.extend('worker', range(2**24 + 1))",
        "log.append_batch(too_many)",
    ],
)
def test_too_many_items_are_refused_before_memory_is_taken(path, call):
    script = f"""
        group, too_many = log.group("mailers"), [b""] * (2**24 + 1)
        with failing(100, firmlog.TooLargeError):
            {call}
        print(failing.error.size, log.append(b"next"))
    """
    assert run_short_of_memory(script, path) == f"{2**24 + 1} 0\n"


@pytest.mark.parametrize(
    "call",
    [
        "log.append_batch(itertools.repeat(b''))",
        "log.append_batch(b'%d' % n for n in itertools.count())",
        "log.append_batch(bytearray(1000) for _ in itertools.count())",
        "log.append_batch_async(bytearray(1 << 20) for _ in itertools.count())",
        "group.ack(itertools.count())",
        "group.extend('worker', itertools.count())",
    ],
)
def test_an_endless_generator_is_a_memory_error(path, call):
    script = f"""
        group = log.group("mailers")
        with failing(20):
            {call}
        print(log.append(b"next"))
    """
    assert run_short_of_memory(script, path) == "0\n"


@pytest.mark.parametrize("spare_mib", [26, 30])
def test_no_room_for_a_batchs_timestamps_or_its_list_is_a_memory_error(path, spare_mib):
    script = f"""
        records = [b""] * 2**20
        with failing({spare_mib}, (MemoryError, ValueError)):
            log.append_batch(records, timestamps=itertools.repeat(None))
        with failing({spare_mib}):
            log.append_batch(records)
        print(log.append(b"next"))
    """
    assert run_short_of_memory(script, path) == "0\n"


def test_no_room_to_copy_an_arrow_column_or_a_name_is_a_memory_error(path):
    script = """
        import pyarrow as pa
        column, name = pa.array([bytes(1 << 20)] * 40), "n" * (40 << 20)
        too_large = pa.array([bytes((64 << 20) + 1)])
        with failing(20):
            log.append_batch(column)
        with failing(20, firmlog.TooLargeError):
            log.append_batch(too_large)
        with failing(20):
            log.mark(name)
        print(log.append(b"next"))
    """
    assert run_short_of_memory(script, path) == "0\n"


@pytest.mark.parametrize("spare_mib", [30, 100, 160])
def test_a_reader_without_room_for_a_record_raises_and_later_gives_it(huge_record, spare_mib):
    script = f"""
        reader, sizes = log.read(), []
        with failing({spare_mib}):
            for record in reader:
                sizes.append(len(record.data))
        print(sizes, reader.position, [len(record.data) for record in reader])
    """
    assert run_short_of_memory(script, huge_record) == f"[6] 1 [{LARGEST}, 5]\n"


@pytest.mark.parametrize("spare_mib", [100, 160])
def test_batches_without_room_for_a_record_raise_and_later_give_it(huge_record, spare_mib):
    script = f"""
        batches, sizes = log.read().batches(), []
        with failing({spare_mib}):
            for batch in batches:
                sizes += [len(record.data) for record in batch]
        print(sizes + [len(record.data) for batch in batches for record in batch])
    """
    assert run_short_of_memory(script, huge_record) == f"[6, {LARGEST}, 5]\n"


def test_a_batch_without_room_for_its_record_raises_and_later_gives_it(huge_record):
    script = """
        batch = next(log.read(1).batches())
        records = iter(batch)
        for take in [lambda: batch[0], lambda: batch[:], lambda: next(records)]:
            with failing(30):
                take()
        print(len(next(records).data))
    """
    assert run_short_of_memory(script, huge_record) == f"{LARGEST}\n"


@pytest.mark.parametrize("spare_mib", [30, 100])
def test_a_claim_without_room_raises_and_the_record_is_handed_out_again(huge_record, spare_mib):
    script = f"""
        group = log.group("mailers", start=1)
        with failing({spare_mib}):
            group.claim("first", lease=0.001)
        time.sleep(0.01)
        print(len(group.claim("second")[0].data))
    """
    assert run_short_of_memory(script, huge_record) == f"{LARGEST}\n"


def test_an_arrow_export_without_room_is_a_memory_error(huge_record):
    script = """
        import pyarrow as pa
        reader = log.read()
        stream = pa.RecordBatchReader.from_stream(reader)
        with failing(100):
            stream.read_all()
        print(pa.table(reader).num_rows)
    """
    assert run_short_of_memory(script, huge_record) == "3\n"


def test_a_fold_a_restore_and_a_download_without_room_raise_and_later_work(huge_record):
    script = """
        url, copy, sizes = sys.argv[1] + "-archive", sys.argv[1] + "-copy", []
        log.set_archive(url)
        with failing(30):
            log.archive()
        log.trim(before=log.archive(), exact=True)
        with failing(30):
            firmlog.restore(url, copy)
        reader = log.read(0, archive=True)
        with failing(100):
            for record in reader:
                sizes.append(len(record.data))
        print(firmlog.restore(url, copy).next_position, sizes + [len(record.data) for record in reader])
    """
    assert run_short_of_memory(script, huge_record) == f"3 [6, {LARGEST}, 5]\n"


def test_a_failed_allocation_is_a_memory_error_and_still_an_os_error(path):
    script = """
        import pickle
        group = log.group("mailers")
        with failing(20):
            group.ack(itertools.repeat(0))
        print(pickle.dumps(failing.error).hex())
    """
    error = pickle.loads(bytes.fromhex(run_short_of_memory(script, path)))
    assert all(isinstance(error, kind) for kind in [MemoryError, OSError, firmlog.Error])
    assert os.strerror(error.errno) == "Cannot allocate memory"
