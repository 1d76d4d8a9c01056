"""Policies whose randomness a seed fixes and a checkpoint holds."""

import abc
import dataclasses
from typing import Any, NamedTuple

import gin
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.policies import tf_policy
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import PolicyStep, TimeStep
from tf_agents.typing import types

from pe_agents.agents.q_network import QNetwork
from pe_agents.annotations import Count, Share, checked
from pe_agents.envs import Masked
from pe_agents.errors import ConfigError, RunError
from pe_agents.rules import Rule, StatefulRule, vote_actions
from pe_agents.rules.selection import is_chosen, value_of
from pe_agents.runs.folder import MASKED_SIGNATURE
from pe_agents.runtime import seeds
from pe_agents.runtime.programs import batched

Signatures = dict[str, tf.types.experimental.ConcreteFunction]


@gin.configurable(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Exploration:
    """A linear ε schedule, and the bootstrap's masks.

    Attributes:
        decay_steps: The environment steps from the initial ε to the final one.
        mask_probability: The chance that a head learns from a transition that another has played.
        max_repeats: Above 1, a DQN that explores keeps to its random action for up to this many
            steps: for at least n of them with chance 1/n (εz-greedy; Dabney et al. 2021).
    """

    initial_epsilon: Share = 1.0
    final_epsilon: Share = 0.01
    decay_steps: Count = 10_000
    mask_probability: Share = 0.5
    max_repeats: Count = dataclasses.field(default=1, kw_only=True)

    def epsilon(self, env_steps: tf.Tensor) -> tf.Tensor:
        left = tf.maximum(1 - tf.cast(env_steps, tf.float32) / self.decay_steps, 0)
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

    @abc.abstractmethod
    def signatures(self, first_action: int) -> Signatures:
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

    def named_state(self) -> dict[str, Any]:
        """Its part of an algorithm's `state`."""
        return {"env_steps": self.env_steps, "policy_rng": self.rng}


class EvaluationPolicy(ExportablePolicy):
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
        super().__init__(time_step_spec, action_spec, seed)
        self.q_network = q_network
        self.rule = rule
        self._epsilon = epsilon

    def decide(self, observation: types.NestedTensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The action `[batch]`, free of any randomness, and the Q-values behind it."""
        q_values = self.q_network.model(observation)
        return self.rule(q_values, q_values)[:, 0], q_values

    def signatures(self, first_action: int) -> Signatures:
        """For whatever shapes the Keras model takes. `with_action_mask` also takes a mask."""
        model = self.q_network.unmasked_model
        is_dict = isinstance(model.input, dict)
        is_masked = isinstance(self.time_step_spec.observation, Masked)
        inputs = dict(model.input) if is_dict else {"observation": model.input}

        def signature(mask_input: dict[str, tf.TensorSpec]) -> Any:
            @tf.function(autograph=False)
            def serve(**named: tf.Tensor) -> dict[str, tf.Tensor]:
                masks = [named.pop(name) for name in mask_input]
                observation = named if is_dict else named["observation"]
                if masks:
                    playable = tf.cast(masks[0], self.q_network.model.input.action_mask.dtype)
                    action, q_values = self.decide(Masked(observation, playable))
                elif is_masked:  # With no mask to give, it asks the network beneath.
                    q_values = model(observation)
                    action = self.rule(q_values, q_values)[:, 0]
                else:
                    action, q_values = self.decide(observation)
                return {"action": action + first_action, "q_values": q_values}

            named = (inputs | mask_input).items()
            return serve.get_concrete_function(
                **{name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in named}
            )

        if not is_masked:
            return {"serving_default": signature({})}
        mask = self.q_network.model.input.action_mask
        own_entry = self.time_step_spec.observation.action_mask.name
        return {
            "serving_default": signature({own_entry: mask} if own_entry else {}),
            MASKED_SIGNATURE: signature({"action_mask": tf.TensorSpec(mask.shape, tf.bool)}),
        }

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        action, q_values = self.decide(time_step.observation)
        self.watch(self.rule, q_values[:, :1], action[:, None])
        if tf.is_tensor(self._epsilon) or self._epsilon:
            action = self._explore(q_values, is_chosen(action, q_values), self._epsilon)
        action = tf.cast(action, self.action_spec.dtype)
        return PolicyStep(action, policy_state)

    def _distribution(self, time_step: TimeStep, policy_state: Any) -> PolicyStep:
        """Without ε. TF-Agents' `GreedyPolicy` and its triggers ask for it."""
        action, _ = self.decide(time_step.observation)
        return PolicyStep(tfp.distributions.Deterministic(action), policy_state)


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
        is_best = means == tf.reduce_max(means, axis=-1, keepdims=True)
        action = self._explore(q_values, is_best, self.epsilon())
        self.env_steps.assign_add(tf.size(action, tf.int64))
        return PolicyStep(action, policy_state)


class Repetition(NamedTuple):
    """An environment's last action, and how many more times εz-greedy will play it."""

    action: types.SpecTensorOrArray
    steps_left: types.SpecTensorOrArray


class CollectPolicy(ExploringPolicy):
    """ε-greedy around the action that `rule` gives the acting head.

    The policy state is each environment's acting head, drawn anew at an episode's first
    step, and then a `StatefulRule`'s own. With `Exploration.max_repeats`, all that is paired with
    a `Repetition`. The info is the transition's mask: the heads that may learn from it.
    """

    _can_repeat = True

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: types.TensorSpec,
        q_network: QNetwork,
        target_network: QNetwork,
        rule: Rule,
        exploration: Exploration,
        seed: int = 0,
    ) -> None:
        self._num_heads = q_network.num_heads
        state_spec = tensor_spec.BoundedTensorSpec(
            [], tf.int64, 0, self._num_heads - 1, "acting_head"
        )
        if isinstance(rule, StatefulRule):
            self._rule_spec = rule.state_spec(self._num_heads, int(action_spec.maximum) + 1)
            state_spec = state_spec, self._rule_spec
        if exploration.max_repeats > 1:
            state_spec = state_spec, Repetition(*[tf.TensorSpec([], tf.int64)] * 2)
        super().__init__(
            time_step_spec,
            action_spec,
            exploration,
            seed,
            policy_state_spec=state_spec,
            info_spec=tf.TensorSpec([self._num_heads], tf.bool, "head_mask"),
        )
        self.q_network = q_network
        self.target_network = target_network
        self._rule = rule

    def _get_initial_state(self, batch_size: types.Int | None) -> types.NestedTensor:
        # TFPolicy.action takes a row from here wherever an episode begins.
        shape = [] if batch_size is None else [batch_size]
        head = tf.zeros(shape, tf.int64)
        if self._num_heads > 1:
            head = self.rng.uniform(shape, 0, self._num_heads, tf.int64)
        state = head
        if isinstance(self._rule, StatefulRule):
            spec = self._rule_spec
            if batch_size is not None:
                spec = batched(spec, tf.get_static_value(batch_size))
            state = head, self._rule.initial_state(spec, self.rng)
        if self._exploration.max_repeats > 1:
            state = state, Repetition(tf.zeros_like(head), tf.zeros_like(head))
        return state

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        repetition = None
        if self._exploration.max_repeats > 1:
            policy_state, repetition = policy_state
        q_values = target_q = self.q_network.model(time_step.observation)
        if self.target_network is not self.q_network:
            target_q = self.target_network.model(time_step.observation)
        if isinstance(self._rule, StatefulRule):
            head, state = policy_state
            actions, state = self._rule.act(q_values, target_q, state, self.rng)
            policy_state = head, state
        else:
            head, actions = policy_state, self._rule(q_values, target_q)
        self.watch(self._rule, q_values, actions)
        chosen_q = value_of(q_values, value_of(actions, head)[:, None])
        tied = tf.reduce_all(q_values == chosen_q[..., None], axis=1)  # No head tells them apart.
        if repetition is None:
            action = self._explore(q_values, tied, self.epsilon())
        else:
            action, repetition = self._explore_in_runs(q_values, tied, repetition)
            policy_state = policy_state, repetition
        self.env_steps.assign_add(tf.size(action, tf.int64))

        mask = tf.one_hot(head, self._num_heads, True, False)
        if self._num_heads > 1:
            mask |= self.rng.uniform(tf.shape(mask)) < self._exploration.mask_probability
        return PolicyStep(action, policy_state, mask)

    def _explore_in_runs(
        self, q_values: tf.Tensor, usual: tf.Tensor, repetition: Repetition
    ) -> tuple[tf.Tensor, Repetition]:
        """As `_explore`, but a random action goes on for a while, unless it becomes masked."""
        is_playable = value_of(q_values[:, 0], repetition.action) > float("-inf")
        goes_on = (repetition.steps_left > 0) & is_playable
        chance, rarity = tf.unstack(self.rng.uniform([2, tf.shape(usual)[0]]))
        starts = ~goes_on & (chance < self.epsilon())
        usual = tf.where(goes_on[:, None], is_chosen(repetition.action, usual), usual)
        action = self._explore(q_values, usual, tf.cast(starts[:, None], tf.float32))
        length = tf.cast(tf.minimum(1 / (1 - rarity), self._exploration.max_repeats), tf.int64)
        steps = tf.where(starts, length, tf.where(goes_on, repetition.steps_left, 1))
        return action, Repetition(tf.cast(action, tf.int64), steps - 1)
