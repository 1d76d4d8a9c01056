"""Any of our networks with an output for each option, and the policies that play its logits."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import PolicyStep, TimeStep
from tf_agents.typing import types

from networks import keras
from networks.ensembles import NetworkFactory
from pe_agents.agents.categorical import Categoricals
from pe_agents.agents.policies import NetworkPolicy, SeededPolicy
from pe_agents.agents.q_network import QNetwork, require_fixed_options
from pe_agents.envs import Masked
from pe_agents.errors import ConfigError
from pe_agents.runtime.actions import ActionLayout


def option_network(
    observation_spec: types.NestedTensorSpec, layout: ActionLayout, factory: NetworkFactory
) -> keras.Model:
    """It gives `[batch, 1, options]`, with `-inf` for those that are masked or padding."""

    def build(*arguments: Any) -> keras.Model:
        model = factory(*arguments)
        if not (isinstance(model.output, dict) and "choices" in model.output):
            require_fixed_options(model, layout)
            return model
        choices = model.output["choices"]
        if layout.sizes.ndim != 1 or np.any(layout.sizes != choices.shape[-1]):
            raise ConfigError(
                "choose_for needs a MultiDiscrete or MultiBinary action with one choice for each "
                f"element, all of one size, but the sizes are {layout.sizes}"
            )
        return keras.Model(model.input, keras.layers.Reshape([1, -1], dtype="float32")(choices))

    options = tensor_spec.BoundedTensorSpec([], tf.int64, 0, layout.width - 1)
    return QNetwork(observation_spec, options, build, num_heads=1).model


def distribution(
    actor: keras.Model, observation: types.NestedTensor, layout: ActionLayout, **options: Any
) -> Categoricals:
    return Categoricals(actor(observation, **options)[:, 0], _mask_of(observation), layout)


def _mask_of(observation: types.NestedTensor) -> tf.Tensor | None:
    return observation.action_mask if isinstance(observation, Masked) else None


def _as_action(options: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    """A row of choices may be of any length, as its set may."""
    shaped = options if spec.shape.rank == 1 else tf.reshape(options, [-1, *spec.shape])
    return tf.cast(shaped, spec.dtype)


class SamplingPolicy(SeededPolicy):
    """Draws each choice from the actor's logits. Its info is their log-probabilities."""

    def __init__(
        self, time_step_spec: TimeStep, action_spec: tf.TensorSpec, actor: keras.Model, seed: int
    ) -> None:
        self._actor, self._layout = actor, ActionLayout.of(action_spec)
        info_spec = tf.TensorSpec([self._layout.sizes.size], name="log_probability")
        super().__init__(time_step_spec, action_spec, seed, info_spec=info_spec)

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        choices = distribution(self._actor, time_step.observation, self._layout)
        options = choices.sample(self.rng)
        action = _as_action(options, self.action_spec)
        return PolicyStep(action, policy_state, choices.log_probability(options))


class LikeliestPolicy(NetworkPolicy):
    """Plays the likeliest option of each choice or, with chance ε, any playable action."""

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: tf.TensorSpec,
        actor: keras.Model,
        epsilon: float = 0.0,
    ) -> None:
        super().__init__(time_step_spec, action_spec, actor, seed=0)
        self._layout, self._epsilon = ActionLayout.of(action_spec), epsilon

    def _outputs(self, observation: types.NestedTensor) -> dict[str, tf.Tensor]:
        logits = self._model(observation)[:, 0]
        options = Categoricals(logits, _mask_of(observation), self._layout).mode()
        return {"action": _as_action(options, self.action_spec), "logits": logits}

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        choices = distribution(self._model, time_step.observation, self._layout)
        options = choices.mode()
        self._note(_as_action(options, self.action_spec))
        if self._epsilon:
            explores = self.rng.uniform(tf.shape(options[:, :1])) < self._epsilon
            options = tf.where(explores, choices.sample(self.rng, uniformly=True), options)
        return PolicyStep(_as_action(options, self.action_spec), policy_state)
