"""How an ensemble acts in training."""

from typing import Any, NamedTuple

import tensorflow as tf
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import PolicyStep, TimeStep
from tf_agents.typing import types

from pe_agents.agents.policies import Exploration, ExploringPolicy
from pe_agents.agents.q_network import QNetwork
from pe_agents.replay.interface import Marked
from pe_agents.rules import Rule, StatefulRule
from pe_agents.rules.selection import is_chosen, value_of
from pe_agents.runtime.programs import batched


class Repetition(NamedTuple):
    """An environment's last action, and how many more times εz-greedy will play it."""

    action: types.SpecTensorOrArray
    steps_left: types.SpecTensorOrArray


class ActorState(NamedTuple):
    """Of each environment, drawn anew at an episode's first step. An unused field is empty."""

    head: types.SpecTensorOrArray  # The one that acts.
    rule: types.NestedSpecTensorOrArray = ()  # A `StatefulRule`'s own.
    repetition: Repetition | tuple[()] = ()
    reward: types.SpecTensorOrArray | tuple[()] = ()  # The one before the latest.


class CollectPolicy(ExploringPolicy):
    """ε-greedy around the action that `rule` gives the acting head.

    Its state is an `ActorState`. Its info is the transition's mask: the heads that learn from it.
    With `cut_returns`, that is `Marked`, at a random action and after a change in the reward.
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
        cut_returns: bool = False,
    ) -> None:
        self._num_heads = q_network.num_heads
        state_spec = ActorState(
            tensor_spec.BoundedTensorSpec([], tf.int64, 0, self._num_heads - 1, "acting_head")
        )
        if isinstance(rule, StatefulRule):
            own = rule.state_spec(self._num_heads, q_network.joint.count)
            state_spec = state_spec._replace(rule=own)
        if exploration.max_repeats > 1:
            repetition = Repetition(*[tf.TensorSpec([], tf.int64)] * 2)
            state_spec = state_spec._replace(repetition=repetition)
        info_spec = tf.TensorSpec([self._num_heads], tf.bool, "head_mask")
        if cut_returns:
            state_spec = state_spec._replace(reward=time_step_spec.reward)
            info_spec = Marked(info_spec, tf.TensorSpec([], tf.bool))
        super().__init__(
            time_step_spec,
            action_spec,
            exploration,
            seed,
            policy_state_spec=state_spec,
            info_spec=info_spec,
        )
        self.q_network = q_network
        self.target_network = target_network
        self._rule = rule

    def _get_initial_state(self, batch_size: types.Int | None) -> ActorState:
        # TFPolicy.action takes a row from here wherever an episode begins.
        spec = self.policy_state_spec
        if batch_size is not None:
            spec = batched(spec, tf.get_static_value(batch_size))
        shape = [] if batch_size is None else [batch_size]
        head = tf.zeros(shape, tf.int64)
        if self._num_heads > 1:
            head = self.rng.uniform(shape, 0, self._num_heads, tf.int64)
        is_stateful = isinstance(self._rule, StatefulRule)
        own = self._rule.initial_state(spec.rule, self.rng) if is_stateful else ()  # type: ignore[attr-defined]
        zeros = tf.nest.map_structure(lambda x: tf.zeros(shape, x.dtype), spec[2:])
        return ActorState(head, own, *zeros)

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        head, own, repetition, reward = policy_state
        q_values = target_q = self.q_network.model(time_step.observation)
        if self.target_network is not self.q_network:
            target_q = self.target_network.model(time_step.observation)
        if isinstance(self._rule, StatefulRule):
            actions, own = self._rule.act(q_values, target_q, own, self.rng)
        else:
            actions = self._rule(q_values, target_q)
        self.watch(self._rule, q_values, actions)
        chosen = value_of(actions, head)
        chosen_q = value_of(q_values, chosen[:, None])
        tied = tf.reduce_all(q_values == chosen_q[..., None], axis=1)  # No head tells them apart.
        tied |= is_chosen(chosen, tied)
        if repetition:
            action, repetition = self._explore_in_runs(q_values, tied, repetition)
        else:
            action = self._explore(q_values, tied, self.epsilon())
        self.env_steps.assign_add(tf.size(action, tf.int64))

        mask = tf.one_hot(head, self._num_heads, True, False)
        if self._num_heads > 1:
            mask |= self.rng.uniform(tf.shape(mask)) < self._exploration.mask_probability
        if isinstance(self.info_spec, Marked):
            is_usual = tf.reduce_any(tied & is_chosen(action, tied), axis=-1)
            mask, reward = Marked(mask, ~is_usual | (time_step.reward != reward)), time_step.reward
        action = self.q_network.joint.action(action)
        return PolicyStep(action, ActorState(head, own, repetition, reward), mask)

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
