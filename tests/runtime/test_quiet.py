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
def test_a_traceback_is_shown_however_deep_the_silence(options):
    program = """
import os
from pe_agents.runtime import terminal
terminal.silence_native_code()
with terminal.quietly(True):
    pass
os.write(2, b"noise")
1 / 0
"""
    command = [sys.executable, *options, "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, cwd=helpers.ROOT)
    assert result.stderr.startswith("Traceback")
    assert "ZeroDivisionError" in result.stderr
