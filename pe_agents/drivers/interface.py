"""What the loop and the evaluator need from a driver."""

import abc
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.policies import TFPolicy
from tf_agents.trajectories import PolicyStep, TimeStep

from pe_agents.agents.algorithm import Algorithm, State
from pe_agents.agents.policies import SeededPolicy
from pe_agents.envs import Environment
from pe_agents.errors import ConfigError
from pe_agents.runtime import clock


class Chunk(NamedTuple):
    """What happened in some ticks. A tick is one step of every parallel environment."""

    ended: np.ndarray  # [ticks, envs]: whether the step was its episode's last.
    totals: dict[str, np.ndarray]  # [ticks, envs]: the episode's scores and length so far.
    learning: dict[str, np.ndarray]  # [ticks]: loss and statistics, summed over updates.


class Driver(abc.ABC):
    """Plays `policy` in `env`, for `algorithm` to learn from if there is one."""

    default_chunk_steps: int
    unreported_steps = 0  # Begun in a chunk that has not ended, such as one that failed.

    def __init__(
        self,
        env: Environment,
        policy: TFPolicy,
        algorithm: Algorithm | None,
        chunk_steps: int | None,
    ) -> None:
        self.env = env
        self.policy = policy
        self.algorithm = algorithm
        self.total_names = (*env.score_names, "length")
        self.statistic_names = tuple(algorithm.statistic_names) if algorithm else ()
        self.max_ticks = max((chunk_steps or self.default_chunk_steps) // env.batch_size, 1)
        self.policy_state = [tf.Variable(x, trainable=False) for x in self._new_policy_state()]

    def restart(self, seed: int) -> None:
        """Begins new episodes."""
        for variable, value in zip(self.policy_state, self._new_policy_state(), strict=True):
            variable.assign(value)

    @abc.abstractmethod
    def advance(self, updates: np.ndarray) -> Chunk:
        """Plays up to `max_ticks` ticks, making `updates[t]` updates after tick t.

        After a signal it may return fewer ticks, and while it waits for other processes, none.
        """

    def finish(self) -> None:  # noqa: B027 - most drivers have no one to tell.
        """Called once the run is complete."""

    def state(self) -> State:
        """What a checkpoint holds of it."""
        env = {"env": self.env} if isinstance(self.env, tf.Module) else {}
        return {"policy_state": self.policy_state, **env}

    def _chunk(self, ended: np.ndarray, totals: np.ndarray, learning: np.ndarray) -> Chunk:
        """From `totals [ticks, names, envs]` and `learning [ticks, names]`."""
        return Chunk(
            ended,
            dict(zip(self.total_names, totals.swapaxes(0, 1), strict=True)),
            dict(zip(self.statistic_names, learning.T, strict=True)),
        )

    def _require_no_fault(self) -> None:
        if isinstance(self.policy, SeededPolicy):
            self.policy.require_playable_choices()
        if self.algorithm:
            self.algorithm.require_no_fault()

    def _update(self) -> list[tf.Tensor]:
        """One update's statistics, in the order of their names."""
        assert self.algorithm
        statistics = self.algorithm.update()
        if set(statistics) != set(self.statistic_names):
            raise ConfigError(
                f"{type(self.algorithm).__name__}.update returns {list(statistics)}, "
                f"but its statistic_names are {list(self.statistic_names)}"
            )
        return [statistics[name] for name in self.statistic_names]

    def _update_in_graph(self, count: tf.Tensor) -> tf.Tensor:
        """The sum of each statistic over `count` updates."""
        sums = tf.zeros([len(self.statistic_names)])
        if self.algorithm is None:
            return sums

        def updates() -> tf.Tensor:
            return tf.while_loop(
                lambda left, _: left > 0,
                lambda left, sums: (left - 1, sums + tf.stack(self._update())),
                (count, sums),
            )[1]

        if self.algorithm.replay is not None:
            return updates()
        # XLA would move the reading of a rollout out of the loop, and so into every tick.
        return tf.cond(count > 0, updates, lambda: sums)

    def _update_eagerly(self, count: int) -> list[float]:
        """Likewise."""
        # Reading a result waits for the device, so all updates are started first.
        results = [self._update() for _ in range(count)]
        return [sum(float(x[i]) for x in results) for i in range(len(self.statistic_names))]

    def _new_policy_state(self) -> list[tf.Tensor]:
        return tf.nest.flatten(self.policy.get_initial_state(self.env.batch_size))

    def _act(self, time_step: TimeStep) -> PolicyStep:
        state = [variable.read_value() for variable in self.policy_state]
        step = self.policy.action(
            time_step, tf.nest.pack_sequence_as(self.policy.policy_state_spec, state)
        )
        for variable, value in zip(self.policy_state, tf.nest.flatten(step.state), strict=True):
            variable.assign(value)
        if self.algorithm:
            clock.advance(self.env.batch_size)
        return step._replace(state=())
