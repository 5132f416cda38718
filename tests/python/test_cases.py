"""Kernels of the kinds that compilers get silently wrong. Each script asserts the right values itself."""

import runpy
from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parents[1] / "cases" / "values").glob("*.py"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case_gives_the_right_values(case, capsys):
    runpy.run_path(str(case), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-1] == "ok"
