"""Every gin name of ours: the one place that knows all tasks and algorithms."""

import functools
import importlib.util
import inspect
from pathlib import Path

from pe_agents.errors import ConfigError
from pe_agents.runtime import libraries, stack

# These give their own parts gin names.
_MODULES = (
    "agents",
    "agents.ppo",
    "agents.q_lambda",
    "agents.stock_dqn",
    "config.schedules",
    "config.objects",
    "config.settings",
    "envs",
    "replay",
    "ab_tests.learning.algorithm",
    "ab_tests.learning.environment",
    "bandits",
    "packing.environment",
    "scheduling.environment",
)


@functools.cache
@libraries.without_collections()
def load() -> None:
    """Loads TensorFlow and TF-Agents, and readies gin for any config."""
    require_own_networks()
    libraries.load_libraries()
    for module in _MODULES:
        importlib.import_module(f"pe_agents.{module}")
    _name_parts_that_know_no_gin()


def require_own_networks() -> None:
    """Python looks in the working folder first, and `networks.py` is a likely name there."""
    found = importlib.util.find_spec("networks")
    ours = Path(__file__).resolve().parents[1] / "networks" / "__init__.py"
    if found and found.origin and Path(found.origin).resolve() != ours:
        raise ConfigError(f"{found.origin} hides pe-agents' package `networks`: rename it")


def _name_parts_that_know_no_gin() -> None:
    import gin
    import gymnasium
    from tf_agents.utils import common

    import networks
    from networks import keras
    from pe_agents import rules
    from pe_agents.rules import committees

    def register(*parts: object, denylist: list[str] | None = None) -> None:
        for part in parts:
            gin.external_configurable(part, module="pe_agents", denylist=denylist)

    from_the_run = ["observation_spec", "num_actions", "num_heads"]
    register(
        networks.attention_network,
        networks.individual_network,
        networks.lookup_network,
        networks.pooling_network,
        networks.multi_head_network,
        networks.posterior_network,
        networks.quantile_network,
        networks.set_network,
        networks.split_network,
        networks.vanilla_network,
        denylist=from_the_run,
    )
    register(networks.cnn_torso, networks.grid_torso, networks.mlp_torso, denylist=["x", "spec"])
    register(
        rules.average_actions,
        rules.greedy_actions,
        rules.optimistic_actions,
        rules.swarm_actions,
        rules.upper_bound_actions,
        rules.vote_actions,
        denylist=["online_q", "target_q"],
    )
    register(rules.Committee)
    register(
        committees.bloc,
        committees.borda,
        committees.chamberlin_courant,
        committees.sntv,
        denylist=["ranks", "members", "playable"],
    )
    for optimizer in (keras.optimizers.Adam, keras.optimizers.RMSprop, keras.optimizers.SGD):
        # Their **kwargs would swallow a binding such as Adam.lr in silence.
        named = inspect.getfullargspec(optimizer.__init__).args[1:]
        named = [name for name in named if name not in stack.NEWER_OPTIMIZER_ARGUMENTS]
        gin.external_configurable(optimizer, module="pe_agents", allowlist=named)
    register(gymnasium.wrappers.FlattenObservation)
    gin.external_configurable(common.element_wise_huber_loss, "huber_loss", "pe_agents")
    gin.external_configurable(common.element_wise_squared_loss, "squared_loss", "pe_agents")
