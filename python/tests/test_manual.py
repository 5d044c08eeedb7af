import inspect
import re

import pytest

import firmlog
from support import ROOT, run_script

EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def test_the_readmes_example_runs(scratch):
    ((source, _),) = EXAMPLE.findall((ROOT / "README.md").read_text())
    assert run_script(source, cwd=scratch) == "0 b'order 812 paid'\n"


def test_the_recipes_print_what_the_manual_says(scratch):
    recipes = EXAMPLE.findall((ROOT / "docs/python.md").read_text())
    assert recipes
    for source, printed in recipes:
        assert run_script(source, cwd=scratch) == printed


@pytest.mark.parametrize("kind", [firmlog, firmlog.Log, firmlog.Reader, firmlog.Batch, firmlog.Record])
def test_everything_public_has_a_docstring(kind):
    public = [name for name in dir(kind) if not name.startswith("_")]
    assert [name for name in public if not inspect.getdoc(getattr(kind, name))] == []
