"""The one loader of exports. It needs no TF-Agents, and loads TensorFlow only when used."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pe_agents.errors import ConfigError
from pe_agents.exports.description import Description
from pe_agents.runs import checksums, files
from pe_agents.runs.finding import find
from pe_agents.runs.folder import MASKED_SIGNATURE
from pe_agents.runtime import libraries
from pe_agents.runtime.observations import Spec

MAIN = "serving_default"
COUNT_SUFFIXES = ("_mask", "_count")  # Of an entry that marks the padding of a set.

Arrays = dict[str, np.ndarray]


class Export:
    """The SavedModel of a run, of a name in the zoo, or in a folder of its own.

    Attributes:
        model: As TensorFlow loads it.
        signatures: The model's. If it trained with masks, the main one needs the mask.
        mask_name: The main signature's input for the mask, if it has one.
    """

    def __init__(self, run: Path, best: bool = False) -> None:
        if run.is_file():
            raise ConfigError(f"{run} is a file: name a run's folder, or a SavedModel's")
        self.folder = folder = find(run)
        path = folder.path
        if not (path / "saved_model.pb").exists():
            folder.read_summary()
            if not (path := folder.policy).is_dir():
                raise ConfigError(f"{run} has no export yet: launch.export writes one")
        if damage := checksums.damage(path):
            raise ConfigError(damage + ": launch.train writes it again" * folder.exists())
        libraries.load_tensorflow()
        self.model = files.load_saved_model(path)
        self.description = Description.read(path)
        self.signatures = dict(self.model.signatures)
        self.mask_name: str | None = None
        self._widths: dict[tuple, int] = {}
        if masked := self.signatures.get(MASKED_SIGNATURE):
            own_entry = self.inputs().keys() - self.inputs(MASKED_SIGNATURE).keys()
            self.mask_name = min(own_entry, default="action_mask")
            if self.mask_name not in self.inputs():  # Up to format 2, it played without one.
                self.signatures[MAIN] = masked
        if best:
            from pe_agents.evaluation.best import BestPolicy

            BestPolicy.of(folder).give_to(self.state())

    def __call__(self, inputs: Mapping[str, Any], signature: str = MAIN) -> Arrays:
        """The outputs for a batch, which is not checked."""
        with libraries.exact_float32():
            outputs = self.signatures[signature](**self.typed(inputs, signature))
        return {name: x.numpy() for name, x in outputs.items()}

    def inputs(self, signature: str = MAIN) -> dict[str, Any]:
        """Each one's `tf.TensorSpec`."""
        return self.signatures[signature].structured_input_signature[1]

    def typed(self, inputs: Mapping[str, Any], signature: str = MAIN) -> Arrays:
        specs = self.inputs(signature).items()
        return {name: np.asarray(inputs[name], x.dtype.as_numpy_dtype) for name, x in specs}

    @property
    def picks_actions(self) -> bool:
        return "action" in self.signatures[MAIN].structured_outputs

    @functools.cached_property
    def specs(self) -> dict[str, Spec]:
        """The observation's entries, as the model takes them: a set may have any size."""
        described, specs = self.description.specs if self.description else {}, {}
        for name, x in self.inputs().items():
            shape, dtype = tuple(x.shape[1:]), np.dtype(x.dtype.as_numpy_dtype)
            low, high = {"f": (-np.inf, np.inf), "u": (0, 255)}.get(dtype.kind, (0, 0))
            known = described.get(name) or Spec(shape, dtype, low, high, False, f"{dtype}{shape}")
            if None in shape:  # All elements get the widest bounds that any had.
                low, high = np.min(known.low), np.max(known.high)
                known = dataclasses.replace(known, shape=shape, low=low, high=high)
            specs[name] = known
        return {name: spec for name, spec in specs.items() if name != self.mask_name}

    def describe(self, description: Description) -> None:
        """Takes it over, unless it is of an environment that has changed since."""
        shapes = {name: x.shape[1:] for name, x in self.inputs().items() if name != self.mask_name}
        if shapes.keys() == description.specs.keys() and all(
            shapes[name].is_compatible_with(x.shape) for name, x in description.specs.items()
        ):
            self.description = description

    def mask_width(self, observation: Arrays) -> int:
        """The number of actions for a batch like this one, which may depend on its sets' sizes."""
        assert self.mask_name
        if fixed := self.inputs()[self.mask_name].shape[1]:
            return fixed
        sizes = tuple(observation[name].shape[1:] for name in self.specs)
        if sizes not in self._widths:
            probe = np.ones([1, 1])  # A mask of one entry stands for every action.
            first = {name: observation[name][:1] for name in self.specs}
            self._widths[sizes] = values_in(self(first | {self.mask_name: probe})).shape[-1]
        return self._widths[sizes]

    def state(self) -> dict[str, Any]:
        """The model's variables, by the names of `Agent.trained_state`."""
        import tensorflow as tf

        children = tf.train.TrackableView.children(self.model)
        return {name: x for name, x in children.items() if name != "signatures"}


def values_in(outputs: Arrays) -> np.ndarray:
    """The Q-values or logits behind the action, as `[batch, heads, actions]`."""
    values = outputs["q_values" if "q_values" in outputs else "logits"]
    return values if values.ndim == 3 else values[:, None]
