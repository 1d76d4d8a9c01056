"""The hosted driver for an algorithm that can be traced: one XLA call a tick."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep

from pe_agents.agents import Algorithm
from pe_agents.drivers.host_program import HostProgram
from pe_agents.drivers.hosted import HostedDriver
from pe_agents.envs import Environment
from pe_agents.runtime import signals


class FusedDriver(HostedDriver):
    """Between two steps of the environments, it stores, samples, learns and acts at once."""

    algorithm: Algorithm

    def __init__(self, env: Environment, algorithm: Algorithm, chunk_steps: int | None) -> None:
        policy = algorithm.collect_policy
        super().__init__(env, policy, algorithm, chunk_steps, jit_compile=True)
        time_step, policy_step = self._time_step_spec, self._policy_step_spec
        orders = tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.bool)
        self._learning_and_acting = HostProgram(
            self._learn_and_act,
            (time_step, policy_step, time_step, time_step, *orders),
            (policy_step, tf.TensorSpec([len(self.statistic_names)])),
            jit_compile=True,
        )

    def _ticks(self, updates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, Any]]:
        policy_step = self._acting(self._time_step)
        for tick, count in enumerate(updates, start=1):
            time_step = self._time_step
            outcome, ended, totals = self._step(policy_step[0])
            # A checkpoint may follow the chunk, and must not count an action that is never played.
            goes_on = np.bool_(tick < len(updates) and not signals.is_pending())
            *policy_step, sums = self._learning_and_acting(
                time_step, policy_step, outcome, self._time_step, count, goes_on
            )
            yield ended, totals, sums
            if not goes_on:
                return

    def _learn_and_act(
        self,
        time_step: TimeStep,
        policy_step: PolicyStep,
        outcome: TimeStep,
        next_time_step: TimeStep,
        updates: tf.Tensor,
        acts: tf.Tensor,
    ) -> tuple[PolicyStep, tf.Tensor]:
        self.algorithm.observe(time_step, policy_step, outcome)
        sums = self._update_in_graph(updates)
        return tf.cond(acts, lambda: self._traced_act(next_time_step), lambda: policy_step), sums
