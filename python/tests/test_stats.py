import pickle
import time

import firmlog


def test_stats_count_commits_and_time_them_in_seconds(log):
    assert log.stats().commit_seconds == firmlog.Latency(count=0, sum=0, p50=0, p99=0, p999=0, max=0)
    started = time.monotonic()
    for _ in range(3):
        log.append_batch([b"ab", b"cde"])
    elapsed = time.monotonic() - started
    log.close()

    stats = log.stats()
    assert (stats.commits, stats.records, stats.record_bytes, stats.rolls) == (3, 6, 15, 1)
    assert (stats.commit_seconds.count, stats.background_failures) == (3, 0)
    assert stats.sync_seconds.count == stats.syncs >= 3
    commit = stats.commit_seconds
    assert 0 < commit.p50 <= commit.p99 <= commit.p999 == commit.max < commit.sum <= elapsed
    assert pickle.loads(pickle.dumps(stats)) == stats


def test_stats_belong_to_one_handle(log):
    log.append(b"a")
    with firmlog.open(log.path, "r") as other:
        assert (log.stats().records, other.stats().records) == (1, 0)
