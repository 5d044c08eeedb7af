import pickle
import time
from datetime import timedelta

import pytest

import firmlog
from support import PATIENCE_SECONDS, assert_interruptible, finish, in_thread, numbered, python

HOUR = timedelta(hours=1)


@pytest.fixture
def group(log):
    log.append_batch(numbered(range(3)), timestamps=[time.time_ns(), None, None])
    return log.group("packers")


def test_claims_are_records_that_tell_their_deliveries(log, group):
    claimed = group.claim("a") + group.claim("b", count=5)
    assert claimed == list(log.read())
    assert [record.deliveries for record in pickle.loads(pickle.dumps(claimed))] == [1, 1, 1]
    assert repr(claimed[0]).endswith(", deliveries=1)")
    assert next(log.read()).deliveries is None
    assert group.claim("a") == group.claim("a", timeout=0.01) == []
    assert (group.ack(range(2)), group.ack(iter([1, 2])), group.pending()) == (2, 1, [])


def test_an_ended_lease_goes_to_the_next_worker(log, group):
    group.claim("a", count=3, lease=HOUR)
    assert group.extend("a", [1], lease=0.001) == [1]
    (again,) = group.claim("b", count=3, lease=HOUR, timeout=PATIENCE_SECONDS)
    assert (again.position, again.deliveries) == (1, 2)
    assert group.extend("a", range(3)) == [0, 2]
    pending = group.pending()
    assert [(p.position, p.worker, p.deliveries) for p in pending] == [(0, "a", 1), (1, "b", 2), (2, "a", 1)]
    assert pending[0].expires_ns < time.time_ns() + 60 * 10**9 < pending[1].expires_ns
    (status,) = log.status().consumers
    assert (status.name, status.is_group, status.position, status.pending) == ("packers", True, 3, 3)


def test_a_pending_record_lost_to_a_trim_is_reported(log, group):
    group.claim("a", count=2, lease=HOUR)
    log.trim(before=1, exact=True)
    assert ([p.lost for p in group.pending()], group.lag().lost_records) == ([True, False], 1)
    group.ack([0])
    assert group.lag().lost_records == 0


def test_a_waiting_claim_ends_with_ctrl_c_a_record_or_a_close(log):
    group = log.group("packers")
    assert_interruptible(lambda: group.claim("a", timeout=None))
    waiting = in_thread(lambda: group.claim("a", lease=HOUR, timeout=None))
    log.append(b"work")
    assert waiting.result(PATIENCE_SECONDS)[0].data == b"work"
    waiting = in_thread(lambda: group.claim("a", timeout=None))
    time.sleep(0.05)
    log.close()
    assert isinstance(waiting.exception(PATIENCE_SECONDS), firmlog.ClosedError)


def test_bad_arguments_change_nothing(group):
    (record,) = group.claim("a")
    for positions in [0, record, [record], b"\0", "0", [False]]:
        with pytest.raises(TypeError, match="position"):
            group.ack(positions)
    with pytest.raises(ValueError, match="has not been claimed"):
        group.ack([0, 1])
    for keywords in [{"count": 0}, {"lease": 0}, {"timeout": -1}, {"worker": ""}]:
        with pytest.raises(ValueError, match=next(iter(keywords))):
            group.claim(**{"worker": "a", **keywords})
    assert [p.position for p in group.pending()] == [0]


def test_workers_in_several_processes_divide_the_records(log, path):
    script = """
import firmlog, os, sys
group = firmlog.open(sys.argv[1], "r").group("packers")
while positions := [record.position for record in group.claim(str(os.getpid()), count=5, lease=3600)]:
    print(*positions)
    group.ack(positions)
"""
    log.append_batch(numbered(range(500)))
    workers = [python("-c", script, path) for _ in range(3)]
    assert sorted(int(word) for worker in workers for word in finish(worker).split()) == list(range(500))
