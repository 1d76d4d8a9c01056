"""Playing an export from Python. This needs TensorFlow, but not TF-Agents."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pe_agents.config import stored
from pe_agents.errors import ConfigError, EnvironmentFault, one_line
from pe_agents.exports.description import Description
from pe_agents.exports.loading import COUNT_SUFFIXES, Arrays, Export, values_in


class Policy:
    """From an environment's own observation, or a batch of them, to its own action.

    It refuses whatever training would. If it trained with action masks, it needs one too.
    """

    def __init__(self, run: Path, best: bool = False) -> None:
        self._export = export = Export(run, best)
        if not export.picks_actions:
            raise ConfigError(f"{run} picks no action: it is for launch.allocate")
        settings = stored.environment_settings(export.folder) if export.folder.exists() else {}
        self._dropped = settings.get("Gymnasium.drop_entries", [])

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        """An `int`, or an array for a batch or for several choices at once."""
        actions = self._serve(observation, action_mask)["action"]
        return actions if actions.ndim else int(actions)

    def q_values(self, observation: Any, action_mask: Any = None) -> np.ndarray:
        """`[heads, actions]`, after any batch axis."""
        return self._values("q_values", observation, action_mask)

    def logits(self, observation: Any, action_mask: Any = None) -> np.ndarray:
        """What PPO has instead: the options of all choices in turn, after any batch axis."""
        return self._values("logits", observation, action_mask)

    def _values(self, name: str, observation: Any, action_mask: Any) -> np.ndarray:
        outputs = self._serve(observation, action_mask)
        if name not in outputs:
            raise ConfigError(f"this policy has no {name}, but {max(outputs)}")
        return outputs[name]

    def _serve(self, observation: Any, action_mask: Any) -> Arrays:
        export, given = self._export, self._named(observation)
        name, spec = next(iter(export.specs.items()))
        try:
            shape = np.shape(given[name])
            batch = shape[:1] if len(shape) == len(spec.shape) + 1 else ()
            inputs = {name: x.check(given[name], name, batch) for name, x in export.specs.items()}
        except (EnvironmentFault, ValueError) as fault:  # NumPy's, for rows of unequal length.
            raise ConfigError(f"the policy was given {one_line(fault)}") from fault
        inputs = inputs if batch else {name: x[None] for name, x in inputs.items()}
        _require_one_count_for_each_element(inputs, export)
        _require_one_row_for_each_pair(inputs, export)
        action_mask = given.get(export.mask_name) if action_mask is None else action_mask
        outputs = export(inputs | self._mask(action_mask, inputs, batch))

        highest = values_in(outputs).max(axis=(1, 2))
        if "logits" in outputs and outputs["action"].ndim > 1:  # Padding has a choice of its own.
            highest[np.isneginf(highest)] = 0
        if np.isneginf(highest).any():
            raise ConfigError("the policy was given an action mask that allows only padding")
        if not np.isfinite(highest).all():
            raise ConfigError("the policy has no finite values for this observation")
        return outputs if batch else {name: x[0] for name, x in outputs.items()}

    def _named(self, observation: Any) -> dict[Any, Any]:
        specs = self._export.specs
        if isinstance(observation, tuple) and self._dropped:
            observation = tuple(x for i, x in enumerate(observation) if i not in self._dropped)
        root = "" if isinstance(observation, Mapping) else "observation"
        given = dict(_entries(observation, root, self._export.inputs()))
        if missing := specs.keys() - given.keys():
            raise ConfigError(f"the observation lacks {sorted(missing)}; it has {list(given)}")
        if isinstance(observation, tuple) and given.keys() - self._export.inputs().keys():
            raise ConfigError(f"the policy takes only {sorted(specs)}: leave out dropped entries")
        return given

    def _mask(self, mask: Any, inputs: Arrays, batch: tuple[int, ...]) -> Arrays:
        if (name := self._export.mask_name) is None:
            if mask is not None and not np.all(np.equal(mask, 1)):
                raise ConfigError("this policy takes no mask: it trained without one")
            return {}
        if mask is None:
            raise ConfigError(
                "this policy trained with action masks, and needs the present one: "
                "call policy(observation, action_mask)"
            )
        described = self._export.description or Description({})
        layout = described.layout(self._export.mask_width(inputs))
        try:
            return {name: np.atleast_2d(layout.check_mask(mask, batch))}
        except (EnvironmentFault, ValueError) as fault:
            raise ConfigError(f"the policy was given {one_line(fault)}") from fault


def _require_one_count_for_each_element(inputs: Arrays, export: Export) -> None:
    for name in (name for name, spec in export.specs.items() if None in spec.shape):
        for counts in inputs.keys() & {name + suffix for suffix in COUNT_SUFFIXES}:
            if (found := inputs[counts].shape[1]) != (size := inputs[name].shape[1]):
                raise ConfigError(f"{name} has {size} elements, but {counts} has {found}")


def _require_one_row_for_each_pair(inputs: Arrays, export: Export) -> None:
    sets = export.description.pairs if export.description else ()
    sizes = tuple(inputs[name].shape[1] for name in sets)
    for name in (name for name, spec in export.specs.items() if spec.shape[:2] == (None, None)):
        if sets and (found := inputs[name].shape[1:3]) != sizes:
            raise ConfigError(f"{' and '.join(sets)} have {sizes} elements, but {name} has {found}")


def _entries(value: Any, name: str, wanted: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """By the names that a run gives the entries of a `Tuple` or a nested `Dict`."""
    if isinstance(value, Mapping) or (isinstance(value, tuple) and name not in wanted):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _entries(part, f"{name}_{key}" if name else str(key), wanted)
    else:
        yield name, value
