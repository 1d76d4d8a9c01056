"""The dry run: try the environment, and describe what would be trained."""

import numpy as np
import psutil
import tensorflow as tf
from tf_agents.typing import types

from pe_agents.assembly.environments import UNUSED_MASKS
from pe_agents.config import loading
from pe_agents.config.request import Request
from pe_agents.drivers.hosted import checked_step
from pe_agents.envs import Environment, TensorEnvironment
from pe_agents.envs.random_play import random_actions
from pe_agents.errors import ConfigError, EnvironmentFault
from pe_agents.runtime.actions import ActionLayout
from pe_agents.training import replays, session, warm_start

_TRIAL_STEPS = 200


def describe(request: Request) -> str:
    with session.prepared(request) as trainer:
        with loading.as_config_errors():
            try:
                observations = _play_at_random(trainer.env)
            except EnvironmentFault as fault:
                raise ConfigError(
                    f"{fault}{f'. {UNUSED_MASKS}' * trainer.agent.envs.ignore_masks}"
                ) from fault
        trainer.try_export()
        env, replay, actions = trainer.env, trainer.replay, trainer.env.action_spec()
        network, memory = trainer.algorithm.network, psutil.Process().memory_info().rss
        heads = f", {network.output_shape[1]} head(s)" if len(network.output_shape) == 3 else ""
        facts = {
            "Environment": f"{env.name}: {_TRIAL_STEPS} random steps went well",
            "Observation": tf.nest.map_structure(
                lambda spec: f"{spec.dtype.name}{spec.shape.as_list()}",
                env.time_step_spec().observation,
            ),
            "Actions": ActionLayout.of(actions)
            if actions.dtype.is_integer
            else f"{actions.shape[0]} {actions.name}",
            "Network": f"{network.count_params():,} weights{heads}",
            "Device": trainer.agent.hardware.notice,
            "Driver": type(trainer.driver).__name__,
            "Replay": replays.describe(trainer.agent),
            "Memory": f"about {memory / 1e9:.1f} GB",
        }
        if taken := warm_start.apply(trainer):
            facts["Weights"] = " ".join(taken)
        if trainer.agent.envs.mask_notice:
            facts["Masks"] = trainer.agent.envs.mask_notice
        if replay is not None:
            full = replay.estimate_bytes(replay.layout.newest_frame(observations))
            facts["Replay"] += f" of {replay.layout.capacity:,} transitions"
            facts["Memory"] = (
                f"about {(memory - replay.allocated_bytes + full) / 1e9:.1f} GB, of which the "
                f"full replay takes {full / 1e6:,.0f} MB"
            )
        # As comments, so that the whole output is a gin file.
        lines = [f"# {name + ':':13}{fact}" for name, fact in facts.items()]
        return "\n".join([loading.operative_config(), *lines])


def _play_at_random(env: Environment) -> types.NestedArray:
    """Checks what the environment returns, and gives back the first one's observations."""
    if isinstance(env, TensorEnvironment):  # Op by op, its steps would take ten seconds.
        env.advance = tf.function(env.advance, autograph=False)  # type: ignore[method-assign]
    time_step, rng = env.restart(0), np.random.default_rng(0)
    seen = []
    for step in range(1, _TRIAL_STEPS + 1):
        outcome, time_step, _ = checked_step(env, random_actions(env, time_step, rng))
        if not np.isfinite(outcome.reward).all():
            raise ConfigError(f"{env.name} gives a NaN or infinite reward at step {step}")
        seen.append(outcome.observation)
    return tf.nest.map_structure(lambda *batches: np.stack([x[0] for x in batches]), *seen)
