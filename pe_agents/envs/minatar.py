"""MinAtar (Young and Tian 2019): five Atari games on 10 × 10 grids, from an optional package."""

from typing import Any

import gymnasium

from pe_agents.errors import ConfigError

NAMESPACE = "MinAtar/"


def register() -> None:
    """Gives the games their ids: `-v0` has all six actions, and `-v1` only a game's own."""
    if f"{NAMESPACE}Breakout-v1" in gymnasium.registry:
        return
    try:
        import minatar.gym
    except ImportError as error:
        raise ConfigError("MinAtar is not installed: install pe-agents' minatar extra") from error
    minatar.gym.register_envs()
    for name, spec in gymnasium.registry.items():
        if name.startswith(NAMESPACE):
            spec.additional_wrappers = (_Repeatable.wrapper_spec(),)


class _Repeatable(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """A game may repeat its last action, which it remembers even when it is seeded anew."""

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple:
        if seed is not None:
            self.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)
