"""The policy whose action is each arm's share of a batch."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep
from tf_agents.typing import types

from networks import keras
from pe_agents.ab_tests import beliefs
from pe_agents.agents.policies import Exploration, ExploringPolicy, ExportablePolicy, Signatures


def network_input(
    observation: Mapping[str, tf.Tensor], prior: beliefs.Hyperprior = beliefs.VAGUE
) -> tf.Tensor:
    """`[tests, arms, 4]`: the rows that `split_network` takes."""
    trials = observation["trials"]
    mean, pseudo_count = beliefs.posteriors(trials, observation["successes"], prior)
    sizes = (observation[name][:, None] + tf.zeros_like(mean) for name in ("remaining", "batch"))
    return tf.where(trials[..., None] < 0, -1.0, tf.stack([mean, pseudo_count, *sizes], axis=-1))


class SplitPolicy(ExploringPolicy, ExportablePolicy):
    """Plays the softmax of the network's logits, and a share ε of each batch equally."""

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: types.TensorSpec,
        network: keras.Model,
        exploration: Exploration,
    ) -> None:
        super().__init__(time_step_spec, action_spec, exploration, seed=0)
        self.network = network

    def shares(
        self, observation: Mapping[str, tf.Tensor], prior: beliefs.Hyperprior = beliefs.VAGUE
    ) -> tf.Tensor:
        return tf.nn.softmax(self.network(network_input(observation, prior))[:, 0])

    def signatures(self, first_action: int) -> Signatures:
        """For any number of tests and arms. `with_prior` also takes a `Hyperprior`'s fields."""

        @tf.function(autograph=False)
        def serve(**named: tf.Tensor) -> dict[str, tf.Tensor]:
            fields = {name: named[name] for name in beliefs.Hyperprior._fields if name in named}
            return {"shares": self.shares(named, beliefs.VAGUE._replace(**fields))}

        counts = {
            name: tf.TensorSpec([None] * (1 + spec.shape.rank), spec.dtype, name)
            for name, spec in self.time_step_spec.observation.items()
        }
        prior = {
            name: tf.TensorSpec(value.shape, tf.float32, name)
            for name, value in beliefs.VAGUE._asdict().items()
        }
        return {
            "serving_default": serve.get_concrete_function(**counts),
            "with_prior": serve.get_concrete_function(**counts, **prior),
        }

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        in_play = tf.cast(time_step.observation["trials"] >= 0, tf.float32)
        equal = in_play / tf.reduce_sum(in_play, axis=1, keepdims=True)
        shares = self.shares(time_step.observation)
        shares += self.epsilon() * (equal - shares)
        self.env_steps.assign_add(tf.shape(shares, tf.int64)[0])
        return PolicyStep(shares, policy_state)
