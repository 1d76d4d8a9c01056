"""Gives gin names to the parts that know nothing of gin. The others register themselves."""

import inspect

import gin
import gymnasium
import keras
from tf_agents.utils import common

import networks
from pe_agents import bandits, rules  # noqa: F401 - bandits registers its policies.
from pe_agents.ab_tests.learning import environment  # noqa: F401


def _register(*parts: object, denylist: list[str] | None = None) -> None:
    for part in parts:
        gin.external_configurable(part, module="pe_agents", denylist=denylist)


_register(
    networks.attention_network,
    networks.individual_network,
    networks.lookup_network,
    networks.multi_head_network,
    networks.pooling_network,
    networks.posterior_network,
    networks.split_network,
    networks.vanilla_network,
    denylist=["observation_spec", "num_actions", "num_heads"],
)
_register(networks.cnn_torso, networks.mlp_torso, denylist=["x", "spec"])
_register(
    rules.greedy_actions,
    rules.swarm_actions,
    rules.vote_actions,
    denylist=["online_q", "target_q"],
)
for _optimizer in (keras.optimizers.Adam, keras.optimizers.RMSprop, keras.optimizers.SGD):
    # Their **kwargs would swallow a binding such as Adam.lr in silence.
    _named = inspect.getfullargspec(_optimizer.__init__).args[1:]
    gin.external_configurable(_optimizer, module="pe_agents", allowlist=_named)
_register(
    keras.optimizers.schedules.CosineDecay,
    keras.optimizers.schedules.PolynomialDecay,
    gymnasium.wrappers.FlattenObservation,
)
gin.external_configurable(common.element_wise_huber_loss, "huber_loss", "pe_agents")
gin.external_configurable(common.element_wise_squared_loss, "squared_loss", "pe_agents")
