"""Keras 3 comes with every TensorFlow after 2.15, and `import keras` then gives it."""

import os
import subprocess
import sys

import keras as keras_3
import pytest
import tensorflow as tf

import networks
import pe_agents
from networks import keras
from tests import helpers

pytestmark = pytest.mark.skipif(keras_3 is keras, reason="TensorFlow 2.15 has no Keras 3")
ADVICE = "write `from networks import keras` in place of `import keras`"


def network(inputs, layers, model):
    def build(observation_spec, num_actions, num_heads):
        observation = inputs.Input(observation_spec.shape)
        values = layers.layers.Dense(num_heads * num_actions)(observation)
        return model.Model(observation, model.layers.Reshape([num_heads, num_actions])(values))

    return build


@pytest.mark.parametrize(
    "parts",
    [(keras_3, keras_3, keras_3), (keras, keras_3, keras), (keras_3, keras, keras)],
    ids=["all", "a layer", "the input"],
)
@pytest.mark.parametrize("algorithm", [pe_agents.DQN, pe_agents.PPO])
def test_a_network_with_any_of_it_is_refused(algorithm, parts, tmp_path):
    with pytest.raises(pe_agents.ConfigError, match=ADVICE):
        pe_agents.learn("CartPole-v1", algorithm(network=network(*parts)), root_dir=tmp_path)


def test_its_optimiser_is_refused(tmp_path):
    with pytest.raises(pe_agents.ConfigError, match=ADVICE):
        pe_agents.train(
            "default.gin",
            {"Experiment.optimizer": keras_3.optimizers.Adam},
            env="CartPole-v1",
            root_dir=tmp_path,
        )


def test_our_layers_refuse_its_tensors():
    assert networks.Pooling(2)(tf.ones([1, 3, 4])).shape == [1, 3, 2]
    with pytest.raises(ValueError, match=ADVICE):
        networks.Pooling(2)(keras_3.Input([3, 4]))


def test_our_layers_refuse_to_be_part_of_its_model():
    class Model(keras_3.Model):
        pooling = networks.Pooling(2)

        def call(self, inputs):
            return self.pooling(inputs)

    with pytest.raises(ValueError, match=ADVICE):
        Model()(tf.ones([1, 3, 4]))


def test_tf_agents_on_keras_3_is_refused(tmp_path):
    script = "import tf_agents, pe_agents; pe_agents.learn('CartPole-v1', steps=8)"
    env = os.environ | {"TF_USE_LEGACY_KERAS": "0", "PYTHONPATH": str(helpers.ROOT)}
    result = subprocess.run(
        [sys.executable, "-c", script], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert "import pe_agents before" in result.stderr.splitlines()[-1]
