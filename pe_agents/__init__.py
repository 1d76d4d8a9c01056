"""Agents that explore well: equivariant DQN for bandits, and Optimal Swarm DQN.

Importing this package loads no TensorFlow: each part is imported when first used.
"""

import importlib
from typing import Any

from pe_agents.api import act, dry_run, evaluate, export, load, report, sweep, train, tune
from pe_agents.errors import ConfigError, Error, Interrupted, RunError
from pe_agents.front_end.learning import learn
from pe_agents.front_end.run import Run
from pe_agents.front_end.settings import DQN, PPO, QLambda
from pe_agents.runtime import stack
from pe_agents.version import __version__ as __version__

stack.prepare()

__all__ = [
    "DQN",
    "PPO",
    "ConfigError",
    "Error",
    "Interrupted",
    "QLambda",
    "Run",
    "RunError",
    "act",
    "dry_run",
    "evaluate",
    "export",
    "learn",
    "load",
    "report",
    "sweep",
    "train",
    "tune",
]

_SUBPACKAGES = (
    "ab_tests",
    "agents",
    "bandits",
    "callbacks",
    "envs",
    "packing",
    "replay",
    "rules",
    "scheduling",
    "sweeps",
    "zoo",
)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
