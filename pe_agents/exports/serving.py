"""Playing an export from Python. This needs TensorFlow, but not TF-Agents."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pe_agents import zoo
from pe_agents.config import stored
from pe_agents.errors import ConfigError
from pe_agents.runs import checksums, files
from pe_agents.runs.folder import MASKED_SIGNATURE
from pe_agents.runtime import libraries


class Policy:
    """From an environment's own observation, or a batch of them, to its own action."""

    def __init__(self, run: Path) -> None:
        if run.is_file():
            raise ConfigError(f"{run} is a file: name a run's folder, or a SavedModel's")
        folder = zoo.find(run)
        export, self._dropped = folder.path, []
        if not (export / "saved_model.pb").exists():
            settings, export = stored.environment_settings(folder), folder.policy
            if not export.is_dir():
                raise ConfigError(f"{run} has no export yet: launch.export writes one")
            self._dropped = settings.get("Gymnasium.drop_entries", [])
        if damage := checksums.damage(export):
            raise ConfigError(damage)
        self._model = files.load_saved_model(export)
        self._signatures = dict(self._model.signatures)
        if "action" not in self._signatures["serving_default"].structured_outputs:
            raise ConfigError(f"{run} picks no action: it is for launch.allocate")

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        """An `int`, or for a batch an array."""
        actions = self._serve(observation, action_mask, "action")
        return actions if actions.ndim else int(actions)

    def q_values(self, observation: Any, action_mask: Any = None) -> np.ndarray:
        """`[heads, actions]`, after any batch axis."""
        return self._serve(observation, action_mask, "q_values")

    def _serve(self, observation: Any, action_mask: Any, output: str) -> np.ndarray:
        if action_mask is not None and MASKED_SIGNATURE not in self._signatures:
            raise ConfigError(
                "this policy takes no mask: it trained without Experiment.action_masks"
            )
        signature = self._signatures["serving_default" if action_mask is None else MASKED_SIGNATURE]
        specs = signature.structured_input_signature[1]
        if isinstance(observation, tuple) and self._dropped:
            observation = tuple(x for i, x in enumerate(observation) if i not in self._dropped)
        given = dict(
            _entries(observation, "" if isinstance(observation, Mapping) else "observation", specs)
        )
        if action_mask is not None:
            given["action_mask"] = action_mask
        if missing := specs.keys() - given.keys():
            raise ConfigError(f"the observation lacks {sorted(missing)}; it has {list(given)}")
        if isinstance(observation, tuple) and given.keys() - specs.keys():
            raise ConfigError(f"the policy takes only {sorted(specs)}: leave out dropped entries")
        arrays = {
            name: np.asarray(given[name], x.dtype.as_numpy_dtype) for name, x in specs.items()
        }
        is_single = all(arrays[name].ndim < spec.shape.rank for name, spec in specs.items())
        inputs = {}
        for name, spec in specs.items():
            inputs[name] = tf.constant(arrays[name][None] if is_single else arrays[name])
            if not spec.shape.is_compatible_with(inputs[name].shape):
                raise ConfigError(
                    f"{name} has the shape {arrays[name].shape}, but the policy takes "
                    f"{spec.shape[1:]}, alone or in a batch"
                )
        with libraries.exact_float32():
            result = signature(**inputs)[output].numpy()
        return result[0] if is_single else result


def _entries(value: Any, name: str, wanted: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """By the names that a run gives the entries of a `Tuple` or a nested `Dict`."""
    if isinstance(value, Mapping) or (isinstance(value, tuple) and name not in wanted):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _entries(part, f"{name}_{key}" if name else str(key), wanted)
    else:
        yield name, value
