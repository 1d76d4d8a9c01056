"""Every released name, parameter, default, gin name and flag is still there."""

import json
import pkgutil
import re
from pathlib import Path

import pytest

from tests.released import surface

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())


def breaks(then, now):
    """The parameters that keep a call written for `then` from meaning the same for `now`."""
    (ordered, _, named), new = then.partition("*"), now.split()
    moved = [a for i, a in enumerate(ordered.split()) if not _is_kept(a, new[i : i + 1])]
    gone = [a for a in named.split() if not _is_kept(a, new)]
    return moved + gone + [a for a in new if "=" not in a and a not in [*then.split(), "*"]]


def _is_kept(parameter, candidates):
    """It may gain a default. One that is listed as "..." need only still have one."""
    return any(parameter in (x, x.partition("=")[0], re.sub("=.*", "=...", x)) for x in candidates)


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        ("a b=1 new=2 * other=3 c=1", []),
        ("a=0 b=1 c=1", []),
        ("a new=2 b=1 * c=1", ["b=1"]),
        ("a b=2 * c=1", ["b=1"]),
        ("a b=1 * needed", ["c=1", "needed"]),
    ],
)
def test_what_counts_as_a_break(now, broken):
    assert breaks("a b=1 * c=1", now) == broken


def test_python_names():
    for path, then in RELEASED["python"].items():
        part = pkgutil.resolve_name(path)
        assert not then or not breaks(then, surface.signature_of(part)), path
    exported = {path for path in RELEASED["python"] if path.partition(":")[0] in surface.PACKAGES}
    assert exported <= set(surface.python_names())


@pytest.mark.parametrize(
    ("kind", "listing"), [("gin", surface.gin_names), ("flags", surface.flags)]
)
def test_gin_names_and_flags(kind, listing):
    now = listing()
    for name, then in RELEASED[kind].items():
        assert not breaks(f"* {then}", now[name]), name
