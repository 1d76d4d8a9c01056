import shutil
import subprocess

import pytest

from tests import helpers

# It fails the version check, and its pip "installs" a uv that notes how it is called.
NEWER_PYTHON = r"""#!/bin/sh
[ "$1 $2 $3" = "-m pip install" ] || exit 1
PATH=/usr/bin:/bin
mkdir -p .uv/bin
printf '#!/bin/sh\necho "$@" > called' > .uv/bin/uv
chmod +x .uv/bin/uv
"""


def make(folder, *arguments, **options):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(helpers.ROOT / name, folder)
    command = [shutil.which("make"), *arguments]
    return subprocess.check_output(command, cwd=folder, text=True, **options)


def test_with_only_a_newer_python_uv_is_installed_into_the_checkout(tmp_path):
    (tmp_path / "python3").write_text(NEWER_PYTHON)
    (tmp_path / "python3").chmod(0o755)
    make(tmp_path, ".venv/bin/python", env={"PATH": str(tmp_path)})
    assert (tmp_path / "called").read_text() == "venv --seed --python 3.11 .venv\n"


@pytest.mark.parametrize(
    ("present", "chosen"),
    [(["python3.13"], "python3.13"), (["python3", "python3.11"], "python3.11")],
)
def test_the_python_that_has_reverb_is_preferred(present, chosen, tmp_path):
    for name in present:
        (tmp_path / name).write_text("#!/bin/sh\n")
        (tmp_path / name).chmod(0o755)
    output = make(tmp_path, ".venv/bin/python", env={"PATH": str(tmp_path)})
    assert f"Creating .venv with {chosen}\n" in output


def test_the_demo_installs_no_test_tools(tmp_path):
    assert "[dev]" not in make(tmp_path, "--dry-run", "demo")
    assert "[dev]" in make(tmp_path, "--dry-run", "test")
