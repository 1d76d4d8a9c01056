"""Calling a program from the host, once for every step of the environments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from pe_agents.runtime.programs import Program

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


class _Leaf(NamedTuple):
    shape: tuple[int, ...]
    dtype: type
    part: slice | None  # Of the vector. A large leaf has none.
    is_wide: bool  # An integer of 64 bits, which float64 would round, travels as its bits.


class _Bundle:
    """The small leaves of a nest as one float64 vector, followed by the others."""

    def __init__(self, specs: Any) -> None:
        self._leaves: list[_Leaf] = []
        large, end = [], 0
        for spec in tf.nest.flatten(specs):
            size, part = spec.shape.num_elements(), None
            if size <= _SMALL:
                part = slice(end, end := end + size)
            else:
                large.append(spec)
            is_wide = spec.dtype.is_integer and spec.dtype.size == 8
            self._leaves.append(_Leaf(tuple(spec.shape), spec.dtype.as_numpy_dtype, part, is_wide))
        self.packed_specs = [tf.TensorSpec([end], tf.float64), *large]

    def pack_arrays(self, arrays: Sequence[Any]) -> list[np.ndarray]:
        small, large = [], []
        for array, (shape, dtype, part, is_wide) in zip(arrays, self._leaves, strict=True):
            if array.shape != shape:
                raise ValueError(f"the shapes {array.shape} and {shape} should be the same")
            if not part:
                large.append(array)
            else:
                small.append(np.asarray(array, dtype).view(np.float64) if is_wide else array)
        return [np.concatenate(small or [()], axis=None, dtype=np.float64), *large]

    def unpack_arrays(self, packed: Sequence[np.ndarray]) -> list[np.ndarray]:
        vector, large = packed[0], iter(packed[1:])
        return [
            (vector[part].view(dtype) if is_wide else vector[part].astype(dtype)).reshape(shape)
            if part
            else next(large)
            for shape, dtype, part, is_wide in self._leaves
        ]

    def pack_tensors(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        small, large = [], []
        for tensor, (_, dtype, part, is_wide) in zip(tensors, self._leaves, strict=True):
            if not part:
                large.append(tensor)
            else:
                flat = tf.reshape(tf.cast(tensor, dtype), [-1])
                small.append((tf.bitcast if is_wide else tf.cast)(flat, tf.float64))
        return [tf.concat(small or [[]], 0), *large]

    def unpack_tensors(self, packed: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        vector, large = packed[0], iter(packed[1:])
        return [
            (tf.bitcast if is_wide else tf.cast)(tf.reshape(vector[part], shape), dtype)
            if part
            else next(large)
            for shape, dtype, part, is_wide in self._leaves
        ]
