"""Calling a program from the host, once for every step of the environments."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from pe_agents.programs import Program

_SMALL = 4_096  # Values. Above this, converting an array costs more than sending it alone.


class HostProgram:
    """A `Program` from NumPy arrays like `inputs`, to a flat list of them like `outputs`.

    Each array that crosses costs as much as a small layer, so the small ones travel as one.
    """

    def __init__(
        self, function: Callable[..., Any], inputs: tuple, outputs: Any, jit_compile: bool
    ) -> None:
        self._inputs, self._outputs = _Bundle(inputs), _Bundle(outputs)

        def packed(*tensors: tf.Tensor) -> list[tf.Tensor]:
            arguments = tf.nest.pack_sequence_as(inputs, self._inputs.unpack_tensors(tensors))
            return self._outputs.pack_tensors(tf.nest.flatten(function(*arguments)))

        self._program = Program(packed, *self._inputs.packed_specs, jit_compile=jit_compile)

    def __call__(self, *arguments: Any) -> list[np.ndarray]:
        results = self._program.run_flat(self._inputs.pack_arrays(tf.nest.flatten(arguments)))
        return self._outputs.unpack_arrays([result.numpy() for result in results])


class _Bundle:
    """The small leaves of a nest as one float64 vector, followed by the others.

    Integers of 64 bits travel as their bits, since float64 would round them.
    """

    def __init__(self, specs: Any) -> None:
        self._specs = tf.nest.flatten(specs)
        self._shapes = [tuple(spec.shape) for spec in self._specs]
        sizes = [spec.shape.num_elements() for spec in self._specs]
        self._small = [size <= _SMALL for size in sizes]
        self._large = [not is_small for is_small in self._small]
        ends = np.cumsum(np.multiply(sizes, self._small)).tolist()
        self._places = [
            (slice(end - size, end) if size <= _SMALL else None, shape, spec.dtype.as_numpy_dtype)
            for end, size, shape, spec in zip(ends, sizes, self._shapes, self._specs, strict=True)
        ]
        self._wide = [
            (place, spec.dtype.as_numpy_dtype)
            for place, spec in enumerate(itertools.compress(self._specs, self._small))
            if _is_wide(spec.dtype)
        ]
        self._is_wide = [_is_wide(spec.dtype) for spec in self._specs]
        vector = tf.TensorSpec([ends[-1]], tf.float64)
        self.packed_specs = [vector, *itertools.compress(self._specs, self._large)]

    def pack_arrays(self, leaves: Sequence[Any]) -> list[np.ndarray]:
        if (shapes := [leaf.shape for leaf in leaves]) != self._shapes:
            raise ValueError(f"arrays have the shapes {shapes} instead of {self._shapes}")
        small = list(itertools.compress(leaves, self._small)) or [()]
        for place, dtype in self._wide:
            small[place] = np.asarray(small[place], dtype).view(np.float64)
        vector = np.concatenate(small, axis=None, dtype=np.float64)
        return [vector, *itertools.compress(leaves, self._large)]

    def unpack_arrays(self, packed: Sequence[np.ndarray]) -> list[np.ndarray]:
        vector, large = packed[0], iter(packed[1:])
        return [
            (np.ndarray.view if is_wide else np.ndarray.astype)(vector[part].reshape(shape), dtype)  # type: ignore[operator]
            if part
            else next(large)
            for (part, shape, dtype), is_wide in zip(self._places, self._is_wide, strict=True)
        ]

    def pack_tensors(self, leaves: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        typed = (tf.cast(leaf, spec.dtype) for leaf, spec in zip(leaves, self._specs, strict=True))
        small = itertools.compress(typed, self._small)
        parts = [_convert(tf.reshape(leaf, [-1]), tf.float64) for leaf in small] or [[]]
        return [tf.concat(parts, 0), *itertools.compress(leaves, self._large)]

    def unpack_tensors(self, packed: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        vector, large = packed[0], iter(packed[1:])
        return [
            _convert(tf.reshape(vector[part], shape), tf.as_dtype(dtype)) if part else next(large)
            for part, shape, dtype in self._places
        ]


def _is_wide(dtype: tf.DType) -> bool:
    return dtype.is_integer and dtype.size == 8


def _convert(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return (tf.bitcast if _is_wide(tensor.dtype) or _is_wide(dtype) else tf.cast)(tensor, dtype)
