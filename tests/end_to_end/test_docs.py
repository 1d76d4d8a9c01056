"""The examples in docs/ run as written."""

import re
import runpy
import sys

import pytest

from tests import helpers

_BLOCK = re.compile(r"^```(python|gin)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    path for path in sorted((helpers.ROOT / "docs").glob("*.md")) if "```python" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_examples(page, tmp_path, monkeypatch):
    """A block that starts with `# name.py` or `# name.gin` is a file; other Python runs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    ran = 0
    for language, code in _BLOCK.findall(page.read_text()):
        if name := re.match(r"# (\w+\.(?:py|gin))\n", code):
            (tmp_path / name[1]).write_text(code)
        elif language == "python":
            script = tmp_path / f"example{ran}.py"
            script.write_text(code)
            runpy.run_path(str(script))
            ran += 1
    assert ran


def test_links_lead_somewhere():
    for page in [*helpers.ROOT.glob("*.md"), *helpers.ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", _BLOCK.sub("", page.read_text())):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
