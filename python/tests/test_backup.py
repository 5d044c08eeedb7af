import os
import signal

import pytest

import firmlog
from support import data_of, numbered


def test_a_reader_copies_a_live_log_with_its_consumers(log, path, scratch):
    log.append_batch(numbered(range(10)), id="first")
    log.consumer("billing").commit(4)
    seen = []
    with firmlog.open(path, "r") as reader:
        report = reader.backup(scratch / "copy", progress=seen.append)
    assert (seen[-1].records, seen[-1].total_records) == (10, 10)
    with firmlog.open(scratch / "copy") as copy:
        assert report == firmlog.BackupReport(
            id=copy.status().id,
            earliest_position=0,
            next_position=10,
            trimmed_records=0,
            consumers=1,
            retention_paused=False,
        )
        assert data_of(copy.consumer("billing").read()) == numbered(range(4, 10))
        assert copy.position_of("first") == 0


def test_bad_input_and_ctrl_c_leave_nothing(log, path, scratch):
    log.append_batch(numbered(range(10)))
    log.backup(str(scratch / "copy"))
    with pytest.raises(FileExistsError):
        log.backup(scratch / "copy")
    with pytest.raises(ValueError, match="own folder"):
        log.backup(path / "copy")
    with pytest.raises(ValueError, match="local folder"):
        log.backup("s3://bucket/copy")
    with pytest.raises(TypeError):
        log.backup(7)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        log.backup(scratch / "second", progress=lambda _: os.kill(os.getpid(), signal.SIGINT))
    assert sorted(os.listdir(scratch)) == ["copy", "log"]
