import pytest

import firmlog
from support import run


def test_a_deleted_mark_stays_gone_and_its_source_can_start_again(log):
    for source in ["orders", "refunds"]:
        log.append_batch([b"a"], mark=(source, 812))
    assert (log.delete_mark("orders"), log.delete_mark("orders")) == (True, False)
    log.close()
    with firmlog.open(log.path) as again:
        assert again.status().marks == {"refunds": 812}
        assert again.append_batch([b"b"], mark=("orders", 1), expect_mark=("orders", None)) == range(2, 3)


def test_a_deletion_comes_after_async_appends_that_wait_for_room(log):
    async def main():
        call = log.append_batch_async([bytes(12 << 20)], mark=("orders", 1))
        assert log.delete_mark("orders")
        await call

    run(main())
    assert log.mark("orders") is None


def test_a_deletion_needs_mode_a_and_the_name_of_a_source(log):
    log.append_batch([], mark=("orders", 1))
    with firmlog.open(log.path, "r+") as operator, pytest.raises(ValueError, match="mode a"):
        operator.delete_mark("orders")
    with pytest.raises(TypeError, match="source must be a str"):
        log.delete_mark(b"orders")
    with pytest.raises(ValueError, match="name of its source"):
        log.delete_mark("")
    assert log.mark("orders") == 1
