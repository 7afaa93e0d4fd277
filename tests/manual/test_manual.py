"""Runs the manual's examples, and checks its outputs, excerpts, links and reference pages.

In a `console` block, each line that starts with `$ ` is a command, and the lines after it are its output.
A line `...` matches any lines. A model depends on the processor and the thread count, so numbers match
approximately, and after a comment `# random` only the header and the shape of the rows must match.
"""

import math
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD_DIRECTORY = Path(os.environ.get("DGM_BINARY", ROOT / "build/release/dgm")).parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md")), *sorted(ROOT.glob("docs/*.md"))]
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")


def name_page(page):
    return str(page.relative_to(ROOT))


def find_blocks(page, *languages):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in blocks if language in languages]


def match_line(expected, actual):
    expected_parts, actual_parts = (NUMBER.split(" ".join(line.split())) for line in (expected, actual))
    return expected_parts[::2] == actual_parts[::2] and all(
        math.isclose(float(a), float(b), rel_tol=0.1, abs_tol=0.05)
        for a, b in zip(expected_parts[1::2], actual_parts[1::2], strict=True)
    )


def match_lines(expected, actual):
    if expected[:1] == ["..."]:
        return any(match_lines(expected[1:], actual[start:]) for start in range(len(actual) + 1))
    if not expected or not actual:
        return expected == actual
    return match_line(expected[0], actual[0]) and match_lines(expected[1:], actual[1:])


def match_output(command, expected, actual):
    if command.endswith("# random"):
        shapes = [(lines[:1], [line.count(",") for line in lines]) for lines in (expected, actual)]
        return shapes[0] == shapes[1]
    return match_lines(expected, actual)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """A directory like the root of a checkout, with the guides' tables."""
    directory = tmp_path_factory.mktemp("manual")
    (directory / "examples").symlink_to(ROOT / "examples")
    (directory / "scripts").mkdir()
    (directory / "scripts/dgm").symlink_to(BUILD_DIRECTORY / "dgm")
    (directory / "build").symlink_to(BUILD_DIRECTORY.parent)
    subprocess.run([sys.executable, "examples/make_tables.py"], cwd=directory, check=True)
    return directory


@cache
def run_command(command, directory):
    """Returns the lines of both output streams. Pages share commands, so each runs once."""
    search_path = os.pathsep.join(
        [str(BUILD_DIRECTORY), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    environment = os.environ | {"PATH": search_path, "UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}
    fake_gpu = BUILD_DIRECTORY / "tests/libdgm_fake_gpu.so"
    if "--device cuda" in command and fake_gpu.exists():
        environment["LD_PRELOAD"] = str(fake_gpu)
    options = {"cwd": directory, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    result = subprocess.run(["bash", "-c", command], text=True, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}"
    return result.stdout.splitlines()


def run_console_block(page, block, directory):
    updated_block = ""
    for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, *expected = entry.splitlines()
        actual = run_command(command, directory)
        matches = match_output(command, expected, actual)
        assert matches or "DGM_UPDATE_MANUAL" in os.environ, "\n".join([command, *actual])
        updated_block += "\n".join([f"$ {command}", *(expected if matches else actual)]) + "\n"
    if updated_block != block:
        page.write_text(page.read_text().replace(f"\n{block}```", f"\n{updated_block}```"))


def test_comparison_rejects_wrong_output():
    assert match_lines(["a,b", "...", "x 10.1"], ["a,b", "1,2", "x  10.4"])
    for actual in (["a,c", "x 10"], ["a,b", "x 12"], ["a,b", "y 10"], ["a,b", "x 10", "extra"], []):
        assert not match_lines(["a,b", "...", "x 10.1"], actual)


@pytest.mark.parametrize("page", PAGES, ids=name_page)
def test_examples_run(page, workspace, monkeypatch):
    for block in find_blocks(page, "console"):
        run_console_block(page, block, workspace)
    for line in "".join(find_blocks(page, "sh")).splitlines():
        if line.startswith(("dgm ", "scripts/dgm ", "build/env/bin/mpiexec ")):
            run_command(line, workspace)
    monkeypatch.chdir(workspace)
    # The export page quotes a script that the C++ examples run.
    if page.name != "export.md":
        exec("".join(find_blocks(page, "python")), {})


@pytest.mark.parametrize("page", ["README.md", "docs/embedding.md", "docs/export.md", "docs/guides"])
def test_excerpts_match_examples(page):
    def remove_indentation(text):
        return re.sub(r"^ +", "", text, flags=re.MULTILINE)

    sources = [remove_indentation(path.read_text()) for path in ROOT.glob("examples/*.c*")]
    pages = [path for path in PAGES if path.is_relative_to(ROOT / page)]
    # The C block of the export page is a generated header.
    languages = ["cpp"] if page == "docs/export.md" else ["cpp", "c"]
    excerpts = [block for path in pages for block in find_blocks(path, *languages)]
    assert excerpts
    for excerpt in excerpts:
        assert any(remove_indentation(excerpt) in source for source in sources), excerpt


def test_links_resolve():
    def list_anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]

    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("docs/reference/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken.append(f"{name_page(page)}: {path}#{anchor}")
    assert broken == []


def test_reference_is_current(tmp_path):
    generator = ROOT / "scripts/make_reference.py"
    subprocess.run([sys.executable, generator, BUILD_DIRECTORY / "dgm", tmp_path], check=True)
    generated = {page.name: page.read_text() for page in tmp_path.iterdir()}
    assert generated == {page.name: page.read_text() for page in ROOT.glob("docs/reference/*")}, (
        "run scripts/docs"
    )
