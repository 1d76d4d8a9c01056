"""The config for a user who names none: it depends on the environment's actions."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from pe_agents.config import gin_text, loading
from pe_agents.config.settings import Experiment
from pe_agents.envs import registry
from pe_agents.runtime.actions import ActionLayout


class DefaultAgent(NamedTuple):
    config: str
    notice: str


def choose(bindings: Sequence[str]) -> DefaultAgent:
    """`bindings` name the environment, and its wrappers, which may change its actions."""
    with loading.loaded([gin_text.DEFAULT], bindings), loading.as_config_errors():
        experiment = Experiment()
        with contextlib.closing(registry.build(experiment.environment, 1, experiment.seed)) as env:
            layout = ActionLayout.of(env.action_spec())
    if layout.is_single:
        return DefaultAgent(gin_text.DEFAULT, "Algorithm: DQN, since the action is one choice.")
    return DefaultAgent(gin_text.PPO, f"Algorithm: PPO, since the action is {layout}.")
