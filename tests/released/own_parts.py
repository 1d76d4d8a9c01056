"""A user's own parts, which the stored runs called `own_parts` import."""

import gin
import tensorflow as tf

from networks import keras
from pe_agents.agents.backups import Losses
from pe_agents.envs import TensorEnvironment
from pe_agents.envs.tensor_environment import Effect
from pe_agents.rules import td_targets
from pe_agents.rules.selection import value_of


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
