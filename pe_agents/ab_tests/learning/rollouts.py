"""Learning to split traffic, by gradients through the imagined rest of a test."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

import gin
import numpy as np
import tensorflow as tf
from tf_agents.agents import data_converter, tf_agent
from tf_agents.typing import types

from networks import keras
from networks.sets.splitting import Standing, noise_variance
from pe_agents.ab_tests.learning.policy import SplitPolicy, network_input
from pe_agents.agents import optimization
from pe_agents.annotations import Range, checked
from pe_agents.errors import ConfigError
from pe_agents.runtime import seeds


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Rollouts:
    """Plays a test out from its beliefs, in a way that can be differentiated.

    A posterior mean is a martingale, whose next step has a variance that grows smoothly
    with the arm's trials. So a rollout draws these steps in place of successes, and scores
    each batch by the posterior means, which is far less noisy than by drawn rates.

    Attributes:
        steps: The most batches in a rollout. In a longer test, the later ones grow to fit.
        widths: Sampled tests are sorted by their number of arms and dealt into equal groups,
            one for each width, which keeps that many arms. Padding would waste the work.
    """

    steps: Annotated[int, Range(2)] = 10
    widths: Sequence[Annotated[int, Range(2)]] = (50,)

    def loss(self, model: keras.Model, arms: tf.Tensor, rng: tf.random.Generator) -> tf.Tensor:
        """Minus the mean gain from `arms [tests, arms, 4]`, the input of `model`."""
        sizes = tf.reduce_sum(tf.cast(arms[..., 0] >= 0, tf.float32), axis=1)
        if arms.shape[0] % len(self.widths):
            raise ConfigError("Schedule.batch_size must be a multiple of the number of widths")
        groups = tf.split(tf.gather(arms, tf.argsort(sizes, stable=True)), len(self.widths))
        gains = []
        for width in sorted(set(self.widths)):
            own = [g for g, w in zip(groups, sorted(self.widths), strict=True) if w == width]
            gains.append(self.gain(model, tf.concat(own, axis=0)[:, :width], rng))
        return -tf.reduce_mean(tf.concat(gains, axis=0))

    def gain(self, model: keras.Model, arms: tf.Tensor, rng: tf.random.Generator) -> tf.Tensor:
        """`[tests]`: the rate earned beyond that of today's leader, in posterior deviations."""
        in_play = arms[..., 0] >= 0
        start = Standing(arms, in_play)
        mean, pseudo_count, lead = (
            x[..., 0] for x in (start.mean, start.pseudo_count, start.best_mean)
        )

        def play(before: tuple[tf.Tensor, ...], turn: tuple[tf.Tensor, ...]) -> tuple:
            (mean, pseudo_count, gain), (remaining, batch, noise) = before, turn
            # Once the budget is spent, the batch is empty and the shares earn nothing.
            sizes = [tf.maximum(x, 1) + tf.zeros_like(mean) for x in (remaining, batch)]
            rows = tf.where(
                in_play[..., None], tf.stack([mean, pseudo_count, *sizes], axis=-1), -1.0
            )
            shares = tf.nn.softmax(model(rows)[:, 0])
            trials = batch * shares
            step = _martingale_step(mean, pseudo_count, trials, noise)
            # This has mean zero, and cancels the noise that no choice acts on.
            control_variate = (remaining - batch) * tf.stop_gradient(shares) * step
            return (
                mean + step,
                pseudo_count + trials,
                gain + trials * (mean - lead) - control_variate,
            )

        budget, first_batch = start.remaining[:, 0], start.batch[:, 0]
        turns = (*self.schedule(budget, first_batch), rng.normal([self.steps, *mean.shape]))
        *_, gains = tf.scan(play, turns, (mean, pseudo_count, tf.zeros_like(mean)))
        return tf.reduce_sum(gains[-1] / budget, axis=1) / start.usual_deviation[:, 0, 0]

    def schedule(self, budget: tf.Tensor, first: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The budget that remains before each batch, and its size: `[steps, tests, 1]`."""
        growth = np.arange(self.steps, dtype=np.float32)[:, None, None] ** 2
        sizes = first + tf.maximum(budget - self.steps * first, 0) * growth / growth.sum()
        remaining = tf.maximum(budget - tf.cumsum(sizes, exclusive=True), 0)
        return remaining, tf.minimum(sizes, remaining)


def _martingale_step(
    mean: tf.Tensor, pseudo_count: tf.Tensor, trials: tf.Tensor, noise: tf.Tensor
) -> tf.Tensor:
    """A change with mean zero and the beta-binomial's variance. Log-normal, so as to skew."""
    variance = noise_variance(mean) * trials / (pseudo_count * (pseudo_count + trials))
    log_variance = tf.math.log1p(variance / mean**2) + 1e-14  # The root's slope at 0 is infinite.
    return mean * tf.math.expm1(tf.sqrt(log_variance) * noise - log_variance / 2)


class RolloutAgent(tf_agent.TFAgent):
    """Improves a `SplitPolicy` by rollouts from the states that it has met in play."""

    def __init__(
        self,
        policy: SplitPolicy,
        optimizer: keras.optimizers.Optimizer,
        rollouts: Rollouts,
        seed: int = 0,
    ) -> None:
        tf.Module.__init__(self, name="rollout_agent")
        self.optimizer = optimizer
        self.rng = seeds.generator(seed, "rollouts")
        self._model = policy.network
        self._rollouts = rollouts
        super().__init__(
            policy.time_step_spec,
            policy.action_spec,
            policy=policy,
            collect_policy=policy,
            train_sequence_length=2,
            train_step_counter=optimization.update_counter(),
        )
        self._as_transition = data_converter.AsNStepTransition(self.data_context, gamma=1, n=1)
        optimization.build(optimizer, self._model.trainable_weights)

    def _train(
        self, experience: types.NestedTensor, weights: tf.Tensor | None
    ) -> tf_agent.LossInfo:
        arms = network_input(self._as_transition(experience).time_step.observation)
        with tf.GradientTape() as tape:
            loss = self._rollouts.loss(self._model, arms, self.rng)
        self.optimizer.minimize(loss, self._model.trainable_weights, tape)
        self.train_step_counter.assign_add(1)
        return tf_agent.LossInfo(loss, ())
