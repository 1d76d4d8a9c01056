"""Which replay a run gets."""

from collections.abc import Callable

import tensorflow as tf

from pe_agents.assembly.agent import Agent
from pe_agents.errors import ConfigError
from pe_agents.replay import Layout, Replay, ReverbReplay, RingReplay, reverb_replay
from pe_agents.runtime import seeds

# The ring is faster and repeats by seed, but Reverb compresses frames.
_LARGEST_DEFAULT_RING_BYTES = 1e9


def make(layout: Layout, agent: Agent, earlier: type[Replay] | None) -> Replay:
    """A run keeps the `earlier` kind that its checkpoints hold. The ring stands in for Reverb."""
    experiment, warmup = agent.experiment, agent.schedule.warmup_steps
    if experiment.replay_capacity < warmup:
        raise ConfigError(
            f"Experiment.replay_capacity ({experiment.replay_capacity}) is below "
            f"Schedule.warmup_steps ({warmup}), so warm-up steps would be lost"
        )
    kind = _preferred(layout, agent)
    if kind in (ReverbReplay, RingReplay):
        kind = earlier or (kind if reverb_replay.AVAILABLE else RingReplay)
    # A hosted run's replay can be large, and its data comes from the host anyway.
    with tf.device(agent.hardware.device if agent.envs.are_compiled else "CPU:0"):
        replay = kind(layout, seeds.derive(experiment.seed, "replay"))
    if agent.envs.are_compiled and not isinstance(replay, RingReplay):
        raise ConfigError(f"{agent.env.name} runs compiled, and so needs @RingReplay")
    if layout.prioritization and replay.max_priority is None:
        raise ConfigError(f"{type(replay).__name__} cannot sample by Experiment.prioritization")
    return replay


def require_as_configured(agent: Agent) -> None:
    """An algorithm decides for itself whether it has one, and whether that is prioritised."""
    experiment, replay = agent.experiment, agent.algorithm.replay
    if experiment.replay and replay is None:
        raise ConfigError("this Experiment.agent has no replay: bind Experiment.replay=None")
    if experiment.prioritization and not (replay is not None and replay.layout.prioritization):
        raise ConfigError(
            "this Experiment.agent cannot use Experiment.prioritization, which needs a replay "
            "and TD errors: leave that binding or its overlay out"
        )


def describe(agent: Agent) -> str:
    experiment, replay = agent.experiment, agent.algorithm.replay
    if replay is None:
        return "none"
    name = type(replay).__name__ + ", prioritised" * bool(experiment.prioritization)
    stands_in = isinstance(replay, RingReplay) and _preferred(replay.layout, agent) is ReverbReplay
    return name + ", since Reverb is not installed" * (stands_in and not reverb_replay.AVAILABLE)


def _preferred(layout: Layout, agent: Agent) -> Callable[[Layout, int], Replay]:
    is_large = RingReplay.bytes_needed(layout) > _LARGEST_DEFAULT_RING_BYTES
    suits_reverb = (is_large or agent.experiment.remote_actors) and not agent.envs.are_compiled
    return agent.experiment.replay or (ReverbReplay if suits_reverb else RingReplay)
