"""The driver for environments that run on the host, outside TensorFlow."""

import numpy as np
import tensorflow as tf
from tf_agents.policies import TFPolicy
from tf_agents.trajectories import PolicyStep, StepType

from pe_agents.agents import Algorithm
from pe_agents.drivers.interface import Chunk, Driver
from pe_agents.envs import Environment, Step
from pe_agents.errors import EnvironmentFault, one_line


class HostedDriver(Driver):
    """Steps environments that live outside TensorFlow, with batched inference between."""

    default_chunk_steps = 32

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
        time_step_spec = tf.nest.map_structure(
            lambda spec: tf.TensorSpec([env.batch_size, *spec.shape], spec.dtype),
            env.time_step_spec(),
        )
        function = tf.function(self._act, autograph=False, jit_compile=jit_compile)
        self._traced_act = function.get_concrete_function(time_step_spec)

    def restart(self, seed: int) -> None:
        super().restart(seed)
        self._time_step = self.env.restart(seed)
        self._totals = np.zeros([len(self.total_names), self.env.batch_size])

    def advance(self, updates: np.ndarray) -> Chunk:
        try:
            ended, totals, learning = zip(*map(self._tick, updates), strict=True)
        finally:  # The environment may have failed on such an action.
            self._require_playable_choices()
        self.unreported_steps = 0
        return Chunk(
            np.stack(ended),
            dict(zip(self.total_names, np.stack(totals, axis=1), strict=True)),
            dict(zip(self.statistic_names, np.transpose(learning), strict=True)),
        )

    def _tick(self, updates: int) -> tuple[np.ndarray, np.ndarray, list[float]]:
        time_step = self._time_step
        self.unreported_steps += self.env.batch_size
        action, _, info = self._traced_act(tf.nest.map_structure(tf.constant, time_step))
        policy_step = tf.nest.map_structure(np.asarray, PolicyStep(action, (), info))
        # Learning while the environments work needs something to learn from already.
        overlaps = self._has_observed and self.env.start_advance(policy_step.action)
        learning = self._update_eagerly(updates if overlaps else 0)
        outcome, self._time_step, scores = checked_step(self.env, policy_step.action)
        if self.algorithm:
            self.algorithm.observe(time_step, policy_step, outcome)
            self._has_observed = True
        if not overlaps:
            learning = self._update_eagerly(updates)

        gains = [*(scores[name] for name in self.env.score_names), np.ones_like(outcome.reward)]
        ended, totals = outcome.step_type == StepType.LAST, self._totals + gains
        self._totals = np.where(ended, 0, totals)
        return ended, totals, learning


def checked_step(env: Environment, action: np.ndarray) -> Step:
    """For any environment. Gymnasium's has a gate of its own, which knows more."""
    try:
        step = env.advance(action)
    except EnvironmentFault:
        raise
    except (Exception, SystemExit) as error:
        raise EnvironmentFault(f"{env.name} fails with {one_line(error)}") from error
    for leaf in tf.nest.flatten([step.outcome.observation, step.time_step.observation]):
        if leaf.dtype == np.float32 and not np.isfinite(leaf).all():
            raise EnvironmentFault(f"{env.name} gives a NaN or infinite observation")
    return step
