"""The shortcuts that `benchmarks/shortcuts.py` times change no result, so only these miss them."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from pe_agents.runtime import programs, stack
from tests import helpers

PINNING = """
import math, os, psutil, tensorflow as tf
from pe_agents.runtime import programs, xla_thread

def print_pinned():
    threads = [x.id for x in psutil.Process().threads() if len(os.sched_getaffinity(x.id)) == 1]
    print(*("caller" if thread == os.getpid() else "other" for thread in threads))

programs._SHORT_SECONDS = math.inf
with tf.device("CPU:0"):
    negate = programs.Program(lambda x: -x, tf.TensorSpec([]), jit_compile=True)
    for _ in range(2):  # A program's first call counts as long.
        negate(1.0)
        print_pinned()
xla_thread.release()
print_pinned()
"""


def test_a_program_passes_over_the_call_of_its_tf_function():
    negate = programs.Program(lambda x: -x, tf.TensorSpec([2]), jit_compile=False)
    kind = type(negate._trace.function)
    with mock.patch.object(kind, "_call_flat", side_effect=AssertionError("the slow call")):
        assert negate(np.float32([1, 2])).numpy().tolist() == [-1, -2]


@pytest.mark.skipif(
    not Path("/proc/self/schedstat").exists() or len(os.sched_getaffinity(0)) == 1,
    reason="it needs Linux's counts for each thread, and a second core",
)
def test_a_short_program_keeps_xlas_thread_to_one_core_until_it_is_released():
    """In a new process: after other tests, the search for that thread can fail."""
    pinned = subprocess.check_output([sys.executable, "-c", PINNING], cwd=helpers.ROOT, text=True)
    assert pinned.splitlines() == ["", "other" * stack.XLA_HAS_A_THREAD, ""]
