"""The driver for environments that run on the host, outside TensorFlow."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.policies import TFPolicy
from tf_agents.trajectories import PolicyStep, StepType, TimeStep

from pe_agents.agents import Algorithm
from pe_agents.drivers.host_program import HostProgram
from pe_agents.drivers.interface import Chunk, Driver
from pe_agents.envs import Environment, Step
from pe_agents.errors import EnvironmentFault, one_line
from pe_agents.runtime import signals
from pe_agents.runtime.observations import is_finite
from pe_agents.runtime.programs import batched, packer


class HostedDriver(Driver):
    """Steps environments that live outside TensorFlow, with batched inference between."""

    default_chunk_steps = 256

    def __init__(
        self,
        env: Environment,
        policy: TFPolicy,
        algorithm: Algorithm | None = None,
        chunk_steps: int | None = None,
        jit_compile: bool = False,
    ) -> None:
        super().__init__(env, policy, algorithm, chunk_steps)
        self._has_observed = False
        if algorithm is None:
            self.total_names = tuple(dict.fromkeys([*self.total_names, "truncated"]))
        self._time_step_spec = batched(env.time_step_spec(), env.batch_size)
        self._policy_step_spec = batched(
            PolicyStep(policy.action_spec, (), policy.info_spec), env.batch_size
        )
        self._pack_info = packer(self._policy_step_spec.info)
        # Traced once, for any number of programs.
        self._traced_act = tf.function(self._act, autograph=False)
        self._acting = HostProgram(
            self._traced_act, (self._time_step_spec,), self._policy_step_spec, jit_compile
        )

    def restart(self, seed: int) -> None:
        super().restart(seed)
        self._time_step = self.env.restart(seed)
        self._totals = np.zeros([len(self.total_names), self.env.batch_size])

    def advance(self, updates: np.ndarray) -> Chunk:
        try:
            columns = zip(*self._ticks(updates), strict=True)
        finally:  # The environment may have failed on such an action.
            self._require_no_fault()
        self.unreported_steps = 0
        return self._chunk(*map(np.array, columns))

    def _ticks(self, updates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, Any]]:
        """Each tick's ends of episodes, their totals, and each statistic's sum over its updates."""
        for count in updates:
            time_step = self._time_step
            action, *info = self._acting(time_step)
            # Learning while the environments work needs something to learn from already.
            overlaps = self._has_observed and self.env.start_advance(action)
            sums = self._update_eagerly(count if overlaps else 0)
            outcome, ended, totals = self._step(action)
            if self.algorithm:
                policy_step = PolicyStep(action, (), self._pack_info(iter(info)))
                self.algorithm.observe(time_step, policy_step, outcome)
                self._has_observed = True
            yield ended, totals, sums if overlaps else self._update_eagerly(count)
            if signals.is_pending():
                return

    def _step(self, action: np.ndarray) -> tuple[TimeStep, np.ndarray, np.ndarray]:
        self.unreported_steps += self.env.batch_size
        outcome, self._time_step, _ = step = checked_step(self.env, action)
        gains, ended = gains_of(self.env, step), np.equal(outcome.step_type, StepType.LAST)
        totals = self._totals + [gains[name] for name in self.total_names]
        self._totals = np.where(ended, 0, totals)
        return outcome, ended, totals


def gains_of(env: Environment, step: Step) -> dict[str, np.ndarray]:
    """What a step adds to each episode's totals. One that a time limit has cut is "truncated"."""
    is_cut = np.equal(step.outcome.step_type, StepType.LAST) & np.greater(step.outcome.discount, 0)
    scores = {name: step.scores[name] for name in env.score_names}
    return scores | {"length": np.ones(env.batch_size), "truncated": is_cut} | scores


def checked_step(env: Environment, action: np.ndarray) -> Step:
    """For any environment. Gymnasium's has checks of its own, which know more."""
    try:
        step = env.advance(action)
    except EnvironmentFault:
        raise
    except (Exception, SystemExit) as error:
        raise EnvironmentFault(f"{env.name} fails with {one_line(error)}") from error
    for leaf in tf.nest.flatten([step.outcome.observation, step.time_step.observation]):
        if leaf.dtype == np.float32 and not is_finite(leaf):
            raise EnvironmentFault(f"{env.name} gives a NaN or infinite observation")
    return step
