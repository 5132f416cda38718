"""Dependencies between the C++ folders go one way."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MAY_USE = {"core": {"core"}, "passes": {"core", "passes"}, "codegen": {"core", "codegen"}}


def includes():
    """Each file, with each header of another folder that it includes."""
    for layer in [*MAY_USE, "app"]:
        for path in sorted((ROOT / layer).rglob("*")):
            if path.suffix in (".h", ".cpp"):
                for header in re.findall(r'^#include "(.+/.+)"', path.read_text(), re.MULTILINE):
                    if (ROOT / header).parent != path.parent:
                        yield path.relative_to(ROOT), Path(header)


def test_no_layer_uses_one_that_it_may_not():
    found = list(includes())
    assert len(found) > 100
    wrong = [
        f"{file} includes {header}"
        for file, header in found
        if file.parts[0] in MAY_USE and header.parts[0] not in MAY_USE[file.parts[0]]
    ]
    assert wrong == []


def test_no_folders_include_each_other():
    uses = defaultdict(dict)
    for file, header in includes():
        uses[file.parent][header.parent] = f"{file} includes {header}"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        pytest.fail("\n".join(uses[user][used] for used, user in zip(cycle, cycle[1:], strict=False)))
