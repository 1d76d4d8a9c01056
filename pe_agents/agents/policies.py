"""Policies whose randomness a seed fixes and a checkpoint holds."""

import abc
import dataclasses
from typing import Any

import gin
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.policies import tf_policy
from tf_agents.trajectories import PolicyStep, TimeStep
from tf_agents.typing import types

from networks import keras
from pe_agents.agents.q_network import QNetwork
from pe_agents.annotations import Count, Share, checked
from pe_agents.envs import Masked
from pe_agents.errors import ConfigError, RunError
from pe_agents.rules import Rule, vote_actions
from pe_agents.rules.selection import is_chosen, is_highest, value_of
from pe_agents.runs.folder import MASKED_SIGNATURE
from pe_agents.runtime import clock, seeds

Signatures = dict[str, tf.types.experimental.ConcreteFunction]


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Exploration:
    """A linear ε schedule, and the bootstrap's masks.

    Attributes:
        decay_share: The share of the run in which ε goes from its initial value to its final one.
        decay_steps: That time in environment steps instead, whatever the run's length.
        mask_probability: The chance that a head learns from a transition that another has played.
        max_repeats: Above 1, a DQN that explores keeps to its random action for up to this many
            steps: for at least n of them with chance 1/n (εz-greedy; Dabney et al. 2021).
    """

    initial_epsilon: Share = 1.0
    final_epsilon: Share = 0.01
    decay_steps: Count | None = None
    mask_probability: Share = 0.5
    max_repeats: Count = 1
    decay_share: Share = 0.1

    def epsilon(self, env_steps: tf.Tensor) -> tf.Tensor:
        left = clock.share_left(env_steps, self.decay_steps, self.decay_share)
        return self.final_epsilon + left * (self.initial_epsilon - self.final_epsilon)


class SeededPolicy(tf_policy.TFPolicy):
    """A policy that draws from its own generator, and so ignores `action`'s `seed`."""

    def __init__(
        self, time_step_spec: TimeStep, action_spec: types.TensorSpec, seed: int, **kwargs: Any
    ) -> None:
        super().__init__(time_step_spec, action_spec, clip=False, **kwargs)
        self.rng = seeds.generator(seed, "policy")
        self._mistakes: dict[str, tf.Variable] = {}

    def reseed(self, seed: int) -> None:
        seeds.reseed(self.rng, seed, "policy")

    def schedules(self) -> dict[str, float]:
        """The present value of whatever changes with time."""
        return {}

    def step_counters(self) -> list[tf.Variable]:
        """What counts environment steps, and so must count those of remote actors."""
        return []

    def watch(self, rule: Rule, q_values: tf.Tensor, actions: tf.Tensor) -> None:
        """Counts the masked actions that a user's rule has picked: XLA would drop an assertion."""
        if getattr(rule, "__module__", "").startswith("pe_agents."):
            return
        name = getattr(rule, "__name__", type(rule).__name__)
        if name not in self._mistakes:
            with tf.init_scope():
                self._mistakes[name] = tf.Variable(0, dtype=tf.int64, trainable=False)
        is_masked = value_of(q_values, actions) == float("-inf")
        has_choice = tf.reduce_max(q_values, axis=-1) > float("-inf")
        self._mistakes[name].assign_add(tf.math.count_nonzero(is_masked & has_choice))

    def require_playable_choices(self) -> None:
        for name, count in self._mistakes.items():
            if count.numpy():
                raise RunError(f"the rule {name} has picked a masked action, whose Q-value is -inf")

    def _explore(self, q_values: tf.Tensor, usual: tf.Tensor, epsilon: types.Float) -> tf.Tensor:
        """One of the `usual [batch, actions]` actions or, with chance ε, any playable one."""
        explores = self.rng.uniform(tf.shape(usual[:, :1])) < epsilon
        candidates = tf.where(explores, q_values[:, 0] > float("-inf"), usual)
        noise = tf.where(candidates, self.rng.uniform(tf.shape(candidates)), -1)
        return tf.argmax(noise, -1, self.action_spec.dtype)


class ExportablePolicy(SeededPolicy):
    """A policy that can be scored, and saved as a SavedModel."""

    def only_action(self) -> int | list | None:
        """The one that it has chosen in every state since `reseed`, though it had others."""
        return None

    @abc.abstractmethod
    def signatures(self, first_action: Any) -> Signatures:
        """What an export serves. The environment calls its action 0 `first_action`."""


class ExploringPolicy(SeededPolicy):
    """A policy whose ε follows its count of steps, to which `_action` must add."""

    _can_repeat = False

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: types.TensorSpec,
        exploration: Exploration,
        seed: int,
        **kwargs: Any,
    ) -> None:
        if exploration.max_repeats > 1 and not self._can_repeat:
            raise ConfigError("Exploration.max_repeats is for ensemble_dqn and stock_dqn only")
        super().__init__(time_step_spec, action_spec, seed, **kwargs)
        self._exploration = exploration
        self.env_steps = tf.Variable(0, dtype=tf.int64, trainable=False, name="env_steps")

    def epsilon(self) -> tf.Tensor:
        return self._exploration.epsilon(self.env_steps)

    def schedules(self) -> dict[str, float]:
        return {"epsilon": float(self.epsilon())}

    def step_counters(self) -> list[tf.Variable]:
        return [self.env_steps]

    def named_state(self) -> dict[str, Any]:
        """Its part of an algorithm's `state`."""
        return {"env_steps": self.env_steps, "policy_rng": self.rng}


class NetworkPolicy(ExportablePolicy):
    """Plays by one Keras model, and is exported for whatever shapes that takes."""

    def __init__(
        self, time_step_spec: TimeStep, action_spec: types.TensorSpec, model: keras.Model, seed: int
    ) -> None:
        super().__init__(time_step_spec, action_spec, seed)
        self._model = model
        # The highest action chosen, and minus the lowest.
        self._no_extremes = np.full([2, *action_spec.shape], tf.int64.min)
        self._extremes = tf.Variable(self._no_extremes, trainable=False)

    def reseed(self, seed: int) -> None:
        super().reseed(seed)
        self._extremes.assign(self._no_extremes)

    def only_action(self) -> int | list | None:
        highest, minus_lowest = self._extremes.numpy()
        is_alone = highest.min() >= 0 and np.array_equal(highest, -minus_lowest)
        return highest.tolist() if is_alone and np.any(self.action_spec.maximum) else None

    def signatures(self, first_action: int | np.ndarray) -> Signatures:
        """For whatever shapes the Keras model takes. Under masks, each signature needs one."""
        inputs = self._model.input
        seen, mask = inputs if isinstance(inputs, Masked) else (inputs, None)
        is_dict = isinstance(seen, dict)

        def signature(masks: dict[str, tf.TensorSpec]) -> Any:
            @tf.function(autograph=False)
            def serve(**named: tf.Tensor) -> dict[str, tf.Tensor]:
                playable = [tf.cast(named.pop(name), inputs.action_mask.dtype) for name in masks]
                observation = named if is_dict else named["observation"]
                outputs = self._outputs(Masked(observation, *playable) if masks else observation)
                return outputs | {"action": outputs["action"] + first_action}

            named = {**(seen if is_dict else {"observation": seen}), **masks}
            return serve.get_concrete_function(
                **{name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in named.items()}
            )

        if mask is None:
            return {"serving_default": signature({})}
        plain = signature({"action_mask": tf.TensorSpec(mask.shape, tf.bool)})
        own_entry = self.time_step_spec.observation.action_mask.name
        main = signature({own_entry: mask}) if own_entry else plain
        return {"serving_default": main, MASKED_SIGNATURE: plain}

    @abc.abstractmethod
    def _outputs(self, observation: types.NestedTensor) -> dict[str, tf.Tensor]:
        """The "action", free of any randomness, and the values behind it."""

    def _note(self, action: tf.Tensor) -> None:
        """For `only_action`."""
        extremes = tf.reduce_max(tf.cast(tf.stack([action, -action]), tf.int64), axis=1)
        self._extremes.assign(tf.maximum(self._extremes, extremes))

    def _distribution(self, time_step: TimeStep, policy_state: Any) -> PolicyStep:
        """Without ε. TF-Agents' `GreedyPolicy` and its triggers ask for it."""
        action = self._outputs(time_step.observation)["action"]
        return PolicyStep(tfp.distributions.Deterministic(action), policy_state)


class EvaluationPolicy(NetworkPolicy):
    """Plays the action that `rule` gives the first head; by default, the heads' vote."""

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: types.TensorSpec,
        q_network: QNetwork,
        rule: Rule = vote_actions,
        epsilon: float = 0.0,
        seed: int = 0,
    ) -> None:
        super().__init__(time_step_spec, action_spec, q_network.model, seed)
        self.q_network = q_network
        self.rule = rule
        self._epsilon = epsilon

    def decide(self, observation: types.NestedTensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The action's number `[batch]`, free of any randomness, and the Q-values behind it."""
        q_values = self.q_network.model(observation)
        return self.rule(q_values, q_values)[:, 0], q_values

    def _outputs(self, observation: types.NestedTensor) -> dict[str, tf.Tensor]:
        number, q_values = self.decide(observation)
        return {"action": self.q_network.joint.action(number), "q_values": q_values}

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        number, q_values = self.decide(time_step.observation)
        self.watch(self.rule, q_values[:, :1], number[:, None])
        self._note(self.q_network.joint.action(number))
        if tf.is_tensor(self._epsilon) or self._epsilon:
            number = self._explore(q_values, is_chosen(number, q_values), self._epsilon)
        action = self.q_network.joint.action(tf.cast(number, self.action_spec.dtype))
        return PolicyStep(action, policy_state)


class EpsilonGreedyPolicy(ExploringPolicy):
    """ε-greedy on the mean of the heads' values, with no state and no info."""

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: types.TensorSpec,
        q_network: QNetwork,
        exploration: Exploration,
        seed: int = 0,
    ) -> None:
        super().__init__(time_step_spec, action_spec, exploration, seed)
        self.q_network = q_network

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        q_values = self.q_network.model(time_step.observation)
        means = tf.reduce_mean(q_values, axis=1)
        is_best = is_highest(means)
        action = self._explore(q_values, is_best, self.epsilon())
        self.env_steps.assign_add(tf.size(action, tf.int64))
        return PolicyStep(self.q_network.joint.action(action), policy_state)
