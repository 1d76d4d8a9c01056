"""The two drivers. A driver only advances: it acts, stores, and learns when told to."""

import abc
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.policies import TFPolicy
from tf_agents.trajectories import PolicyStep, StepType, TimeStep

from pe_agents.envs import Environment, Step, TensorEnvironment
from pe_agents.errors import EnvironmentFault, one_line
from pe_agents.training.learner import Learner


class Chunk(NamedTuple):
    """What happened in some ticks. A tick is one step of every parallel environment."""

    ended: np.ndarray  # [ticks, envs]: whether the step was its episode's last.
    totals: dict[str, np.ndarray]  # [ticks, envs]: the episode's scores and length so far.
    learning: dict[str, np.ndarray]  # [ticks]: loss and statistics, summed over updates.


class Driver(tf.Module, abc.ABC):
    """Plays `policy` in `env`. Its variables hold all of its state that can be saved."""

    default_chunk_steps: int

    def __init__(
        self,
        env: Environment,
        policy: TFPolicy,
        learner: Learner | None,
        chunk_steps: int | None,
    ) -> None:
        super().__init__()
        self.env = env
        self.policy = policy
        self.learner = learner
        self.total_names = (*env.score_names, "length")
        self.statistic_names = learner.statistic_names if learner else ()
        self.max_ticks = max((chunk_steps or self.default_chunk_steps) // env.batch_size, 1)
        self.policy_state = [tf.Variable(x, trainable=False) for x in self._new_policy_state()]

    def restart(self, seed: int) -> None:
        """Begins new episodes."""
        for variable, value in zip(self.policy_state, self._new_policy_state(), strict=True):
            variable.assign(value)

    @abc.abstractmethod
    def advance(self, updates: np.ndarray) -> Chunk:
        """Plays up to `max_ticks` ticks, making `updates[t]` updates after tick t.

        A driver that waits for other processes may return fewer ticks, or none.
        """

    def finish(self) -> None:
        """Called once the run is complete."""

    def _new_policy_state(self) -> list[tf.Tensor]:
        return tf.nest.flatten(self.policy.get_initial_state(self.env.batch_size))

    def _act(self, time_step: TimeStep) -> PolicyStep:
        state = [variable.read_value() for variable in self.policy_state]
        step = self.policy.action(
            time_step, tf.nest.pack_sequence_as(self.policy.policy_state_spec, state)
        )
        for variable, value in zip(self.policy_state, tf.nest.flatten(step.state), strict=True):
            variable.assign(value)
        return step._replace(state=())


class CompiledDriver(Driver):
    """Runs a whole chunk, learning included, as one XLA loop."""

    default_chunk_steps = 2_000

    def __init__(
        self,
        env: TensorEnvironment,
        policy: TFPolicy,
        learner: Learner | None = None,
        chunk_steps: int | None = None,
    ) -> None:
        super().__init__(env, policy, learner, chunk_steps)
        self.totals = tf.Variable(
            tf.zeros([len(self.total_names), env.batch_size], tf.float64), trainable=False
        )
        # The shapes are fixed and the tick count is a tensor, so this compiles only once.
        self._traced_play = tf.function(
            self._play, autograph=False, jit_compile=True
        ).get_concrete_function(
            tf.TensorSpec([self.max_ticks], tf.int64), tf.TensorSpec([], tf.int64)
        )

    def restart(self, seed: int) -> None:
        super().restart(seed)
        self.env.restart(seed)
        self.totals.assign(tf.zeros_like(self.totals))

    def advance(self, updates: np.ndarray) -> Chunk:
        ticks = len(updates)
        padded = np.pad(updates, (0, self.max_ticks - ticks))
        results = self._traced_play(tf.constant(padded, tf.int64), tf.constant(ticks, tf.int64))
        ended, totals, learning = (result.numpy()[:ticks] for result in results)
        return Chunk(
            ended,
            dict(zip(self.total_names, totals.swapaxes(0, 1), strict=True)),
            dict(zip(self.statistic_names, learning.T[1:], strict=True)),
        )

    def _play(self, updates: tf.Tensor, ticks: tf.Tensor) -> list[tf.Tensor]:
        def tick(index: tf.Tensor, records: list[tf.TensorArray]) -> tuple:
            results = (*self._step(), self._learn(updates[index]))
            written = [r.write(index, x) for r, x in zip(records, results, strict=True)]
            return index + 1, written

        records = [
            tf.TensorArray(dtype, self.max_ticks, element_shape=shape)
            for dtype, shape in [
                (tf.bool, [self.env.batch_size]),
                (tf.float64, self.totals.shape),
                (tf.float32, [1 + len(self.statistic_names)]),
            ]
        ]
        _, records = tf.while_loop(lambda i, _: i < tf.cast(ticks, tf.int32), tick, (0, records))
        return [record.stack() for record in records]

    def _step(self) -> tuple[tf.Tensor, tf.Tensor]:
        time_step = self.env.current_time_step()  # type: ignore[attr-defined]
        policy_step = self._act(time_step)
        outcome, _, scores = self.env.advance(policy_step.action)
        if self.learner:
            self.learner.replay.add(time_step, policy_step, outcome)
        gains = [*(scores[name] for name in self.env.score_names), tf.ones_like(outcome.reward)]
        totals = self.totals + tf.cast(gains, tf.float64)
        self.totals.assign(tf.where(outcome.is_last(), tf.zeros_like(totals), totals))
        return outcome.is_last(), totals

    def _learn(self, updates: tf.Tensor) -> tf.Tensor:
        """The number of updates made, followed by the sum of each statistic."""
        sums = tf.zeros([1 + len(self.statistic_names)])
        if (learner := self.learner) is None:
            return sums

        def update(sums: tf.Tensor) -> list[tf.Tensor]:
            _copy_before_use(learner.optimizer.variables)
            statistics = learner.update()
            return [sums + tf.stack([1.0, *(statistics[name] for name in self.statistic_names)])]

        return tf.while_loop(lambda sums: sums[0] < tf.cast(updates, tf.float32), update, [sums])[0]


def _copy_before_use(variables: list[tf.Variable]) -> None:
    """Changes no value. Within a loop, XLA on a CPU vectorises no update made in place.

    A gather is a copy that XLA does not optimise away.
    """
    for variable in variables:
        if variable.shape.rank > 1:
            variable.assign(tf.gather(variable.read_value(), np.arange(variable.shape[0])))


class HostedDriver(Driver):
    """Steps environments that live outside TensorFlow, with batched inference between."""

    default_chunk_steps = 32

    def __init__(
        self,
        env: Environment,
        policy: TFPolicy,
        learner: Learner | None = None,
        chunk_steps: int | None = None,
        jit_compile: bool = False,
        store: Callable[[TimeStep, PolicyStep, TimeStep], None] | None = None,
    ) -> None:
        """`store` takes each step. By default, the learner's replay does."""
        super().__init__(env, policy, learner, chunk_steps)
        self._store = store or (learner.replay.add if learner else None)
        self._has_stored = False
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
        ended, totals, learning = zip(*map(self._tick, updates), strict=True)
        return Chunk(
            np.stack(ended),
            dict(zip(self.total_names, np.stack(totals, axis=1), strict=True)),
            dict(zip(self.statistic_names, np.transpose(learning), strict=True)),
        )

    def _tick(self, updates: int) -> tuple[np.ndarray, np.ndarray, list[float]]:
        time_step = self._time_step
        action, _, info = self._traced_act(tf.nest.map_structure(tf.constant, time_step))
        policy_step = tf.nest.map_structure(np.asarray, PolicyStep(action, (), info))
        # Learning while the environments work needs something in the replay already.
        overlaps = self._has_stored and self.env.start_advance(policy_step.action)
        learning = self._learn(updates if overlaps else 0)
        outcome, self._time_step, scores = checked_step(self.env, policy_step.action)
        if self._store:
            self._store(time_step, policy_step, outcome)
            self._has_stored = True
        if not overlaps:
            learning = self._learn(updates)

        gains = [*(scores[name] for name in self.env.score_names), np.ones_like(outcome.reward)]
        ended, totals = outcome.step_type == StepType.LAST, self._totals + gains
        self._totals = np.where(ended, 0, totals)
        return ended, totals, learning

    def _learn(self, updates: int) -> list[float]:
        return self.learner.update_eagerly(updates) if self.learner else []


def checked_step(env: Environment, action: np.ndarray) -> Step:
    """Names the environment, and its line, when it fails."""
    try:
        step = env.advance(action)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}:{frame.lineno}"
        raise EnvironmentFault(f"{env.name} fails in {where} with {one_line(error)}") from error
    for leaf in tf.nest.flatten([step.outcome.observation, step.time_step.observation]):
        if leaf.dtype == np.float32 and not np.isfinite(leaf).all():
            raise EnvironmentFault(f"{env.name} gives a NaN or infinite observation")
    return step


def make_driver(
    env: Environment,
    policy: TFPolicy,
    learner: Learner | None = None,
    chunk_steps: int | None = None,
    jit_compile: bool = False,
) -> Driver:
    if isinstance(env, TensorEnvironment):
        return CompiledDriver(env, policy, learner, chunk_steps)
    return HostedDriver(env, policy, learner, chunk_steps, jit_compile)
