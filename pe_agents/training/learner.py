"""One update: a batch from the replay, and a step of the agent on it."""

import keras
import tensorflow as tf
from tf_agents.agents import TFAgent
from tf_agents.trajectories import Transition

from pe_agents.replay import Replay


class Learner:
    """An agent, its optimiser, and the replay that it learns from.

    With `prefetch`, the next batch is sampled, and sent on its way to the current device,
    while that is still busy with this one. Only a driver that runs eagerly can use it.
    """

    def __init__(
        self,
        agent: TFAgent,
        optimizer: keras.optimizers.Optimizer,
        replay: Replay,
        jit_compile: bool,
        prefetch: bool = False,
    ) -> None:
        self.agent = agent
        self.optimizer = optimizer
        self.replay = replay
        self._prefetch = prefetch
        self._next_batch: Transition | None = None
        batch_spec = replay.layout.transition_spec(replay.layout.batch_size)
        function = tf.function(self._train, autograph=False, jit_compile=jit_compile)
        self.train = function.get_concrete_function(batch_spec)
        self.statistic_names = tuple(self.train.structured_outputs)

    def update(self) -> dict[str, tf.Tensor]:
        statistics = self.train(self._next_batch or self.replay.sample())
        if self._prefetch:  # No thread: a GPU's call returns before its work is done.
            self._next_batch = tf.nest.map_structure(tf.identity, self.replay.sample())
        return statistics

    def update_eagerly(self, count: int) -> list[float]:
        """The sum of each statistic over `count` updates."""
        try:
            # Reading a result waits for the device, so all updates are started first.
            results = [self.update() for _ in range(count)]
            return [sum(float(x[name]) for x in results) for name in self.statistic_names]
        except tf.errors.InvalidArgumentError as error:
            if "inf or nan" not in error.message:  # DqnAgent's own check, which XLA drops.
                raise
            return [float("nan")] * len(self.statistic_names)

    def _train(self, batch: Transition) -> dict[str, tf.Tensor]:
        loss, extra = self.agent.train(batch)
        return {"loss": loss, **(extra if isinstance(extra, dict) else {})}
