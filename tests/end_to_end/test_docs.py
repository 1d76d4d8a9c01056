"""The examples in docs/ run as written."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests import helpers

DOCS = helpers.ROOT / "docs"
README = helpers.ROOT / "README.md"
TUTORIAL = DOCS / "tutorial.md"
PAGES = [x for x in [README, *sorted(DOCS.glob("*/*.md"))] if "```python" in x.read_text()]
_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def examples(text, language):
    """Writes each block that starts with `# name.py` or `# name.gin`, and yields the others."""
    for kind, code in _BLOCK.findall(text):
        if name := re.match(r"# (\w+\.(?:py|gin))\n", code):
            Path(name[1]).write_text(code)
        elif kind == language:
            yield code


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    scripts = []
    for code in examples(page.read_text(), "python"):
        scripts.append(tmp_path / f"example{len(scripts)}.py")
        scripts[-1].write_text(code)
        runpy.run_path(str(scripts[-1]))
    assert scripts


@pytest.mark.slow
def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = TUTORIAL.read_text().replace("51_200", "5_120").replace("trials = 4", "trials = 1")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": str(helpers.ROOT)}
    said = "".join(
        subprocess.check_output(command, shell=True, text=True, env=env, timeout=400)
        for command in examples(text, "sh")
    )
    assert helpers.rows(tmp_path / "runs/first")[-1]["eval_success"]
    assert all(words in said for words in ("largest_first", "best.gin has a success of", "Took"))
    assert float(re.search(r"Success rate: (\S+)", said)[1]) > 0.7  # Random play has about a half.


def test_the_reference_is_current():
    for name, page in runpy.run_path(str(DOCS / "generate.py"))["pages"]().items():
        assert (DOCS / "reference" / name).read_text() == page, "run `make docs`"


def test_links_lead_somewhere():
    for page in [*helpers.ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        text = _BLOCK.sub("", page.read_text())
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {file}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings}
