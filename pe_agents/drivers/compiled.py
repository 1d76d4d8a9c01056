"""The driver for environments written in TensorFlow."""

import numpy as np
import tensorflow as tf
from tf_agents.policies import TFPolicy

from pe_agents.agents.algorithm import Algorithm, State
from pe_agents.drivers.interface import Chunk, Driver
from pe_agents.envs import TensorEnvironment
from pe_agents.runtime import xla
from pe_agents.runtime.programs import Program


class CompiledDriver(Driver):
    """Runs a whole chunk, learning included, as one XLA loop."""

    env: TensorEnvironment
    default_chunk_steps = 2_000

    def __init__(
        self,
        env: TensorEnvironment,
        policy: TFPolicy,
        algorithm: Algorithm | None = None,
        chunk_steps: int | None = None,
    ) -> None:
        super().__init__(env, policy, algorithm, chunk_steps)
        self.totals = tf.Variable(
            tf.zeros([len(self.total_names), env.batch_size], tf.float64), trainable=False
        )
        # The shapes are fixed and the tick count is a tensor, so this compiles only once.
        specs = (tf.TensorSpec([self.max_ticks], tf.int64), tf.TensorSpec([], tf.int64))
        self._playing = Program(self._play, *specs, jit_compile=xla.is_allowed())
        # Evaluations restart often, and drawing their games op by op would be a fifth of them.
        self._resetting = Program(env.reset, jit_compile=False)

    def restart(self, seed: int) -> None:
        super().restart(seed)
        self.env.seed_games(seed)
        self._resetting.run_flat([])
        self.totals.assign(tf.zeros_like(self.totals))

    def advance(self, updates: np.ndarray) -> Chunk:
        ticks = len(updates)
        padded = np.pad(updates, (0, self.max_ticks - ticks))
        results = self._playing.run_flat([padded, ticks])
        self._require_no_fault()
        return self._chunk(*(result.numpy()[:ticks] for result in results))

    def state(self) -> State:
        return {**super().state(), "totals": self.totals}

    def _play(self, updates: tf.Tensor, ticks: tf.Tensor) -> list[tf.Tensor]:
        def tick(index: tf.Tensor, records: list[tf.TensorArray]) -> tuple:
            results = (*self._step(), self._update_in_graph(updates[index]))
            written = [r.write(index, x) for r, x in zip(records, results, strict=True)]
            return index + 1, written

        records = [
            tf.TensorArray(dtype, self.max_ticks, element_shape=shape)
            for dtype, shape in [
                (tf.bool, [self.env.batch_size]),
                (tf.float64, self.totals.shape),
                (tf.float32, [len(self.statistic_names)]),
            ]
        ]
        _, records = tf.while_loop(lambda i, _: i < tf.cast(ticks, tf.int32), tick, (0, records))
        return [record.stack() for record in records]

    def _step(self) -> tuple[tf.Tensor, tf.Tensor]:
        time_step = self.env.current_time_step()
        policy_step = self._act(time_step)
        outcome, _, scores = self.env.advance(policy_step.action)
        if self.algorithm:
            self.algorithm.observe(time_step, policy_step, outcome)
        gains = [*(scores[name] for name in self.env.score_names), tf.ones_like(outcome.reward)]
        totals = self.totals + tf.cast(gains, tf.float64)
        self.totals.assign(tf.where(outcome.is_last(), tf.zeros_like(totals), totals))
        return outcome.is_last(), totals
