from support import ROOT, finish, python


def test_the_released_program_still_runs(scratch):
    assert finish(python(ROOT / "tests/released/programs/tour.py", cwd=scratch)) == "ok\n"
