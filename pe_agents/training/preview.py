"""The dry run: try the environment, and describe what would be trained."""

import gin
import numpy as np
import psutil
import tensorflow as tf

from pe_agents import runtime
from pe_agents.config import loading
from pe_agents.config.request import Request
from pe_agents.errors import ConfigError
from pe_agents.training import session
from pe_agents.training.assembly import Trainer
from pe_agents.training.drivers import checked_step

_TRIAL_STEPS = 200


def describe(request: Request) -> str:
    with session.prepared(request) as trainer:
        with loading.as_config_errors():
            frames = _play_at_random(trainer)
        env, replay, actions = trainer.env, trainer.replay, trainer.env.action_spec()
        replay_bytes = replay.estimate_bytes(frames)
        other_bytes = psutil.Process().memory_info().rss - replay.allocated_bytes
        facts = {
            "Environment": f"{env.name}: {_TRIAL_STEPS} random steps went well",
            "Observation": tf.nest.map_structure(
                lambda spec: f"{spec.dtype.name}{spec.shape.as_list()}",
                env.time_step_spec().observation,
            ),
            "Actions": f"{actions.shape[0]} shares" if actions.shape.rank else actions.maximum + 1,
            "Network": f"{trainer.q_network.model.count_params():,} weights, "
            f"{trainer.q_network.num_heads} head(s)",
            "Device": runtime.describe_device(trainer.device),
            "Driver": type(trainer.driver).__name__,
            "Replay": f"{type(replay).__name__} of {replay.layout.capacity:,} transitions",
            "Memory": f"about {(replay_bytes + other_bytes) / 1e9:.1f} GB, of which the full "
            f"replay takes {replay_bytes / 1e6:,.0f} MB",
        }
        # As comments, so that the whole output is a gin file.
        lines = [f"# {name + ':':13}{fact}" for name, fact in facts.items()]
        return "\n".join([gin.operative_config_str(), *lines])


def _play_at_random(trainer: Trainer) -> object:
    """Checks what the environment returns, and gives back the first one's frames."""
    env, spec, rng = trainer.env, trainer.env.action_spec(), np.random.default_rng(0)
    env.restart(0)
    frames = []
    for step in range(1, _TRIAL_STEPS + 1):
        action = rng.integers(0, int(spec.maximum) + 1, [env.batch_size, *spec.shape])
        outcome = checked_step(env, action).outcome
        if not np.isfinite(outcome.reward).all():
            raise ConfigError(f"{env.name} gives a NaN or infinite reward at step {step}")
        frames.append(trainer.replay.layout.newest_frame(outcome.observation))
    return tf.nest.map_structure(lambda *batches: np.stack([x[0] for x in batches]), *frames)
