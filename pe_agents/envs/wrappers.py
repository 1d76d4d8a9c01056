"""The wrappers around each copy of a Gymnasium environment: the user's, and then ours."""

import functools
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from pe_agents.errors import ConfigError, one_line
from pe_agents.runtime.actions import ActionLayout

Wrapper = Callable[[gymnasium.Env], gymnasium.Env]

MASK_INFO = "pe_agents_action_mask"


def resolve(source: Any) -> Wrapper:
    """From a wrapper, its dotted path, or either with its arguments."""
    match source:
        case (wrapper, Mapping() as arguments):
            return functools.partial(resolve(wrapper), **arguments)
        case str():
            try:
                return resolve(pkgutil.resolve_name(source))
            except (ImportError, AttributeError, ValueError) as error:
                raise ConfigError(f"cannot find the wrapper {source}: {one_line(error)}") from error
        case _ if callable(source):
            return source
    raise ConfigError(
        f"a wrapper is a @reference, a 'dotted.path' or ('dotted.path', {{arguments}}), "
        f"not {source!r}"
    )


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    """Its wrappers, from the outermost inwards."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


class ActionMasks(gymnasium.Wrapper):
    """Finds the mask wherever the environment offers it, and once asked puts it in `info`.

    Attributes:
        mask_source: "observation", "info", "method" or None. It is known after a reset.
    """

    def __init__(self, env: gymnasium.Env, key: str) -> None:
        super().__init__(env)
        self._key = key
        self.mask_source: str | None = None
        self.reports_masks = False

    @functools.cached_property
    def _layout(self) -> ActionLayout:
        return ActionLayout.of(self.action_space)

    def reset(self, **options: Any) -> tuple:  # type: ignore[override]
        observation, info = self.env.reset(**options)
        if self.mask_source is None:
            offers = {
                "observation": isinstance(observation, Mapping) and self._key in observation,
                "info": self._key in info,
                "method": self.env.has_wrapper_attr("action_masks"),
            }
            self.mask_source = next((name for name in offers if offers[name]), None)
        return observation, self._with_mask(observation, info)

    def step(self, action: Any) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated and self.reports_masks:  # Nothing is played or bootstrapped from here.
            info = {**info, MASK_INFO: np.ones(self._layout.width, bool)}
        else:
            info = self._with_mask(observation, info)
        return observation, reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        if not (self.reports_masks and self.mask_source):
            return info
        if self.mask_source == "method":
            found = self.env.get_wrapper_attr("action_masks")()
        elif (
            found := (info if self.mask_source == "info" else observation).get(self._key)
        ) is None:
            raise ValueError(f"its {self.mask_source} lacks the {self._key!r} that it had before")
        return {**info, MASK_INFO: self._layout.check_mask(found)}
