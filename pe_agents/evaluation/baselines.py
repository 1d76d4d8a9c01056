"""Baselines: the policies that an agent is compared with, on the same games."""

import collections
import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from tf_agents.policies import TFPolicy

from pe_agents.envs import Environment, Masked
from pe_agents.errors import ConfigError, RunError, one_line
from pe_agents.evaluation.scoring import Evaluator, Scores, play_in_order
from pe_agents.runtime.actions import ActionLayout

# A function from an observation to an action, a class of such functions, a factory
# `env -> policy`, or the dotted path of any of these.
Baseline = str | Callable[..., Any]
Baselines = Mapping[str, Baseline] | Sequence[Baseline] | Baseline | None


def by_name(baselines: Baselines) -> dict[str, Baseline]:
    """In a list, each goes by its own name, or by the NAME of "NAME=module.function"."""
    if isinstance(baselines, Mapping):
        return dict(baselines)
    listed = [baselines] if isinstance(baselines, str) or callable(baselines) else baselines or ()
    choices = [_names(baseline) for baseline in listed]
    uses = collections.Counter(short for short, _, _ in choices)
    named: dict[str, Baseline] = {}
    for place, (short, long, baseline) in enumerate(choices, 1):
        name = long if uses[short] > 1 else short
        named[f"{name} {place}" if name in named else name] = baseline
    return named


def _names(baseline: Baseline) -> tuple[str, str, Baseline]:
    """A short one, a longer one for where that is not unique, and what they name."""
    if isinstance(baseline, str):
        name, _, path = baseline.rpartition("=")
        return name or path.rpartition(".")[2], name or path, path
    name = getattr(baseline, "__name__", type(baseline).__name__)
    return name, name, baseline


def evaluator(
    name: str, baseline: Baseline, env: Environment, episodes: int, seed: int, jit_compile: bool
) -> Callable[[], Scores]:
    """Builds the baseline, and gives what plays it."""
    try:
        player = pkgutil.resolve_name(baseline) if isinstance(baseline, str) else baseline
    except Exception as error:
        raise ConfigError(f"cannot find the baseline {baseline}: {one_line(error)}") from error
    if not callable(player):
        raise ConfigError(f"the baseline {name} must be a function, not {player!r}")
    if [x.name for x in _positional(player)[:1]] in (["env"], ["environment"]):
        player = player(env)
    elif inspect.isclass(player):
        player = player(env) if issubclass(player, TFPolicy) else player()
    if isinstance(player, TFPolicy):  # It keeps a state for each copy, and so plays all at once.
        return Evaluator(env, player, episodes, seed, jit_compile)
    function = _Function(name, player, env)
    return functools.partial(play_in_order, env, function.choose, function.reset, episodes, seed)


class _Function:
    """Shows a user's function one observation as an export takes it, and checks its answer."""

    def __init__(self, name: str, function: Callable[..., Any], env: Environment) -> None:
        self._name, self._function, self._first_action = name, function, env.first_action
        self._spec = spec = env.time_step_spec().observation
        self._layout = ActionLayout.of(env.action_spec())
        second = _positional(function)[1:2]
        needs_mask = any(x.default is x.empty for x in second)
        # Without a real mask, it would be told that padding can be played.
        paddings = [x for x in spec if x.endswith("_mask")] if isinstance(spec, Mapping) else []
        if needs_mask and paddings:
            raise ConfigError(
                f"the baseline {name} takes an action mask, but this run has none: "
                f"let it read the observation's {paddings[0]} instead"
            )
        self._takes_mask = needs_mask or (any("mask" in x.name for x in second) and not paddings)

    def reset(self) -> None:
        if hasattr(self._function, "reset"):
            self._call(self._function.reset)

    def choose(self, seen: Any) -> np.ndarray:
        mask = np.ones(self._layout.width, bool)
        if isinstance(seen, Masked):
            seen, mask = seen.observation, seen.action_mask.astype(bool)
            if own_entry := self._spec.action_mask.name:
                seen = {**seen, own_entry: mask.copy()}
        chosen = self._call(self._function, seen, *[mask.copy()] * self._takes_mask)
        layout, given = self._layout, np.asarray(chosen)
        if given.size == layout.sizes.size and given.dtype.kind in "biuf":
            action = given.reshape(layout.sizes.shape).astype(float) - self._first_action
            is_action = layout.holds(action) and np.all(action % 1 == 0)
            if is_action and mask[layout.places(action := action.astype(np.int64))].all():
                return action
        raise RunError(f"the baseline {self._name} picks {chosen!r}, which cannot be played")

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise RunError(f"the baseline {self._name} fails with {one_line(error)}") from error


def _positional(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [x for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
