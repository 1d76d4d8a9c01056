"""A plain Python function of the observation, as a policy that can be scored."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep

from pe_agents.agents import SeededPolicy
from pe_agents.envs import Environment, Masked
from pe_agents.errors import ConfigError, RunError, one_line

Baseline = str | Callable[..., Any]  # A function, or its dotted path.


def resolve(baseline: Baseline) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(baseline) if isinstance(baseline, str) else baseline
    except Exception as error:
        raise ConfigError(f"cannot find the baseline {baseline}: {one_line(error)}") from error


def takes_mask(function: Callable[..., Any]) -> bool:
    """A second parameter does, unless it has a default and a name that says otherwise."""
    parameters = inspect.signature(function).parameters.values()
    second = [x for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD][1:2]
    return any(x.default is x.empty or "mask" in x.name for x in second)


class FunctionPolicy(SeededPolicy):
    """Calls `function(observation)`, or with the action mask too if it takes a second argument."""

    def __init__(self, env: Environment, name: str, function: Callable[..., Any]) -> None:
        super().__init__(env.time_step_spec(), env.action_spec(), seed=0)
        self._label, self._function, self._first = name, function, env.first_action
        self._num_actions = int(env.action_spec().maximum) + 1
        self._takes_mask = takes_mask(function)
        self._faults: list[Exception] = []
        spec = self.time_step_spec.observation
        entries = [x for x in spec if x.endswith("_mask")] if isinstance(spec, Mapping) else []
        if self._takes_mask and entries:  # It would be told that padding can be played.
            raise ConfigError(
                f"the baseline {name} takes an action mask, but this run has none: "
                f"let it read the observation's {entries[0]} instead"
            )

    def require_playable_choices(self) -> None:
        for fault in self._faults:
            raise RunError(f"the baseline {self._label} fails with {one_line(fault)}") from fault

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        leaves = tf.nest.flatten(time_step.observation)
        action = tf.numpy_function(self._choose_all, leaves, tf.int64)
        return PolicyStep(tf.ensure_shape(action, time_step.reward.shape), policy_state)

    def _choose_all(self, *leaves: np.ndarray) -> np.ndarray:
        spec, actions = self.time_step_spec.observation, []
        for row in zip(*leaves, strict=True):
            seen = tf.nest.pack_sequence_as(spec, row)
            mask = np.ones(self._num_actions, bool)
            if isinstance(spec, Masked):
                seen, mask = seen.observation, seen.action_mask.astype(bool)
                if spec.action_mask.name:
                    seen = {**seen, spec.action_mask.name: mask}
            try:
                actions.append(self._choose(seen, mask))
            except Exception as error:  # Raised here, TensorFlow would bury its line.
                self._faults.append(error)
                actions.append(int(mask.argmax()))
        return np.array(actions, np.int64)

    def _choose(self, observation: Any, mask: np.ndarray) -> int:
        chosen = self._function(observation, *[mask] * self._takes_mask)
        if chosen not in np.flatnonzero(mask) + self._first:
            raise ValueError(f"the action {chosen!r} cannot be played")
        return int(chosen) - self._first
