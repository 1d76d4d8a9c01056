"""Proximal policy optimisation (Schulman et al. 2017)."""

import functools
from typing import NamedTuple

import gin
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep, Transition
from tf_agents.typing import types

from pe_agents.agents import actor
from pe_agents.agents.advantages import Critic, Estimates, Estimator, Groups
from pe_agents.agents.algorithm import BACKUP_OUTPUTS, Algorithm, Setup, State, Statistics
from pe_agents.agents.optimization import copy_before_use, fused_step
from pe_agents.agents.rollout_buffer import RolloutBuffer, merge_time, require_whole_rollouts
from pe_agents.annotations import Amount, Count, Share
from pe_agents.errors import ConfigError
from pe_agents.rules.policy_gradients import clipped_surrogate_loss
from pe_agents.runtime import clock, seeds
from pe_agents.runtime.actions import ActionLayout
from pe_agents.runtime.programs import Program

# Standard units suit one step's TD error. The critic's λ-returns are many times larger.
_REWARD_SCALE = 0.05
_ENOUGH_FOR_STATISTICS = 1_024  # Observations of one rollout.
_STATISTICS = ("loss", "entropy", "approximate_kl", "clipped_share", "gradient_norm")


class _Examples(NamedTuple):
    place: tf.Tensor  # Of its observation, in the rollout.
    action: tf.Tensor
    log_probability: tf.Tensor  # Of each choice, when it was made.
    estimates: Estimates


@gin.register("ppo", module="pe_agents", denylist=["setup"])
class PPO(Algorithm):
    """Samples actions for `Schedule.update_every_steps`, and then learns from that rollout.

    The configured network is built twice: as the policy, whose outputs are logits, and as its
    critic. Where an action is several choices, each has a clipped ratio of its own.

    Args:
        epochs: The passes over each rollout, in minibatches of `Schedule.batch_size`.
        gamma: The discount of one step.
        lambda_: GAE's. 0 bootstraps after one step, and 1 only at the rollout's end.
        clip: How far from 1 the ratio of new and old probabilities may gain.
        entropy_weight: The bonus for each choice's entropy. It falls to 0 over the run.
        group_size: Above 1, there is no critic and no discount. So many episodes share each seed,
            and their mean return is the baseline. A rollout should last as long as an episode.
    """

    collect_policy: actor.SamplingPolicy
    unread_settings: list[str]
    is_traceable = True

    def __init__(
        self,
        setup: Setup,
        epochs: Count = 4,
        gamma: Share = 0.99,
        lambda_: Share = 0.95,
        clip: Share = 0.2,
        entropy_weight: Amount = 0.01,
        group_size: Count = 1,
    ) -> None:
        _require_fit(setup, group_size)
        self.setup, self.group_size = setup, group_size
        self._epochs, self._gamma = epochs, gamma
        self._clip, self._entropy_weight = clip, entropy_weight
        self._layout, self._clock = ActionLayout.of(setup.action_spec), clock.current()
        self._rng = seeds.generator(setup.seed, "minibatches")

        units, seen = setup.standardization, setup.time_step_spec.observation
        factory = units.network(setup.network) if units else setup.network
        self.network = actor.option_network(seen, self._layout, factory)
        self._ticks = setup.update_every_steps // setup.num_envs
        self.unread_settings = [f"Exploration.{name}" for name in vars(setup.exploration)]
        self.unread_settings += [
            "Schedule.target_period_steps",
            *BACKUP_OUTPUTS,
        ]
        if group_size > 1:
            self._estimator: Estimator = Groups(group_size, setup.num_envs, self._ticks)
            self.unread_settings += ["ppo.gamma", "ppo.lambda_"]
        else:
            critic = actor.option_network(seen, self._layout, factory)
            self._estimator = Critic(critic, gamma, lambda_, _REWARD_SCALE if units else 1)
        self.statistic_names = (*_STATISTICS, self._estimator.statistic_name)
        self._networks = [self.network, *self._estimator.networks]
        self._weights = [x for network in self._networks for x in network.trainable_weights]
        self._descend = fused_step(setup.optimizer, self._weights)

        time_step, action = setup.time_step_spec, setup.action_spec
        self.collect_policy = actor.SamplingPolicy(time_step, action, self.network, setup.seed)
        info = self.collect_policy.info_spec, self._estimator.note_spec
        spec = Transition(
            time_step, PolicyStep(action, (), info), self._estimator.kept_of(time_step)
        )
        self._rollout = RolloutBuffer(
            spec, setup.num_envs, self._ticks * self._estimator.rollouts_kept
        )

    def observe(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        info = policy_step.info, self._estimator.note(time_step, outcome)
        self._rollout.add(
            time_step, policy_step._replace(info=info), self._estimator.kept_of(outcome)
        )

    def update(self) -> Statistics:
        return self.learn()

    @functools.cached_property
    def learn(self) -> Program:
        """`_learn`, traced on first use, which a run that is only evaluated never makes."""
        return Program(self._learn, jit_compile=self.setup.uses_xla(self.network))

    def _learn(self) -> Statistics:
        """Every epoch, in shuffled minibatches. Gives each statistic's mean over them."""
        examples, size = self._examples(), self.setup.batch_size
        is_used = examples.estimates.is_used
        keys = self._rng.uniform([self._epochs, is_used.shape[0]])
        order = tf.argsort(tf.where(is_used, keys, 2.0), stable=True)
        order = tf.reshape(order, [self._epochs, -1, size])
        used = tf.reduce_sum(tf.cast(is_used, tf.int32))
        per_epoch = (used + size - 1) // size

        def step(index: tf.Tensor, sums: Statistics) -> tuple[tf.Tensor, Statistics]:
            copy_before_use(self.setup.optimizer, self._weights)
            # With a slice, XLA would compile the program anew for each value of `per_epoch`.
            rows = tf.gather_nd(order, tf.stack([index // per_epoch, index % per_epoch]))
            with tf.GradientTape() as tape:
                found = self._losses(tf.nest.map_structure(lambda x: tf.gather(x, rows), examples))
            found["gradient_norm"] = self._descend(found["loss"], tape)
            return index + 1, {name: x + found.get(name, 0) for name, x in sums.items()}

        zeros, count = dict.fromkeys(self.statistic_names, 0.0), self._epochs * per_epoch
        _, sums = tf.while_loop(lambda i, _: i < count, step, (0, zeros), parallel_iterations=1)
        means = {name: x / tf.cast(tf.maximum(count, 1), tf.float32) for name, x in sums.items()}
        means["used_share"] = tf.cast(used / self.setup.update_every_steps, tf.float32)
        return {name: means[name] for name in self.statistic_names}

    def _examples(self) -> _Examples:
        steps, places = self._rollout.transitions(), self._rollout.places()
        if units := self.setup.standardization:
            stride = max(self.setup.update_every_steps // _ENOUGH_FOR_STATISTICS, 1)
            some = self._observations(places[:, -self._ticks :: stride])
            steps = steps._replace(time_step=steps.time_step._replace(observation=some))
            steps = units(steps, self._gamma, self._networks)
        action, _, (log_probability, _) = steps.action_step
        estimates = self._estimator.estimate(steps, self._rollout)
        return merge_time(_Examples(places, action, log_probability, estimates))

    def _observations(self, places: tf.Tensor) -> types.NestedTensor:
        held = self._rollout.unordered().time_step.observation
        return tf.nest.map_structure(lambda x: tf.gather(x, places), held)

    def _losses(self, batch: _Examples) -> dict[str, tf.Tensor]:
        def mean(values: tf.Tensor) -> tf.Tensor:
            """Over choices and examples. One that only fills the last minibatch counts as 0."""
            return tf.reduce_mean(tf.where(batch.estimates.is_used[:, None], values, 0.0))

        seen = self._observations(batch.place)
        options = tf.reshape(batch.action, batch.log_probability.shape)
        choices = actor.distribution(self.network, seen, self._layout, training=True)
        log_ratio = choices.log_probability(options) - batch.log_probability
        ratio = tf.exp(tf.minimum(log_ratio, 20))  # An overflow would make the gradient NaN.
        found = {
            "entropy": mean(choices.entropy()),
            "approximate_kl": mean(ratio - 1 - log_ratio),
            "clipped_share": mean(tf.cast(tf.abs(ratio - 1) > self._clip, tf.float32)),
        }
        loss = mean(clipped_surrogate_loss(ratio, batch.estimates.advantage[:, None], self._clip))
        loss -= self._entropy_weight * (1 - self._clock.share_of_learning()) * found["entropy"]
        others = self._estimator.losses(seen, batch.estimates)
        penalties = [x for network in self._networks for x in network.losses]
        return found | others | {"loss": loss + sum([*others.values(), *penalties])}

    def require_no_fault(self) -> None:
        self._estimator.require_no_fault()

    def policy(
        self, time_step_spec: TimeStep, action_spec: types.BoundedTensorSpec, epsilon: float
    ) -> actor.LikeliestPolicy:
        return actor.LikeliestPolicy(time_step_spec, action_spec, self.network, epsilon)

    def state(self) -> State:
        return {
            "optimizer": self.setup.optimizer,
            "policy_rng": self.collect_policy.rng,
            "minibatch_rng": self._rng,
            "rollout": self._rollout.variables,
            **self._estimator.state(),
        }


def _require_fit(setup: Setup, group_size: int) -> None:
    require_whole_rollouts("ppo", setup)
    if setup.backup is not None:
        raise ConfigError("ppo has no backup: bind Experiment.backup=None")
    if not setup.action_spec.dtype.is_integer:
        raise ConfigError(f"ppo needs actions that are choices, not {setup.action_spec}")
    if setup.num_envs % group_size:
        raise ConfigError(
            f"Experiment.num_envs ({setup.num_envs}) must be a multiple of "
            f"ppo.group_size ({group_size})"
        )
