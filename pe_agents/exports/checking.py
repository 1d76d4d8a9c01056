"""Whether another runtime plays as the SavedModel does, on states drawn from the export's specs.

A few states of real play would miss a mask or a padding that comes only late in an episode.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from networks.standardization import MOMENTS
from networks.torsos import UNBOUNDED
from pe_agents.exports.description import Description
from pe_agents.exports.loading import COUNT_SUFFIXES, Arrays, Export, values_in
from pe_agents.runtime.actions import ActionLayout
from pe_agents.runtime.observations import Spec

_BATCHES = (48, 1)
_TOLERANCE = 1e-3  # Of the values' range. Runtimes add up in different orders.
_ROUNDING = 2e-5  # Of the largest value, whose constant part may be far above that range.
_LARGEST = np.finfo(np.float32).max
_USUAL_PADDING = (-1,)
_USUAL_SET_SIZE = 5


def plays_alike(export: Export, play: Callable[[Arrays], Arrays], any_size: bool) -> bool:
    described, compared = export.description or Description({}), 0
    for inputs in draws(export, any_size):
        expected, found = export(inputs), play(inputs)
        # A draw may be no state at all, such as an arm with more wins than plays.
        is_state = np.isfinite(values_in(expected).max(axis=(1, 2)))
        expected, found = ({name: x[name][is_state] for name in x} for x in (expected, found))
        if not agree(found, expected, described):
            return False
        compared += is_state.sum()
    return compared > 0


def agree(found: Arrays, expected: Arrays, described: Description) -> bool:
    """Another action passes if it ties, or is a head's favourite where a tie may turn the vote."""
    values, theirs = values_in(expected), values_in(found)
    finite = values[np.isfinite(values)] if len(values) else np.zeros(1)
    slack = _TOLERANCE * np.ptp(finite) + _ROUNDING * np.abs(finite).max()
    if theirs.shape != values.shape or not np.allclose(theirs, values, rtol=0, atol=slack):
        return False
    for state, *actions in zip(values, found["action"], expected["action"], strict=True):
        if np.array_equal(*actions):
            continue
        is_joint = bool(described.choices) and "q_values" in expected
        layout = ActionLayout(described.choices) if is_joint else described.layout(state.shape[1])
        options = np.subtract(actions, described.first_action)
        if not layout.holds(options):
            return False
        action, usual = (
            np.ravel_multi_index(x.ravel(), [*layout.sizes.flat]) if is_joint else layout.places(x)
            for x in options
        )
        near_best = state >= state.max(axis=1, keepdims=True) - 2 * slack
        may_win = near_best.sum(axis=1).max() > 1 and near_best[:, action].any(axis=0).all()
        if not may_win and not np.allclose(state[:, action], state[:, usual], 0, 2 * slack):
            return False
    return True


def draws(export: Export, any_size: bool) -> Iterator[Arrays]:
    """Batches of inputs. The first has the set sizes of training."""
    rng, described = np.random.default_rng(0), export.description
    paddings = described.padding_values if described else _USUAL_PADDING
    moments = [x.numpy() for x in export.state().get("weights", []) if MOMENTS in x.name]
    sizes: dict[tuple[str, int], Any] = {
        (name, axis): described.specs[name].shape[axis] if described else _USUAL_SET_SIZE
        for name, spec in export.specs.items()
        for axis, size in enumerate(spec.shape)
        if size is None
    }
    for more in (0, 1 - min(sizes.values()), 7) if sizes and any_size else (0,):
        for batch in _BATCHES:
            inputs = {}
            for name, spec in export.specs.items():
                shape = tuple(n or sizes[name, axis] + more for axis, n in enumerate(spec.shape))
                x = _numbers(spec, (batch, *shape), rng)
                if spec.dtype.kind == "f":
                    x = _partly_as_in_training(x, moments, rng)
                if name.endswith(COUNT_SUFFIXES) and x.ndim == 2 and np.min(spec.low) <= 0:
                    x = np.abs(x) * _flags(x.shape, rng)
                for value in paddings if x.ndim == 3 else ():
                    x[~_flags(x.shape[:2], rng)] = value
                inputs[name] = x
            if export.mask_name:
                inputs[export.mask_name] = _flags((batch, export.mask_width(inputs)), rng)
            yield export.typed(inputs)


def _numbers(spec: Spec, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    low, high = (np.clip(np.float64(x), -_LARGEST, _LARGEST) for x in (spec.low, spec.high))
    is_bounded = high - low < UNBOUNDED
    if spec.is_category or (spec.dtype.kind != "f" and is_bounded.all()):
        return rng.integers(np.int64(spec.low), np.int64(spec.high), shape, endpoint=True)
    # Without bounds, half of the states hold falling counts, which more networks can read.
    x = rng.normal(size=shape)
    x[::2] = -np.sort(-rng.integers(20, size=x[::2].shape))
    return np.where(is_bounded, rng.uniform(low, high, shape), x.clip(low, high))


def _partly_as_in_training(
    x: np.ndarray, moments: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Far from its mean, a standardised input is clipped. Only widths tell whose mean is whose."""
    fitting = [each for each in moments if each.shape[1] in (x.shape[-1], x[0].size)]
    for state, (_, mean, deviation) in zip(x[1::3], itertools.cycle(fitting), strict=False):
        state.flat = rng.normal(mean, deviation, [state.size // mean.size, mean.size])
    return x


def _flags(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Rows with all flags set, all but the first, about half, or a single one."""
    kind = rng.integers(4, size=[shape[0], 1])
    flags = rng.random(shape) < np.take([1, 1, 0.5, 0], kind)
    flags[:, :1] &= kind != 1
    flags[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] = True
    return flags
