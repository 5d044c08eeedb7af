import pickle
from datetime import UTC, datetime, timedelta

import pytest

import firmlog
from support import eventually, numbered


@pytest.mark.parametrize(
    ("bound", "earliest"),
    [({"max_records": 4}, 6), ({"max_bytes": 250}, 8), ({"max_age": 0}, 10), ({"consumed": True}, 3)],
)
def test_a_pass_applies_each_bound(log, bound, earliest):
    log.append_batch(numbered(range(10)))
    log.consumer("export").commit(3)
    log.set_retention(interval=None, exact=True, **bound)
    assert log.apply_retention(dry_run=True).removed_records == earliest
    assert log.earliest_position() == 0
    assert log.apply_retention().earliest_position == log.earliest_position() == earliest


def test_the_policy_and_the_segment_age_are_stored_until_cleared(path):
    policy = {
        "interval": timedelta(minutes=5),
        "max_age": timedelta(days=7),
        "max_bytes": 1 << 40,
        "max_records": 9,
        "consumed": True,
        "clock": "writer",
        "exact": False,
    }
    with firmlog.open(path, segment_age=90) as log:
        log.set_retention(**policy)
        log.append(b"young")
    with firmlog.open(path, "r+") as log:
        status = log.status()
        assert {name: getattr(status.retention, name) for name in policy} == policy
        assert (status.segment_age, status.retention.window) == (timedelta(seconds=90), timedelta(days=7))
        assert pickle.loads(pickle.dumps(status)) == status
        log.clear_retention()
        assert log.status().retention is None


def test_the_writer_expires_a_quiet_log_on_its_interval(log):
    log.append(b"old")
    log.set_retention(interval=0.01, max_age=0.05)
    eventually(lambda: log.earliest_position() == 1)
    eventually(lambda: log.status().retention.last_pass_ns)


def test_a_pass_overtakes_records_that_were_read_ahead(log):
    log.append_batch(numbered(range(10)))
    reader = log.read()
    next(reader)
    log.set_retention(interval=None, max_records=1, exact=True)
    log.apply_retention()
    with pytest.raises(firmlog.TrimmedError):
        next(reader)


def test_status_warns_of_a_backfill_only_by_the_writers_clock(log):
    log.append(b"from 2001", timestamp=datetime(2001, 1, 1, tzinfo=UTC))
    for clock, expires in [("arrival", False), ("writer", True)]:
        log.set_retention(interval=None, max_age=timedelta(days=7), clock=clock)
        assert log.status().retention.expires_on_arrival is expires


def test_a_policy_needs_a_cadence_and_a_bound(log):
    with pytest.raises(TypeError, match="interval"):
        log.set_retention(max_age=60)
    with pytest.raises(TypeError, match="max_age must be seconds or a timedelta"):
        log.set_retention(interval=1, max_age="7d")
    with pytest.raises(ValueError, match="needs a bound"):
        log.set_retention(interval=1)
    with pytest.raises(ValueError, match="arrival"):
        log.set_retention(interval=1, max_age=60, clock="wall")
    assert log.status().retention is None


def test_problems_follow_the_limits_that_are_given(log):
    log.append_batch(numbered(range(6)))
    log.consumer("export")
    assert log.problems() == []
    log.set_retention(interval=None, max_records=10)
    assert "export lags" in log.problems()[0]
    assert log.problems(max_lag_share=0.7) == log.problems(max_lag=timedelta(days=1)) == []
    assert "export lags" in log.problems(max_lag=0)[0]
    assert "scrub is overdue" in log.problems(max_scrub_age=60)[-1]
    with pytest.raises(ValueError, match="between 0 and 1"):
        log.problems(max_lag_share=50)
    with pytest.raises(ValueError, match="not both"):
        log.problems(max_lag=1, max_lag_share=0.5)
