"""The manual and `--help` stay true: links lead somewhere, options exist, and commands do what is shown.

Every command on a sample is run, unless it needs the real TileLang, or a GPU and there is none.
In a `console` block, the lines below a command must be in its output, in order.
"""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^ *(?:\$ )?(?:tilescope|\./run) (.*)\n((?:(?!\$ ).*\n)*)")


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_in(text):
    """The arguments of each, and the lines between it and the next prompt."""
    lines = text.replace("\\\n", "").replace("; tilescope ", "\ntilescope ").splitlines(keepends=True)
    for found in filter(None, (COMMAND.match("".join(lines[start:])) for start in range(len(lines)))):
        yield shlex.split(re.sub(r" [>|] .*", "", found[1]), comments=True), found[2].splitlines()


@pytest.fixture(scope="module")
def helps(tilescope, program):
    names = re.findall(r"^  (?!tilescope )([a-z]+) +[A-Z]", tilescope("--help").stdout, re.MULTILINE)
    if not program.with_name("tilescope-gui").exists():
        pytest.skip("the manual also describes the window, which was not built")
    return {name: tilescope(name, "--help").stdout for name in names}


@pytest.fixture
def try_commands(tilescope, helps, tmp_path):
    from _tilescope import devices

    (tmp_path / "samples").symlink_to(ROOT / "samples")

    def try_one(arguments, shown):
        name = arguments[0]
        if name not in helps:
            assert name.startswith("-") or "." in name or name.isupper(), f"there is no command {name}"
            return
        own = arguments[: min((arguments.index(end) for end in ("--", "-m") if end in arguments), default=None)]
        assert {word.partition("=")[0] for word in own if word.startswith("--")} <= options_in(helps[name]), own
        needs_gpu = name == "bench" or "gpu" in own or "--cuda" in own
        has_file = name == "doctor" or any((tmp_path / word).is_file() for word in own[1:])
        lacks_tilelang = name == "compare"  # the real one, which has tests of its own
        if not has_file or lacks_tilelang or (needs_gpu and not devices.device().is_gpu):
            return
        result = tilescope(*arguments, cwd=tmp_path)
        output = result.stdout + result.stderr
        assert result.returncode in ((0, 1) if "bugs/" in str(own) or "--disable-pass" in own else (0,)), output
        rest = iter(output.splitlines())
        assert [line for line in shown if line.strip() != "..." and line not in rest] == [], output

    def try_all(text, *, compare=False):
        for arguments, shown in commands_in(text):
            try_one(arguments, shown if compare else [])

    return try_all


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or anchor in anchors_of(file), f"{target}#{anchor}"
    folders = "app|cmake|codegen|core|passes|resources|samples|scripts|tests|tools"
    for path in re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/]+(?:\.[a-z]+)?", page.read_text()):
        assert (ROOT / path).exists(), path


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_commands_do_what_is_shown(page, try_commands):
    for language, text in BLOCK.findall(page.read_text()):
        try_commands(text, compare=language == "console")


def test_each_command_has_examples_that_work(helps, try_commands):
    assert {"verify", "screenshot"} <= helps.keys()
    for name, text in helps.items():
        examples = text.partition("\nExamples:\n")[2]
        assert f"tilescope {name}" in examples, name
        try_commands(examples)


def test_the_manual_has_every_command_and_option(helps):
    manual = "".join(page.read_text() for page in PAGES)
    assert options_in("".join(helps.values())) - options_in(manual) == set()
    table = (ROOT / "docs/commands.md").read_text()
    assert [name for name in helps if not re.search(rf"^\| `{name}\b", table, re.MULTILINE)] == []


def test_the_manual_has_every_pass_in_order(report):
    passes = [each["name"] for each in report("passes", ROOT / "samples/transpose.py")["kernels"][0]["passes"]]
    assert re.findall(r"^\| `([a-z-]+)`", (ROOT / "docs/passes.md").read_text(), re.MULTILINE) == passes


def test_every_page_and_picture_is_linked():
    for file in [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/images/*")]:
        assert any(re.search(rf"{file.name}[)#]", page.read_text()) for page in PAGES if page != file), file.name
