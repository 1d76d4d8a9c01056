"""A user's own parts, which the stored runs called `own_parts` import."""

import random

import gin
import keras
import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Transition

from pe_agents.agents import SampledBackup
from pe_agents.agents.backups import Losses
from pe_agents.bandits import BernoulliBandit
from pe_agents.envs import TensorEnvironment
from pe_agents.envs.tensor_environment import Effect
from pe_agents.replay import Replay, RingReplay
from pe_agents.rules import td_targets
from pe_agents.rules.selection import value_of

SEEN = {}


@gin.configurable
class CountingBackup(tf.Module):
    """Written from nothing, with a variable that its loss depends on."""

    gamma, n_step, sum_over_batch = 0.9, 2, False

    def __init__(self):
        self.calls = tf.Variable(0.0, trainable=False)

    def __call__(self, transition, online, target, rule):
        before, step, after = transition
        next_q = tf.stop_gradient(online(after.observation))
        next_target_q = target(after.observation)
        actions = rule(next_q, next_target_q)
        targets = td_targets(after.reward, self.gamma * after.discount, next_target_q, actions)
        errors = targets - value_of(online(before.observation), step.action[:, None])
        return Losses(errors**2 * self.calls.assign_add(1), next_q, actions)


@gin.configurable
class HalvedBackup(SampledBackup):
    def __call__(self, *arguments):
        SEEN["n_step"] = self.n_step
        per_head, next_q, next_actions = super().__call__(*arguments)
        return Losses(per_head / 2, next_q, next_actions)


@gin.configurable
def mean_actions(online_q, target_q):
    best = tf.argmax(tf.reduce_mean(online_q, axis=1), axis=-1)
    return tf.repeat(best[:, None], online_q.shape[1], axis=1)


@gin.configurable
def linear_network(observation_spec, num_actions, num_heads):
    x = keras.Input(observation_spec.shape)
    values = keras.layers.Dense(num_heads * num_actions)(keras.layers.Flatten()(x))
    return keras.Model(x, keras.layers.Reshape([num_heads, num_actions])(values))


class _Noise(keras.layers.Layer):
    """Keras does not count a generator's state among its weights."""

    def __init__(self):
        super().__init__()
        self.rng = tf.random.Generator.from_seed(1)

    def call(self, x, training=False):
        return x + self.rng.normal(tf.shape(x)) if training else x


@gin.configurable
def noisy_network(observation_spec, num_actions, num_heads):
    x = keras.Input(observation_spec.shape)
    return keras.Model(x, linear_network(observation_spec, num_actions, num_heads)(_Noise()(x)))


@gin.configurable
class ListReplay(Replay):
    def open(self, workspace, saved=None):
        self.rows = list(np.load(saved / "rows.npy", allow_pickle=True)) if saved else []

    def add(self, time_step, policy_step, outcome):
        assert policy_step.info.shape == (self.layout.num_envs, self.layout.num_heads)
        leaves = tf.nest.flatten(Transition(time_step, policy_step, outcome))
        self.rows += zip(*leaves, strict=True)

    def sample(self):
        spec = self.layout.transition_spec(self.layout.batch_size)
        columns = zip(*random.choices(self.rows, k=self.layout.batch_size), strict=True)
        pairs = zip(columns, tf.nest.flatten(spec), strict=True)
        return tf.nest.pack_sequence_as(spec, [tf.constant(np.stack(x), s.dtype) for x, s in pairs])

    def size(self):
        return len(self.rows)

    def save(self, folder):
        folder.mkdir()
        np.save(folder / "rows.npy", np.array(self.rows, object))

    def close(self):
        pass

    def estimate_bytes(self, frames):
        return 0


@gin.configurable
class RewardingRing(RingReplay):
    def sample(self):
        before, step, after = super().sample()
        return Transition(before, step, after._replace(reward=after.reward + 1000))


@gin.configurable
class Tiring(TensorEnvironment):
    """Its pay depends on a variable beside the state."""

    def __init__(self, batch_size, seed):
        super().__init__(tf.TensorSpec([1]), 2, batch_size, seed)
        self.age = tf.Variable(0.0, trainable=False)

    def initial_state(self):
        return tf.zeros([self.batch_size])

    def transition(self, state, action):
        reward = tf.cast(action, tf.float32) / self.age.assign_add(1)
        return state + 1, Effect(reward, state >= 6, {})

    def observe(self, state):
        return state[:, None]


@gin.configurable
def own_bandit(batch_size, seed):
    return BernoulliBandit(batch_size, seed)
