import subprocess
import sys

import pytest

from pe_agents.replay import reverb_replay
from tests import helpers

# Reverb, XLA and ALE each write to descriptor 2, and so does importing TensorFlow.
PROGRAM = """
import logging, os, sys
import pe_agents

logging.basicConfig(format="%(message)s")

def callback(row):
    print("printed")
    print("complained", file=sys.stderr)
    logging.warning("logged")
    raise KeyError("raised")

try:
    pe_agents.train("swarm/atari_cpu.gin", sys.argv[2:], steps=48, root_dir=sys.argv[1],
                    callbacks=[callback], quiet=True)
except Exception as error:
    os.write(2, b"afterwards\\n")
    print("raised" in str(error), sys.stderr.fileno())
"""


@pytest.mark.slow
def test_a_quiet_run_prints_only_what_its_user_does(tmp_path):
    bindings = [*helpers.SMALL_ATARI, "Experiment.replay_capacity = 100"]
    bindings += ["Experiment.replay = @ReverbReplay"] * reverb_replay.AVAILABLE
    command = [sys.executable, "-c", PROGRAM, tmp_path / "run", *bindings]
    result = subprocess.run(command, capture_output=True, text=True, cwd=helpers.ROOT)
    assert result.stderr.splitlines() == ["complained", "logged", "afterwards"]
    assert result.stdout.splitlines() == ["printed", "True 2"]


@pytest.mark.parametrize("options", [[], ["-u"]])
def test_a_command_shows_its_users_logs_and_tracebacks_but_no_librarys(options):
    program = """
import logging, os
from launch import cli
from pe_agents.runtime import terminal

def main():
    with terminal.quietly(True):
        pass
    os.write(2, b"noise")
    exec(compile("logging.warning('noise')", "/lib/site-packages/library.py", "exec"))
    logging.warning("mine")
    1 / 0

cli.run(main)
"""
    command = [sys.executable, *options, "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, cwd=helpers.ROOT)
    first, second, *_, last = result.stderr.splitlines()
    assert first.endswith("mine")
    assert second.startswith("Traceback")
    assert last.startswith("ZeroDivisionError")
